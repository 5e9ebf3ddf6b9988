"""Bounds on gain: the theorems' for one pair, and guaranteed ones for a whole network."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from r3jax.errors import InputError
from r3jax.r3net.activations import ActivationLike
from r3jax.r3net.blocks import Network, Params, as_network
from r3jax.r3net.network import measure

# In float32, a ratio counts as past a bound only if it passes it by more than this share.
TOLERANCE = 1e-5


def bounds(
    params: Params, *, activation: ActivationLike | None = None
) -> tuple[jax.Array, jax.Array]:
    """(lower, upper) on the gain of every pair: Π s_min² / 2 and Π s_max², over singular values.

    Both are widened by the rounding error of the singular values. Another activation brings its
    own factors. The lower bound is 0 if a block has n < m or pools, and with plain ReLU.
    """
    return _bounds(as_network(params, activation))


def pair_bounds(params: Params, x: ArrayLike, delta: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """Theorem 1 for the pair (x, x + delta): Π κ(1 − δ) ≤ gain ≤ Π (1 + δ).

    Each block's κ is the pair's own, and its δ is |distortion − 1|; a factor 1 − δ below 0 counts
    as 0. Orthonormal weights have δ = 0, which gives Theorem 2.
    """
    blocks = measure(params, x, delta)
    if blocks.kappa is None:
        raise InputError("Theorem 1 is about the sign splitter: for other activations, use bounds")
    spread = jnp.abs(blocks.distortion - 1)
    return jnp.prod(blocks.kappa * jnp.maximum(1 - spread, 0), -1), jnp.prod(1 + spread, -1)


@jax.jit
def _bounds(network: Network) -> tuple[jax.Array, jax.Array]:
    least, most = network.activation.contraction_range()
    smallest = [(block.pooling is None) * block.weights.least_stretch() for block in network.blocks]
    widest = 1 if network.scale is None else jnp.abs(network.scale).max()
    lower = jnp.prod(least * jnp.stack(smallest) ** 2) / widest**2
    return lower, most * network.stretches()[-1] ** 2
