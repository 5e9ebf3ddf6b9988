"""The sign splitter with its ReLU (eq. 4), and its inverse."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from r3jax.errors import InputError
from r3jax.r3net.activations import SignSplit
from r3jax.r3net.vectors import as_vectors


def sign_split(z: ArrayLike) -> jax.Array:
    """[relu(z), relu(−z)], from `[..., n]` to `[..., 2n]`.

    At z = 0 the gradient goes to the first half, so that `sign_merge` undoes it there too.

    >>> sign_split([3.0, -2.0]).tolist()
    [3.0, 0.0, 0.0, 2.0]
    """
    return SignSplit().apply(as_vectors("z", z))


def sign_merge(y: ArrayLike) -> jax.Array:
    """The inverse of `sign_split`, from `[..., 2n]` to `[..., n]`."""
    y = as_vectors("y", y)
    if y.shape[-1] % 2:
        raise InputError(f"y must have an even last axis, as sign_split gives, not {y.shape[-1]}")
    positive, negative = jnp.split(y, 2, axis=-1)
    return positive - negative
