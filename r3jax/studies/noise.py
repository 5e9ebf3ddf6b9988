"""The noise that σ scales into Δ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from r3jax import attacks, draws
from r3jax.errors import InputError, one_of, whole_number
from r3jax.studies.inputs import Gaussian, Sparse
from r3jax.studies.own_code import OwnCode

# From a direction to a multiple of the gain along it.
GainAlong = Callable[[jax.Array], jax.Array]


class Noise(Protocol):
    """A pytree. Its `str` names it in a sweep."""

    def direction(self, key: jax.Array, x: jax.Array, gain_along: GainAlong) -> jax.Array:
        """Δ / σ."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class FixedNorm:
    def direction(self, key: jax.Array, x: jax.Array, gain_along: Any) -> jax.Array:
        return attacks.unit(draws.normal(key, x.shape))

    def __str__(self) -> str:
        return "fixed_norm"


@jax.tree_util.register_static
@dataclass(frozen=True)
class WorstCase:
    """The noise of norm σ with the largest gain that `steps` of gradient search find."""

    steps: int = 30

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", whole_number("steps", self.steps, maximum=10**5))

    def direction(self, key: jax.Array, x: jax.Array, gain_along: GainAlong) -> jax.Array:
        start = FixedNorm().direction(key, x, None)
        return attacks.maximise(gain_along, start, 1.0, steps=self.steps, project=attacks.unit)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OwnNoise:
    code: OwnCode

    def direction(self, key: jax.Array, x: jax.Array, gain_along: Any) -> jax.Array:
        direction = jnp.asarray(self.code(key, x), float)
        if direction.shape != x.shape:
            raise InputError(f"noise(key, x) must have x's shape {x.shape}, not {direction.shape}")
        return direction

    def __str__(self) -> str:
        return self.code.__name__


NOISES: dict[str, Noise] = {
    "gaussian": Gaussian(),
    "fixed_norm": FixedNorm(),
    "worst_case": WorstCase(),
}


def as_noise(noise: Any, shape: tuple[int, ...]) -> Noise:
    if isinstance(noise, Sparse | WorstCase):
        return noise
    if not callable(noise):
        return NOISES[one_of("noise", noise, NOISES)]
    example = jax.random.key(0), jnp.zeros(shape)
    return OwnNoise(OwnCode.of("noise", noise, "give a JAX function of a key and x", example))
