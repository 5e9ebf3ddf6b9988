"""Vectors along the last axis: their checks, and the geometry of a pair."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from r3jax import tuning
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
    return root(squared_norm(x))


def root(x: jax.Array) -> jax.Array:
    """√x, with gradient 0 at 0."""
    return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, x)))


def divide(a: jax.Array, b: jax.Array, otherwise: ArrayLike) -> jax.Array:
    """a / b, or `otherwise` where b is 0, with a finite gradient there."""
    return jnp.where(b == 0, otherwise, a / jnp.where(b == 0, 1, b))


def scale_of(delta: jax.Array) -> jax.Array:
    """A power of two, `[..., 1]`, that brings a difference near 1, where its square is safe."""
    largest = jnp.abs(delta).max(-1, keepdims=True, initial=0)
    return power_of_two(-jnp.clip(exponent_of(largest), -100, 100), delta.dtype)


def exponent_of(x: jax.Array) -> jax.Array:
    """⌊log₂ x⌋ for x ≥ 0, from the bits of its float32, so between −127 and 128."""
    bits = lax.bitcast_convert_type(lax.stop_gradient(x).astype(jnp.float32), jnp.int32)
    return (bits >> 23 & 255) - 127


def power_of_two(exponent: jax.Array, dtype: Any) -> jax.Array:
    """Exactly 2^exponent: 0 below the range of float32, and infinite above it."""
    bits = (jnp.clip(exponent, -127, 128).astype(jnp.int32) + 127) << 23
    return lax.bitcast_convert_type(bits, jnp.float32).astype(dtype)


def change_of(function: Callable[[jax.Array], Any], z: jax.Array, dz: jax.Array) -> Any:
    """function(z + dz) − function(z), for each array that it gives.

    Where that subtraction cannot be told from the slope times dz, it holds mostly rounding, and
    the product is taken in its place.
    """

    def largest(x: jax.Array) -> jax.Array:
        return jnp.abs(x).max(-1, keepdims=True)

    def better(before: jax.Array, after: jax.Array, along_slope: jax.Array) -> jax.Array:
        slope = divide(largest(along_slope), largest(dz), 0)
        sizes = jnp.abs(before) + jnp.abs(after) + slope * largest(z)
        agree = jnp.abs(after - before - along_slope) <= 4 * jnp.finfo(z.dtype).eps * sizes
        return jnp.where(agree, along_slope, after - before)

    along_slope = jax.jvp(function, (z + dz / 2,), (dz,))[1]
    return jax.tree.map(better, function(z), function(z + dz), along_slope)


def along_and_across(q: jax.Array, delta: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """‖q‖, and the lengths of `delta` along q and across it. At q = 0 all of it is along."""
    length = norm(q)
    along = divide(tuning.stored(q * delta).sum(-1), length, 0)
    # From the remainder itself: √(‖Δ‖² − along²) cancels for a nearly parallel pair.
    across = norm(tuning.stored(delta - divide(along, length, 0)[..., None] * q))
    return length, jnp.where(length == 0, across, along), jnp.where(length == 0, 0, across)
