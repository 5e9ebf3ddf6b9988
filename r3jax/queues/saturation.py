"""Readying an RNL for a simulation: activations below 1, and rates of one size."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from r3jax import rnl
from r3jax.errors import InputError, real_number
from r3jax.queues.network import BUSIEST


def saturated_share(params: rnl.Params, x: ArrayLike) -> jax.Array:
    """The share of activations at or above 1, where the queue has no steady state."""
    return jnp.mean(rnl.apply(params, x, "highest") >= 1)


def rescale(
    layers: Sequence[rnl.Params], x: ArrayLike, busiest: float = BUSIEST
) -> tuple[list[rnl.Params], jax.Array]:
    """Scale a stack of RNLs so that no activation exceeds `busiest` on the inputs `x`.

    Each layer's W⁺ is divided by a factor, and the next layer's weights are multiplied by it.
    Returns the new layers and the last factor c: their output is the old one divided by c, so the
    predicted class is the same. If another kind of layer follows, multiply its input by c.
    """
    busiest = real_number("busiest", busiest, minimum=1e-6, below=1)
    scaled, factor = [], jnp.ones(())
    for params in [layers] if isinstance(layers, rnl.Params) else layers:
        w_plus, w_minus = (factor * jnp.asarray(w) for w in params[:2])
        x = rnl.apply(params, x, "highest")
        factor = jnp.maximum(x.max(initial=0) / busiest, 1)
        scaled.append(rnl.Params(w_plus / factor, w_minus, params.m))
    return scaled, factor


def balance(params: rnl.Params, x: ArrayLike) -> tuple[rnl.Params, jax.Array]:
    """A layer and an input with the same activations as on the one example `x`, at even rates.

    A simulation follows the fastest queue for as long as the slowest needs, and a trained layer's
    rates lie far apart. Here each input's value moves into its weights, and each unit's rates are
    divided by their sum W⁻x + M.
    """
    activations = rnl.apply(params, x, "highest")
    if activations.ndim != 1:
        raise InputError(f"x must be one example, not {list(jnp.shape(x))}: balance each in turn")
    x = jnp.maximum(jnp.asarray(x), 0)
    w_plus, w_minus, m = map(jnp.asarray, params)
    total = jnp.dot(w_minus, x, precision="highest") + m
    total = jnp.where(total > 0, total, 1)
    factors = x[None] / (BUSIEST * total[:, None])
    return rnl.Params(factors * w_plus, factors * w_minus, m / total), BUSIEST * (x > 0)
