"""The Random Neural Layer of Hardy, Le Merrer, Rubino and Sericola (2017)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from r3jax.errors import InputError

__all__ = ["Params", "apply"]


class Params(NamedTuple):
    """Non-negative rates. `w[i, j]` leads from input j to neuron i."""

    w_plus: ArrayLike  # [n, m]: positive customers
    w_minus: ArrayLike  # [n, m]: negative customers
    m: ArrayLike  # [n] or a scalar: the service rates M


def apply(
    params: Params,
    x: ArrayLike,
    precision: str | None = None,
    *,
    inner: Callable[..., jax.Array] = jnp.inner,
) -> jax.Array:
    """A = W⁺x / (W⁻x + M), from `[..., m]` to `[..., n]`.

    The poster defines the layer for x ≥ 0. Here a negative input counts as 0, with gradient 0,
    since a queue has no negative arrival rate. A neuron whose denominator is 0, which needs
    M = 0, gives 0. A is not clipped: it is a probability only where it is below 1. On a GPU,
    give `precision="highest"` to compare it with `queues.steady_state`. `inner` takes both
    products, and is called as `jnp.inner` is.

    >>> apply(Params(w_plus=[[1.0, 2.0]], w_minus=[[1.0, 0.0]], m=1.0), [1.0, 1.0]).tolist()
    [1.5]
    """
    w_plus, w_minus, m, x = map(jnp.asarray, (*params, x))
    if w_plus.ndim != 2 or w_plus.shape != w_minus.shape or m.shape not in ((), w_plus.shape[:1]):
        raise InputError(
            "w_plus and w_minus must both be [n, m] and m must be [n] or a scalar, not "
            f"{list(w_plus.shape)}, {list(w_minus.shape)} and {list(m.shape)}"
        )
    if x.shape[-1:] != w_plus.shape[1:]:
        raise InputError(f"x must have shape [..., {w_plus.shape[1]}], not {list(x.shape)}")
    x = jnp.where(x < 0, 0, x).astype(jnp.result_type(x, w_plus, float))
    numerator = inner(x, w_plus, precision=precision)
    denominator = inner(x, w_minus, precision=precision) + jnp.broadcast_to(m, numerator.shape)
    idle = denominator == 0
    return jnp.where(idle, 0, numerator / jnp.where(idle, 1, denominator))
