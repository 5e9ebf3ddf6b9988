"""Where a pair comes from: the input x, and the noise that σ scales into Δ."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from r3jax import attacks, draws
from r3jax.errors import InputError, one_of, whole_number
from r3jax.r3net import transforms
from r3jax.r3net.sparsity import random_support


@jax.tree_util.register_static
@dataclass(frozen=True)
class Sparse:
    """`nonzeros` standard normals at random places, as an input or as noise.

    With a `basis` (dct, haar_wavelet or hadamard), that transform of the vector is sparse.
    """

    nonzeros: int
    basis: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "nonzeros", whole_number("nonzeros", self.nonzeros))
        if self.basis is not None:
            one_of("basis", self.basis, transforms.TRANSFORMS)

    def draw(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        size = math.prod(shape)
        place_key, value_key = jax.random.split(key)
        places = random_support(
            place_key, size, whole_number("nonzeros", self.nonzeros, maximum=size)
        )
        x = jnp.zeros(size).at[places].set(draws.normal(value_key, (self.nonzeros,)))
        return (transforms.inverse(self.basis, x) if self.basis else x).reshape(shape)


@jax.tree_util.register_static
@dataclass(frozen=True)
class WorstCase:
    """The noise of norm σ with the largest gain that `steps` of gradient search find."""

    steps: int = 30

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", whole_number("steps", self.steps, maximum=10**5))

    def search(self, gain_along: Callable[[jax.Array], jax.Array], start: jax.Array) -> jax.Array:
        return attacks.maximise(gain_along, start, 1.0, steps=self.steps, project=attacks.unit)


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Own:
    """A user's function. It equals no other, so weights that it closes over are never stale."""

    function: Callable[..., Any]


def draw_input(inputs: Any, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """One input. `inputs` is None for N(0, I), `Sparse`, `Own`, or an array of examples."""
    match inputs:
        case None:
            return draws.normal(key, shape)
        case Sparse():
            return inputs.draw(key, shape)
        case Own():
            return jnp.asarray(inputs.function(key), float).reshape(shape)
    return inputs[jax.random.randint(key, (), 0, len(inputs))].astype(float).reshape(shape)


def draw_noise(noise: Any, key: jax.Array, x: jax.Array) -> jax.Array:
    """Δ / σ. For `WorstCase` it is the start of the search."""
    match noise:
        case "gaussian":
            return draws.normal(key, x.shape)
        case Sparse():
            return noise.draw(key, x.shape)
        case Own():
            direction = jnp.asarray(noise.function(key, x), float)
            if direction.shape != x.shape:
                raise InputError(
                    f"noise(key, x) must have x's shape {x.shape}, not {direction.shape}"
                )
            return direction
    return attacks.unit(draws.normal(key, x.shape))
