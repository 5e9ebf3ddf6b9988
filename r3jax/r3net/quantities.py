"""The six quantities that say what a block does to a pair of inputs.

For an identical pair each ratio is 0/0, and the paper's eq. 5 is empty. The ratios then return 1,
with gradient 0: the limit of contraction and kappa as a pair closes in. A study leaves such
pairs out.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from r3jax.r3net.activations import Activation, SignSplit
from r3jax.r3net.vectors import as_pair, as_vectors, divide, scale_of, squared_norm


class Quantities[T](NamedTuple):
    """One value, array or summary of each quantity."""

    distortion: T  # ‖Δz‖² / ‖Δq‖²
    contraction: T  # ‖Δy‖² / ‖Δz‖²
    kappa: T  # None unless the activation is the splitter
    flips: T
    gain: T  # ‖Δy‖² / ‖Δx‖², against the network's input
    log_gain: T  # its natural logarithm, which stays in range at any depth


class OfUnits(NamedTuple):
    """What a block's activation alone does to a pair."""

    contraction: jax.Array
    kappa: Any
    flips: jax.Array
    dz_squared: jax.Array
    dy_squared: jax.Array


def kappa(z1: ArrayLike, z2: ArrayLike) -> jax.Array:
    """The paper's eq. 9 for one pair: max(Σ_M Δz², Σ_notM z₁² + z₂²) / ‖Δz‖², in [1/3, 1].

    M is the set of units whose two signs agree and are not zero. It is 1 for z₁ = z₂.
    """
    return _of_split(z1, z2).kappa


def contraction(z1: ArrayLike, z2: ArrayLike) -> jax.Array:
    """‖Δy‖² / ‖Δz‖² for y = sign_split(z), in [1/2, 1]. It is 1 for z₁ = z₂.

    >>> float(contraction([1.0, -2.0], [-1.0, 2.0]))
    0.5
    """
    return _of_split(z1, z2).contraction


def flips(z1: ArrayLike, z2: ArrayLike) -> jax.Array:
    """The share of units whose two signs differ. A unit that is zero in both has not flipped."""
    z1, z2 = as_pair("z1 and z2", z1, z2)
    return (jnp.sign(z1) != jnp.sign(z2)).mean(-1, dtype=z1.dtype)


def distortion(dq: ArrayLike, dz: ArrayLike) -> jax.Array:
    """‖Δz‖² / ‖Δq‖², from the differences before and after the weights. It is 1 for Δq = 0."""
    return gain(dq, dz)


def gain(dx: ArrayLike, dy: ArrayLike) -> jax.Array:
    """‖Δy‖² / ‖Δx‖², from the differences that `apply_pair` takes and gives. It is 1 for Δx = 0."""
    dx, dy = as_vectors("the input's difference", dx), as_vectors("the output's difference", dy)
    scale = scale_of(dx)
    return divide(squared_norm(scale * dy), squared_norm(scale * dx), 1)


def of_units(
    z: jax.Array, dz: jax.Array, changes: list[jax.Array], activation: Activation, undefined: float
) -> OfUnits:
    """From the units, their difference, and the parts of the output's difference."""
    moved = z + dz
    agrees = z * moved > 0
    dz_squared, kappa = squared_norm(dz), None
    if activation.has_kappa:
        kept = squared_norm(jnp.where(agrees, dz, 0))
        crossed = jnp.where(agrees, 0, jnp.square(z) + jnp.square(moved)).sum(-1)
        kappa = divide(jnp.maximum(kept, crossed), dz_squared, undefined)
        dy_squared = kept + crossed
    else:
        dy_squared = jnp.stack([squared_norm(part) for part in changes]).sum(0)
    contraction = divide(dy_squared, dz_squared, undefined)
    flips = jnp.where(agrees, 0, (dz != 0).astype(dz.dtype)).mean(-1)
    return OfUnits(contraction, kappa, flips, dz_squared, dy_squared)


@jax.jit
def _of_vectors(z1: jax.Array, z2: jax.Array) -> OfUnits:
    scale = scale_of(z2 - z1)
    return of_units(scale * z1, scale * (z2 - z1), [], SignSplit(), 1)


def _of_split(z1: ArrayLike, z2: ArrayLike) -> OfUnits:
    return _of_vectors(*as_pair("z1 and z2", z1, z2))
