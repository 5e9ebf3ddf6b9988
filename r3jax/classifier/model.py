"""A fitted classifier as plain arrays, and the narrower features in which it is fitted."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from r3jax.classifier.features import Features, halves, last_block


class Model(NamedTuple):
    """Logits are `linear @ z + absolute @ |z| + intercept`, for the last block's z."""

    features: Features
    linear: Any  # [classes, n]
    absolute: Any  # [classes, n]
    intercept: Any  # [classes]


@jax.jit
def logits(model: Model, x: jax.Array) -> jax.Array:
    """From `[rows, m]` to `[rows, classes]`."""
    return read_out(model, *last_block(model.features, x)[1:])


def read_out(model: Model, z: jax.Array, magnitude: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return z @ model.linear.T + magnitude @ model.absolute.T + model.intercept[None]


class Basis(NamedTuple):
    """The last block's z = span @ triangle @ q + constant, where `span` has orthonormal columns.

    [relu(z), relu(−z)] is a rotation of [z, |z|] / √2, and z has only m free directions. So a
    readout can be fitted on m + n values in place of 2n, with the same solution and penalty.
    """

    span: Any  # [n, m]
    triangle: Any  # [m, m]
    constant: Any  # [n]


def basis_of(features: Features) -> Basis | None:
    """None if n ≤ m, where z itself is the narrower."""
    w = features.blocks[-1]
    if w.shape[0] <= w.shape[1]:
        return None
    offsets = features.offsets if len(features.blocks) == 1 else np.zeros(1, np.float32)
    matrix, constant = map(np.asarray, _affine_map(w, offsets))
    span, triangle = scipy.linalg.qr(matrix, mode="economic")
    return Basis(span, triangle, constant)


def narrow_size(features: Features) -> int:
    return features.units + min(features.blocks[-1].shape)


def narrow(features: Features, basis: Basis | None, x: jax.Array) -> jax.Array:
    """`[rows, narrow_size]`: the linear part, then |z|."""
    q, z, magnitude = last_block(features, x)
    linear = z if basis is None else jnp.inner(q, basis.triangle, precision="highest")
    return jnp.concatenate([linear, magnitude], -1)


def from_narrow(features: Features, basis: Basis | None, weights: Any, intercept: Any) -> Model:
    """The model whose logits are `weights @ narrow(x) + intercept`."""
    linear, absolute = weights[:, : -features.units], weights[:, -features.units :]
    if basis is not None:
        linear = linear @ basis.span.T
        intercept = intercept - linear @ basis.constant
    return Model(features, linear, absolute, intercept)


@jax.jit
def _affine_map(w: Any, offsets: jax.Array) -> tuple[jax.Array, jax.Array]:
    inputs = jnp.eye(w.shape[1], dtype=offsets.dtype)
    constant = halves(w, offsets, 0 * inputs[:1])[0][0]
    is_matrix = isinstance(w, jax.Array)
    return w if is_matrix else halves(w, 0 * offsets, inputs)[0].T, constant
