"""Expected values for Gaussian or uniformly random orthonormal weights.

For inputs at angle θ, the splitter has E‖Δy‖² = ‖Δq‖² − 2‖q₁‖‖q₂‖ (sin θ − θ cos θ) / π. That is
exact for the first block, at any width. Iterated, it is the limit of an infinitely wide chain. An
activation's `Folding` scales the second term, and the whole.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from r3jax.errors import InputError, whole_number
from r3jax.r3net.activations import ActivationLike, Folding, as_activation
from r3jax.r3net.network import MAX_DEPTH
from r3jax.r3net.pairs import ZoomedPair
from r3jax.r3net.vectors import along_and_across, as_pair, divide


def expected_gain(
    x: ArrayLike, delta: ArrayLike, depth: int = 1, *, activation: ActivationLike = "split"
) -> jax.Array:
    """The mean gain of the pair (x, x + delta) over the weights, as `[..., depth]`."""
    return expected_gain_and_flips(x, delta, depth, activation)[0]


def expected_gain_and_flips(
    x: ArrayLike, delta: ArrayLike, depth: int, activation: Any
) -> tuple[jax.Array, jax.Array]:
    pair = ZoomedPair.start(*as_pair("x and delta", x, delta), is_scale_free=True)
    return _wide_limit(*along_and_across(pair.q, pair.dq), _depth(depth), _folding(activation))


def mean_gain(
    input_dim: int, sigma: ArrayLike, depth: int = 1, *, activation: ActivationLike = "split"
) -> jax.Array:
    """The mean gain for x ~ N(0, I) and Δ ~ N(0, σ²I), as `[..., depth]` after σ's axes.

    >>> round(float(mean_gain(16, 0.25)[0]), 4)
    0.9517
    """
    return mean_gain_and_flips(input_dim, sigma, depth, activation)[0]


def mean_flips(
    input_dim: int, sigma: ArrayLike, depth: int = 1, *, activation: ActivationLike = "split"
) -> jax.Array:
    """As `mean_gain`, for flips. At the first block it is arctan(σ) / π, for any input_dim."""
    return mean_gain_and_flips(input_dim, sigma, depth, activation)[1]


def mean_gain_and_flips(
    input_dim: int, sigma: ArrayLike, depth: int, activation: ActivationLike
) -> tuple[jax.Array, jax.Array]:
    size = whole_number("input_dim", input_dim)
    return _averaged(size, jnp.asarray(sigma, float), _depth(depth), _folding(activation))


def _folding(activation: ActivationLike) -> Folding:
    activation = as_activation(activation)
    if (folding := activation.folding()) is None:
        raise InputError(f"the activation {activation} has no closed form: estimate it by a study")
    return folding


def _depth(depth: int) -> int:
    return whole_number("depth", depth, maximum=MAX_DEPTH)


@partial(jax.jit, static_argnums=(0, 2))
def _averaged(
    size: int, sigma: jax.Array, depth: int, folding: Folding
) -> tuple[jax.Array, jax.Array]:
    # A pair matters through s = log(‖Δ‖ / σ‖x‖), of density ∝ sech(s)^m, and through the angle φ
    # between x and Δ, of density ∝ sin(φ)^(m−2). The midpoint rule integrates both.
    def midpoints(count: int, reach: float) -> np.ndarray:
        return reach * (2 * (np.arange(count) + 0.5) / count - 1)

    s = midpoints(
        2**13 if size == 1 else 256 if size < 16 else 64, max(16 / size, 7 / math.sqrt(size))
    )
    tilt = (
        midpoints(64, min(np.pi / 2, 7 / math.sqrt(size)))
        if size > 1
        else np.array([-np.pi, np.pi]) / 2
    )
    weights = np.outer(np.cosh(s) ** -size, np.cos(tilt) ** max(size - 2, 0))
    along, across = (jnp.asarray(np.outer(np.exp(s), f(tilt)), float) for f in (np.sin, np.cos))

    def at(sigma: jax.Array) -> tuple[jax.Array, ...]:
        root = jnp.sqrt(sigma)
        length = jnp.broadcast_to(divide(jnp.ones_like(root), root, 1), along.shape)
        values = _wide_limit(length, root * along, root * across, depth, folding)
        return tuple(
            jnp.tensordot(weights / weights.sum(), each, precision="highest") for each in values
        )

    gain, flips = jax.lax.map(at, sigma.ravel())
    flips = flips.at[:, 0].set(jnp.arctan(sigma.ravel()) / jnp.pi)
    return gain.reshape(*sigma.shape, depth), flips.reshape(*sigma.shape, depth)


@partial(jax.jit, static_argnums=3)
def _wide_limit(
    length: jax.Array, along: jax.Array, across: jax.Array, depth: int, folding: Folding
) -> tuple[jax.Array, jax.Array]:
    """Gain and flips at each block. A wide block scales both norms alike, and narrows the angle."""
    other, distance = jnp.hypot(length + along, across), jnp.hypot(along, across)
    # ‖Δ‖² = (‖q₁‖ − ‖q₂‖)² + 4‖q₁‖‖q₂‖ sin²(θ/2), with the first term written in the difference.
    radial = divide(2 * length * along + distance**2, (length + other) * distance, 1) ** 2
    reach = divide(2 * jnp.sqrt(length) * jnp.sqrt(other), distance, 0)

    def block(angle: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        half_chord = jnp.sin(angle / 2)
        narrowed = half_chord * jnp.sqrt(
            jnp.maximum(1 - 2 * folding.folded_share * _lost_share(angle), 0)
        )
        return 2 * jnp.arcsin(narrowed), (radial + (reach * narrowed) ** 2, angle / jnp.pi)

    gain, flips = jax.lax.scan(block, jnp.arctan2(across, length + along), length=depth)[1]
    powers = folding.power ** jnp.arange(1, depth + 1)
    gain = jnp.moveaxis(gain, 0, -1)
    return gain * jnp.broadcast_to(powers, gain.shape), jnp.moveaxis(flips, 0, -1)


def _lost_share(angle: jax.Array) -> jax.Array:
    """(sin θ − θ cos θ) / (2π sin²(θ/2)), by its series where the difference would cancel."""
    small = angle < 1
    terms = [(-1) ** (k + 1) * 2 * k / math.factorial(2 * k + 1) for k in range(9, 0, -1)]
    series = angle * jnp.polyval(jnp.array(terms, angle.dtype), angle**2)
    safe = jnp.where(small, 1, angle)
    over_square = jnp.where(small, series, (jnp.sin(safe) - safe * jnp.cos(safe)) / safe**2)
    return 2 / jnp.pi * over_square / jnp.sinc(angle / (2 * jnp.pi)) ** 2
