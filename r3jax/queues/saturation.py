"""An RNL's activation is a probability only below 1: how often it is not, and the remedy."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from r3jax import rnl
from r3jax.errors import real_number
from r3jax.queues.network import BUSIEST


def saturated_share(params: rnl.Params, x: ArrayLike) -> jax.Array:
    """The share of activations at or above 1, where the queue has no steady state."""
    return jnp.mean(rnl.apply(params, x) >= 1)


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
        x = rnl.apply(params, x)
        factor = jnp.maximum(x.max(initial=0) / busiest, 1)
        scaled.append(rnl.Params(w_plus / factor, w_minus, params.m))
    return scaled, factor
