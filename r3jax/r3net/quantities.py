"""The five quantities that say what a block does to a pair of inputs.

For an identical pair each ratio is 0/0, and the paper's eq. 5 is empty. The ratios then return 1,
with gradient 0: the limit of contraction and kappa as a pair closes in. A study leaves such
pairs out.
"""

from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from r3jax.r3net.splitter import output_changes
from r3jax.r3net.vectors import as_pair, as_vectors, divide, scale_of, squared_norm

T = TypeVar("T")


class Quantities(NamedTuple, Generic[T]):
    """One value, array or summary of each quantity."""

    distortion: T  # ‖Δz‖² / ‖Δq‖²
    contraction: T  # ‖Δy‖² / ‖Δz‖²
    kappa: T
    flips: T
    gain: T  # ‖Δy‖² / ‖Δx‖², against the network's input


def kappa(z1: ArrayLike, z2: ArrayLike) -> jax.Array:
    """The paper's eq. 9 for one pair: max(Σ_M Δz², Σ_notM z₁² + z₂²) / ‖Δz‖², in [1/3, 1].

    M is the set of units whose two signs agree and are not zero. It is 1 for z₁ = z₂.
    """
    return _of_units(z1, z2).kappa


def contraction(z1: ArrayLike, z2: ArrayLike) -> jax.Array:
    """‖Δy‖² / ‖Δz‖² for y = sign_split(z), in [1/2, 1]. It is 1 for z₁ = z₂.

    >>> float(contraction([1.0, -2.0], [-1.0, 2.0]))
    0.5
    """
    return _of_units(z1, z2).contraction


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


def of_block(
    z: jax.Array,
    dz: jax.Array,
    dq_squared: jax.Array,
    dx_squared: jax.Array,
    activation: str,
    undefined: float,
) -> tuple[Quantities[jax.Array], jax.Array]:
    """A block's quantities, and ‖Δy‖². With plain ReLU, kappa is still the splitter's."""
    moved = z + dz
    flipped = ((z > 0) != (moved > 0)) | ((z < 0) != (moved < 0))
    dz_squared = squared_norm(dz)
    kept = squared_norm(jnp.where(flipped, 0, dz))
    crossed = jnp.where(flipped, jnp.square(z) + jnp.square(moved), 0).sum(-1)
    is_split = activation == "split"
    dy_squared = kept + crossed if is_split else squared_norm(*output_changes(z, dz, activation))
    quantities = Quantities(
        distortion=divide(dz_squared, dq_squared, undefined),
        contraction=divide(dy_squared, dz_squared, undefined),
        kappa=divide(jnp.maximum(kept, crossed), dz_squared, undefined),
        flips=flipped.mean(-1, dtype=dz.dtype),
        gain=divide(dy_squared, dx_squared, undefined),
    )
    return quantities, dy_squared


@jax.jit
def _of_vectors(z1: jax.Array, z2: jax.Array) -> Quantities[jax.Array]:
    scale, one = scale_of(z2 - z1), jnp.ones(z1.shape[:-1], z1.dtype)
    return of_block(scale * z1, scale * (z2 - z1), one, one, "split", 1)[0]


def _of_units(z1: ArrayLike, z2: ArrayLike) -> Quantities[jax.Array]:
    return _of_vectors(*as_pair("z1 and z2", z1, z2))
