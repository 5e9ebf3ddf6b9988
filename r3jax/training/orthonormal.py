"""Gradient steps among the matrices with orthonormal columns, or rows if those are fewer."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from r3jax.r3net.families import orthonormalised
from r3jax.r3net.vectors import norm

_POWER_STEPS = 4
_NEAR = 0.6  # within this ‖WᵀW − I‖, a Newton–Schulz step is sure to come nearer


class OrthonormalParam(nnx.Param):
    """A parameter that `train` brings back to an orthonormal matrix after each update."""

    @staticmethod
    def constrain(value: jax.Array) -> jax.Array:
        if value.shape[0] < value.shape[1]:
            return OrthonormalParam.constrain(value.T).T
        identity = jnp.eye(value.shape[1], dtype=value.dtype)
        error = _product(value.T, value) - identity
        return jax.lax.cond(
            _largest_eigenvalue(error) < _NEAR,
            lambda: _product(value, identity - error / 2),  # which squares the error
            lambda: orthonormalised(value),
        )


@jax.custom_jvp
def along_the_constraint(w: jax.Array) -> jax.Array:
    """An orthonormal w, whose derivative keeps only the directions in which it stays so."""
    return w


@along_the_constraint.defjvp
def _tangent(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[Any, Any]:
    (w,), (dw,) = primals, tangents
    if w.shape[0] < w.shape[1]:
        overlap = _product(dw, w.T)
        return w, dw - _product((overlap + overlap.T) / 2, w)
    overlap = _product(w.T, dw)
    return w, dw - _product(w, (overlap + overlap.T) / 2)


def _largest_eigenvalue(symmetric: jax.Array) -> jax.Array:
    """An estimate of its size, by the power method from the longest row."""
    vector = symmetric[norm(symmetric).argmax()]
    for _ in range(_POWER_STEPS):
        vector = symmetric @ (vector / (norm(vector) + 1e-30))
    return norm(vector)


def _product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision="highest")
