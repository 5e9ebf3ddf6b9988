"""A network's rates, and what makes them valid."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from r3jax import rnl
from r3jax.errors import InputError

# A queue near 1 takes very long to settle, so one that we scale is busy at most this often.
BUSIEST = 0.5

_SUM_ROUNDING = 1e-5  # a rate that was computed as the sum of its weights may fall this short


class Network(NamedTuple):
    """n neurons, each a queue. `w[i, j]` leads from j to i; Gelenbe writes the transpose.

    A busy neuron j fires at `rate[j]`, and loses a customer. That customer joins queue i at
    `w_plus[i, j]`, removes one from it at `w_minus[i, j]`, and otherwise leaves the network.
    Arrays may have leading batch axes, and one number may stand for all neurons.
    """

    w_plus: Any  # [n, n]
    w_minus: Any  # [n, n]
    rate: Any  # [n]: r, at least the sum of the neuron's outgoing weights
    arrivals_plus: Any  # [n]: Λ, positive customers from outside
    arrivals_minus: Any = 0.0  # [n]: λ, negative customers from outside

    @classmethod
    def from_rnl(cls, params: rnl.Params, x: ArrayLike) -> "Network":
        """m input neurons, then n whose q is the layer's activation, or 1 where that is higher.

        Input neuron j is busy with probability x[j] / c and has its weights multiplied by c,
        where c = max(1, 2 max x). That sends the same traffic as q = x, and allows any x ≥ 0.
        """
        a = rnl.apply(params, x, "highest")
        x = jnp.maximum(jnp.asarray(x, a.dtype), 0)
        c = jnp.maximum(x.max(-1, keepdims=True) / BUSIEST, 1)
        m, n = x.shape[-1], a.shape[-1]
        padded = (jnp.pad(jnp.asarray(w, a.dtype), [(m, 0), (0, n)]) for w in params[:2])
        w_plus, w_minus = (c[..., None] * jax.lax.broadcast_to_rank(w, x.ndim + 1) for w in padded)
        outgoing = (w_plus + w_minus).sum(-2)[..., :m]
        # A faster input sends the same traffic, and a slow one would hold up a simulation.
        input_rate = jnp.maximum(outgoing, outgoing.mean(-1, keepdims=True))
        input_rate = jnp.where(input_rate > 0, input_rate, 1)
        rate = jnp.concatenate([input_rate, jnp.broadcast_to(params.m, a.shape)], -1)
        arrivals = jnp.concatenate([input_rate * x / c, jnp.zeros_like(a)], -1)
        return cls(w_plus, w_minus, rate, arrivals, jnp.zeros_like(arrivals))


def shaped(network: Network) -> tuple[Network, tuple[int, ...]]:
    """The network as float arrays whose shapes fit together, and its batch shape."""
    if not isinstance(network, Network):
        raise InputError(f"network must be a queues.Network, not {type(network).__name__}")
    arrays = {name: _numbers(name, value) for name, value in network._asdict().items()}
    if not (size := next((a.shape[-1] for a in arrays.values() if a.ndim), 1)):
        raise InputError("the network has no neurons: give at least one")
    batches = []
    for name, array in arrays.items():
        own_axes = 2 if name.startswith("w_") else 1
        if array.ndim and array.ndim < own_axes:
            raise InputError(f"{name} must be [{size}, {size}], with a row for each neuron")
        for found in array.shape[-own_axes:]:
            if found != size:
                fault = f"lacks neuron {found}" if found < size else f"has an extra neuron {size}"
                raise InputError(
                    f"{name} has shape {list(array.shape)} and so {fault}: give every array the "
                    f"same {size} neurons, counted from 0"
                )
        batches.append(array.shape[:-own_axes])
        arrays[name] = array if array.ndim else jnp.full((size,) * own_axes, array)
    try:
        return Network(**arrays), np.broadcast_shapes(*batches)
    except ValueError:
        raise InputError(f"the arrays' batch axes differ, {batches}: make them equal") from None


def is_valid(network: Network) -> jax.Array:
    """Whether one network's rates are finite, not negative, and enough for its weights."""
    outgoing = (network.w_plus + network.w_minus).sum(-2)
    lowest = jnp.minimum(network.w_plus, network.w_minus).min(-2)
    vectors = jnp.stack([lowest, *network[2:]])
    return jnp.all((vectors >= 0) & (vectors < jnp.inf)) & ~_too_slow(network.rate, outgoing).any()


def check_rates(network: Network) -> None:
    """Name the first neuron that fails `is_valid`."""
    on_host = Network(*map(np.asarray, network))
    for name, array in on_host._asdict().items():
        for place in np.argwhere(~((array >= 0) & (array < np.inf)))[:1].tolist():
            whose = f"neuron {place[-1]}" + (f" to neuron {place[-2]}" if "w_" in name else "")
            raise InputError(
                f"{name}{place} is {array[tuple(place)]:g} for {whose}: rates must be finite and "
                "at least 0"
            )
    rate, outgoing = np.broadcast_arrays(on_host.rate, (on_host.w_plus + on_host.w_minus).sum(-2))
    for *batch, neuron in np.argwhere(_too_slow(rate, outgoing))[:1].tolist():
        raise InputError(
            f"neuron {neuron}{f' of network {batch}' if batch else ''} fires at rate "
            f"{rate[*batch, neuron]:g}, below the sum of its outgoing weights, "
            f"{outgoing[*batch, neuron]:g} in column {neuron}: raise its rate"
        )


def _too_slow(rate: Any, outgoing: Any) -> Any:
    return rate < outgoing * (1 - _SUM_ROUNDING)


def _numbers(name: str, value: Any) -> jax.Array:
    try:
        # Python's whole numbers have any size, and JAX's own have 32 bits.
        floats = jax.tree.map(lambda leaf: float(leaf) if isinstance(leaf, int) else leaf, value)
        array = jnp.asarray(floats)
    except (TypeError, ValueError, OverflowError):
        rows = value if isinstance(value, list | tuple) else []
        odd = [at for at, row in enumerate(rows) if not _is_row(row, name, len(rows))]
        where = f" for neuron {odd[0]}" if odd else ""
        raise InputError(f"{name} is malformed{where}: give a number for each neuron") from None
    return array.astype(float)


def _is_row(row: Any, name: str, size: int) -> bool:
    cells = row if isinstance(row, list | tuple) else [row]
    wanted = size if name.startswith("w_") else 1
    return len(cells) == wanted and all(isinstance(cell, int | float) for cell in cells)
