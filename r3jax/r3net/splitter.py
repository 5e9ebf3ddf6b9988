"""The sign splitter with its ReLU (eq. 4), on one input and on a pair."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from r3jax.errors import InputError, one_of
from r3jax.r3net.vectors import as_vectors

# How many outputs each unit has. "relu" is the paper's control: a block with no splitter.
ACTIVATIONS = {"split": 2, "relu": 1}


def sign_split(z: ArrayLike) -> jax.Array:
    """[relu(z), relu(−z)], from `[..., n]` to `[..., 2n]`.

    At z = 0 the gradient goes to the first half, so that `sign_merge` undoes it there too.

    >>> sign_split([3.0, -2.0]).tolist()
    [3.0, 0.0, 0.0, 2.0]
    """
    return activate(as_vectors("z", z), "split")


def sign_merge(y: ArrayLike) -> jax.Array:
    """The inverse of `sign_split`, from `[..., 2n]` to `[..., n]`."""
    y = as_vectors("y", y)
    if y.shape[-1] % 2:
        raise InputError(f"y must have an even last axis, as sign_split gives, not {y.shape[-1]}")
    positive, negative = jnp.split(y, 2, axis=-1)
    return positive - negative


def outputs_per_unit(activation: str) -> int:
    return ACTIVATIONS[one_of("activation", activation, ACTIVATIONS)]


def activate(z: jax.Array, activation: str) -> jax.Array:
    halves = [jnp.where(z < 0, 0, z), jnp.where(z < 0, -z, 0)]
    return jnp.concatenate(halves[: outputs_per_unit(activation)], axis=-1)


def output_changes(z: jax.Array, dz: jax.Array, activation: str) -> list[jax.Array]:
    """The halves of activate(z + dz) − activate(z). An unflipped unit passes dz exactly."""
    moved = z + dz
    before, after = z < 0, moved < 0
    halves = [
        jnp.where(before, jnp.where(after, 0, moved), jnp.where(after, -z, dz)),
        jnp.where(before, jnp.where(after, -dz, z), jnp.where(after, -moved, 0)),
    ]
    return halves[: outputs_per_unit(activation)]


def activate_pair(z: jax.Array, dz: jax.Array, activation: str) -> tuple[jax.Array, jax.Array]:
    return activate(z, activation), jnp.concatenate(output_changes(z, dz, activation), axis=-1)
