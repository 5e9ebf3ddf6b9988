"""Training in bfloat16, with the weights kept in float32."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax

from r3jax import tuning
from r3jax.training.blocks import ConvStage
from r3jax.training.layers import RNL


def compute_in_bfloat16(model: nnx.Module) -> None:
    """Change the model's layers in place."""
    options: dict[str, Any] = {"raise_if_not_found": False}
    if tuning.has_bfloat16_for_products_only():
        model.set_attributes(RNL, inner=_inner, **options)
        model.set_attributes(_is_usual_linear, dot_general=_dot_general, **options)
    else:
        model.set_attributes(nnx.Linear, nnx.Conv, RNL, ConvStage, dtype="bfloat16", **options)


def _is_usual_linear(path: Any, node: Any) -> bool:
    return isinstance(node, nnx.Linear) and node.dot_general is lax.dot_general


def _inner(x: jax.Array, weights: jax.Array, **_: Any) -> jax.Array:
    return _dot_general(x, weights.T)


def _dot_general(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    """x @ kernel, called as `nnx.Linear` calls it."""
    rows = x.reshape(-1, len(kernel)).astype(jnp.float32)
    return _product(rows, kernel.astype(jnp.float32)).reshape(*x.shape[:-1], kernel.shape[1])


# JAX's own gradient would multiply float32 by bfloat16, which XLA does in float32.
@jax.custom_vjp
def _product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _forward(x, kernel)[0]


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, Any]:
    x, kernel = _rounded(x), _rounded(kernel)
    return _summed_in_float32("bm,mn->bn", x, kernel), (x, kernel)


def _backward(inputs: tuple[jax.Array, jax.Array], dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    (x, kernel), dy = inputs, _rounded(dy)
    return _summed_in_float32("bn,mn->bm", dy, kernel), _summed_in_float32("bm,bn->mn", x, dy)


_product.defvjp(_forward, _backward)


def _rounded(x: jax.Array) -> jax.Array:
    return tuning.stored(x.astype(jnp.bfloat16))  # or XLA would skip the rounding


def _summed_in_float32(subscripts: str, a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.einsum(subscripts, a, b, preferred_element_type=jnp.float32)
