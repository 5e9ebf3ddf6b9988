"""One block's weights W, as an n × m matrix or a fast transform, and their linear algebra."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from r3jax.r3net import transforms


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FastWeights:
    """W = T · pad · diag(signs), for an orthonormal transform T of size n ≥ m."""

    signs: jax.Array  # [m]
    transform: str = field(metadata={"static": True})
    width: int = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.signs.shape[:-1], self.width, self.signs.shape[-1])


Weights = jax.Array | FastWeights


def multiply(w: Weights, q: jax.Array) -> jax.Array:
    """Wq, at full precision on every device."""
    if not isinstance(w, FastWeights):
        return jnp.inner(q, w, precision="highest")
    padding = [(0, 0)] * (q.ndim - 1) + [(0, w.width - q.shape[-1])]
    return transforms.TRANSFORMS[w.transform](
        jnp.pad(q * jnp.broadcast_to(w.signs, q.shape), padding)
    )


def solve(w: Weights, z: jax.Array) -> jax.Array:
    """The q with Wq = z, for n ≥ m. It is NaN if W lacks full column rank."""
    if isinstance(w, FastWeights):
        q = transforms.inverse(w.transform, z)[..., : w.shape[1]]
        return q / jnp.broadcast_to(w.signs, q.shape)
    basis, triangle = jnp.linalg.qr(w)
    rows = multiply(basis.T, z).reshape(-1, w.shape[1])
    q = solve_triangular(triangle, rows.T).T.reshape(*z.shape[:-1], w.shape[1])
    # A column that the earlier ones span leaves only rounding on the diagonal.
    independent = jnp.abs(triangle.diagonal()) > 8 * jnp.finfo(w.dtype).eps * jnp.linalg.norm(
        w, axis=0
    )
    return jnp.where(independent.all(), q, jnp.nan)


def singular_values(w: Weights) -> jax.Array:
    return jnp.abs(w.signs) if isinstance(w, FastWeights) else jnp.linalg.svdvals(w)


def as_matrix(w: Weights) -> jax.Array:
    """A block's weights as an n × m array."""
    return multiply(w, jnp.eye(w.shape[1])).T if isinstance(w, FastWeights) else jnp.asarray(w)
