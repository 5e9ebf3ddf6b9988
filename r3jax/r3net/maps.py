"""A block's weights as a map from m values to n: the protocol, matrices and fast transforms."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax.linalg import SvdAlgorithm, svd
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from r3jax.errors import InputError
from r3jax.r3net import transforms
from r3jax.r3net.vectors import as_vectors

STATIC = {"static": True}


class LinearMap(ABC):
    """W, in any form. Register a subclass as a pytree, as `Matrix` is, to use one of your own."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """(n, m)."""

    @abstractmethod
    def apply(self, q: Float[Array, "*batch m"]) -> Float[Array, "*batch n"]:
        """Wq, at full precision on every device."""

    @abstractmethod
    def norm_bound(self) -> Float[Array, ""]:
        """A number that ‖Wq‖ / ‖q‖ never exceeds, with its own rounding allowed for."""

    def least_stretch(self) -> Float[Array, ""]:
        """A number that ‖Wq‖ / ‖q‖ never falls below."""
        return jnp.zeros(())

    def change(self, q: jax.Array, dq: jax.Array) -> jax.Array:
        """apply(q + dq) − apply(q)."""
        return self.apply(dq)

    def solve(self, z: Float[Array, "*batch n"]) -> Float[Array, "*batch m"]:
        """The q with Wq = z, for n ≥ m. It is NaN if W lacks full column rank."""
        w = self.as_matrix()
        basis, triangle = jnp.linalg.qr(w)
        rows = Matrix(basis.T).apply(z).reshape(-1, w.shape[1])
        q = solve_triangular(triangle, rows.T).T.reshape(*z.shape[:-1], w.shape[1])
        # A column that the earlier ones span leaves only rounding on the diagonal.
        rounding = 8 * jnp.finfo(w.dtype).eps * jnp.linalg.norm(w, axis=0)
        return jnp.where((jnp.abs(triangle.diagonal()) > rounding).all(), q, jnp.nan)

    def as_matrix(self) -> Float[Array, "n m"]:
        return self.apply(jnp.eye(self.shape[1])).T


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Matrix(LinearMap):
    values: Any  # [n, m]

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def apply(self, q: jax.Array) -> jax.Array:
        return jnp.inner(q, self.values, precision="highest")

    def norm_bound(self) -> jax.Array:
        largest = singular_values(self.values).max()
        return largest + singular_value_error(largest, max(self.shape))

    def least_stretch(self) -> jax.Array:
        values, (n, m) = singular_values(self.values), self.shape
        smallest = values.min() - singular_value_error(values.max(), n)
        return jnp.maximum(smallest, 0) * (n >= m)

    def as_matrix(self) -> jax.Array:
        return jnp.asarray(self.values)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FastWeights(LinearMap):
    """W = T · pad · diag(signs), for an orthonormal transform T of size n ≥ m."""

    signs: Any  # [m]
    transform: str = field(metadata=STATIC)
    width: int = field(metadata=STATIC)

    @property
    def shape(self) -> tuple[int, int]:
        return (*self.signs.shape[:-1], self.width, self.signs.shape[-1])  # type: ignore[return-value]

    def apply(self, q: jax.Array) -> jax.Array:
        padding = [(0, 0)] * (q.ndim - 1) + [(0, self.width - q.shape[-1])]
        signed = q * jnp.broadcast_to(self.signs, q.shape)
        return transforms.TRANSFORMS[self.transform](jnp.pad(signed, padding))

    def norm_bound(self) -> jax.Array:
        return jnp.abs(self.signs).max() + self._rounding()

    def least_stretch(self) -> jax.Array:
        return jnp.maximum(jnp.abs(self.signs).min() - self._rounding(), 0)

    def _rounding(self) -> jax.Array:
        # A transform of log n stages rounds about as much as a singular value does.
        return singular_value_error(jnp.abs(self.signs).max(), self.width)

    def solve(self, z: jax.Array) -> jax.Array:
        q = transforms.inverse(self.transform, z)[..., : self.shape[1]]
        return q / jnp.broadcast_to(self.signs, q.shape)


Weights = jax.Array | LinearMap


def as_map(w: Any) -> LinearMap:
    """A map as it is, or an n × m array of any kind as a `Matrix`."""
    w = w if isinstance(w, LinearMap) else Matrix(as_vectors("a block's weights", w))
    if len(w.shape) != 2:
        raise InputError("params must be a sequence of n × m matrices, as r3net.init gives")
    return w


def as_matrix(w: Any) -> jax.Array:
    """A block's weights as an n × m array."""
    return as_map(w).as_matrix()


def singular_values(matrices: jax.Array) -> jax.Array:
    """Right to `singular_value_error`. A GPU's default, Jacobi's method, errs far more."""
    by_qr = partial(svd, compute_uv=False, algorithm=SvdAlgorithm.QR)
    return jax.lax.platform_dependent(matrices, cuda=by_qr, default=jnp.linalg.svdvals)


def singular_value_error(largest: jax.Array, size: int) -> jax.Array:
    """LAPACK's error is ε · s_max times a slowly growing function of the size."""
    return (4 + math.log2(size)) * jnp.finfo(largest.dtype).eps * largest
