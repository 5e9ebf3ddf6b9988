"""Bounds on gain: the theorems' for one pair, and guaranteed ones for a whole network."""

import math

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from r3jax.r3net.network import Params, checked, measure
from r3jax.r3net.weights import Weights, singular_values

# In float32, a ratio counts as past a bound only if it passes it by more than this share.
TOLERANCE = 1e-5


def bounds(params: Params, *, activation: str = "split") -> tuple[jax.Array, jax.Array]:
    """(lower, upper) on the gain of every pair: Π s_min² / 2 and Π s_max², over singular values.

    Both are widened by the rounding error of the singular values. The lower bound is 0 if a
    block has n < m, or with plain ReLU.
    """
    smallest, largest = jnp.stack([_singular_range(w) for w in checked(params, activation)], 1)
    least_contraction = 0.5 if activation == "split" else 0.0
    return jnp.prod(least_contraction * smallest**2), jnp.prod(largest**2)


def pair_bounds(params: Params, x: ArrayLike, delta: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """Theorem 1 for the pair (x, x + delta): Π κ(1 − δ) ≤ gain ≤ Π (1 + δ).

    Each block's κ is the pair's own, and its δ is |distortion − 1|; a factor 1 − δ below 0 counts
    as 0. Orthonormal weights have δ = 0, which gives Theorem 2.
    """
    blocks = measure(params, x, delta)
    spread = jnp.abs(blocks.distortion - 1)
    return jnp.prod(blocks.kappa * jnp.maximum(1 - spread, 0), -1), jnp.prod(1 + spread, -1)


def _singular_range(w: Weights) -> jax.Array:
    values, (n, m) = singular_values(w), w.shape
    # LAPACK's error is ε · s_max times a slowly growing function of the size.
    rounding = (4 + math.log2(max(n, m))) * jnp.finfo(values.dtype).eps * values.max()
    smallest = jnp.maximum(values.min() - rounding, 0) if n >= m else 0
    return jnp.stack([smallest, values.max() + rounding])
