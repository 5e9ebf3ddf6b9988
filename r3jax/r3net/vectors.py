"""Vectors along the last axis: their checks, and the geometry of a pair."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from r3jax.errors import InputError


def as_vectors(name: str, x: ArrayLike, size: int | None = None) -> jax.Array:
    """`x` as `[..., size]`, in float32 or wider."""
    x = jnp.asarray(x)
    if x.ndim == 0 or size not in (None, x.shape[-1]):
        raise InputError(f"{name} must have shape [..., {size or 'n'}], not {list(x.shape)}")
    if jnp.iscomplexobj(x):
        raise InputError(f"{name} is complex: give real numbers")
    return x if x.dtype == jnp.float64 else x.astype(jnp.float32)


def as_pair(names: str, a: ArrayLike, b: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """Two arrays of vectors, broadcast against each other's batch axes."""
    a, b = as_vectors(names, a), as_vectors(names, b)
    sides = zip(a.shape[::-1], b.shape[::-1], strict=False)
    if a.shape[-1] != b.shape[-1] or any(i != j and 1 not in (i, j) for i, j in sides):
        raise InputError(
            f"{names} must have matching shapes, not {list(a.shape)} and {list(b.shape)}"
        )
    a, b = jnp.broadcast_arrays(a, b)
    return a, b


def squared_norm(x: jax.Array) -> jax.Array:
    return jnp.square(x).sum(-1)


def norm(x: jax.Array) -> jax.Array:
    """‖x‖, with gradient 0 at 0."""
    squared = squared_norm(x)
    return jnp.where(squared == 0, 0, jnp.sqrt(jnp.where(squared == 0, 1, squared)))


def divide(a: jax.Array, b: jax.Array, otherwise: ArrayLike) -> jax.Array:
    """a / b, or `otherwise` where b is 0, with a finite gradient there."""
    return jnp.where(b == 0, otherwise, a / jnp.where(b == 0, 1, b))


def scale_of(delta: jax.Array) -> jax.Array:
    """A power of two, `[..., 1]`, that brings a difference near 1, where its square is safe."""
    largest = jax.lax.stop_gradient(jnp.abs(delta).max(-1, keepdims=True, initial=0))
    return jnp.ldexp(jnp.ones_like(largest), -jnp.clip(jnp.frexp(largest)[1], -100, 100))


def along_and_across(q: jax.Array, delta: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """‖q‖, and the lengths of `delta` along q and across it. At q = 0 all of it is along."""
    length = norm(q)
    direction = q * divide(jnp.ones_like(length), length, 0)[..., None]
    along = (direction * delta).sum(-1)
    # From the remainder itself: √(‖Δ‖² − along²) cancels for a nearly parallel pair.
    across = norm(delta - along[..., None] * direction)
    return length, jnp.where(length == 0, across, along), jnp.where(length == 0, 0, across)
