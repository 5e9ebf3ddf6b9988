"""Where a study's input x comes from."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from r3jax import draws, storage
from r3jax.errors import InputError, one_of, whole_number
from r3jax.r3net import transforms
from r3jax.r3net.sparsity import random_support
from r3jax.studies.own_code import OwnCode


class Inputs(Protocol):
    """A pytree. Its `str` tells it from others in a saved sweep."""

    def draw(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array: ...


@jax.tree_util.register_static
@dataclass(frozen=True)
class Gaussian:
    """N(0, I), as an input or as noise."""

    def draw(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return draws.normal(key, shape)

    def direction(self, key: jax.Array, x: jax.Array, gain_along: Any) -> jax.Array:
        return self.draw(key, x.shape)

    def __str__(self) -> str:
        return "gaussian"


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
        nonzeros = whole_number("nonzeros", self.nonzeros, maximum=size)
        place_key, value_key = jax.random.split(key)
        places = random_support(place_key, size, nonzeros)
        x = jnp.zeros(size).at[places].set(draws.normal(value_key, (nonzeros,)))
        return (transforms.inverse(self.basis, x) if self.basis else x).reshape(shape)

    def direction(self, key: jax.Array, x: jax.Array, gain_along: Any) -> jax.Array:
        return self.draw(key, x.shape)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Examples:
    """Drawn with replacement."""

    x: jax.Array

    def draw(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return self.x[jax.random.randint(key, (), 0, len(self.x))].astype(float).reshape(shape)

    def __str__(self) -> str:
        return storage.fingerprint(self.x)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OwnInputs:
    code: OwnCode

    def draw(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return jnp.asarray(self.code(key), float).reshape(shape)


def as_inputs(inputs: Any) -> tuple[Inputs, tuple[int, ...] | None]:
    """The inputs, and their shape if they have one of their own."""
    if isinstance(inputs, str):
        one_of("inputs", inputs, ["gaussian"])
        return Gaussian(), None
    if isinstance(inputs, Sparse):
        return inputs, None
    if callable(inputs):
        key = jax.random.key(0)
        code = OwnCode.of("inputs", inputs, "give a JAX function from a key to one input", (key,))
        return OwnInputs(code), jax.eval_shape(lambda key: jnp.asarray(code(key)), key).shape
    if isinstance(inputs, tuple | list) and len(inputs) == 2 and getattr(inputs[0], "ndim", 0) > 1:
        raise InputError(
            "inputs holds two arrays: for pairs of examples give pairs=Pairs.matched(a, b) or "
            "Pairs(x, labels), and for two examples np.stack them"
        )
    examples = as_examples("inputs", inputs)
    return Examples(examples), examples.shape[1:]


def as_examples(name: str, x: Any) -> jax.Array:
    if not isinstance(x, jax.core.Tracer):
        x = np.asarray(x)
        if x.dtype.kind not in "biufV" or not np.isfinite(x).all():
            raise InputError(f"{name} must be finite numbers: fill in or drop the other examples")
    if x.ndim < 2 or not x.size:
        raise InputError(f"{name} must be [examples, ...] and not empty, not {list(x.shape)}")
    return jnp.asarray(x)
