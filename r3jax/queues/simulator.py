"""Exact simulation of every customer, by uniformisation.

One Poisson clock ticks at the sum of all the network's rates. Each tick picks an event in
proportion to its rate, and a firing of an empty queue does nothing. That is the continuous-time
chain itself, with no time step, at a cost a tick that hardly grows with the network.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial

from r3jax import devices, draws, montecarlo, tuning
from r3jax.errors import InputError, real_number, whole_number
from r3jax.montecarlo.summary import Sum
from r3jax.queues.network import Network, check_rates, shaped
from r3jax.queues.settling import Settling, settling_times

MAX_TICKS = 10**12  # over all replicas
LENGTHS = 16  # the law of each queue is counted for lengths below this


class Estimate(NamedTuple):
    """A mean over independent replicas, and its standard error."""

    mean: np.ndarray
    stderr: np.ndarray

    def errors_from(self, exact: Any) -> np.ndarray:
        """The distance from `exact` in standard errors. With none, any gap is infinite."""
        gap = self.mean - np.asarray(exact)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(gap == 0, 0, gap / self.stderr)


class Simulation(NamedTuple):
    """Time averages after the burn-in."""

    q: Estimate  # [n]: the share of time that each queue is busy
    mean_length: Estimate  # [n]
    length_probabilities: Estimate  # [n, LENGTHS]
    events: int  # arrivals and firings in all replicas, burn-in included
    burn_in: float
    duration: float


class Trajectory(NamedTuple):
    """From `times[t]` until the next time, the queues hold `lengths[t]`."""

    times: np.ndarray
    lengths: np.ndarray


class _Events(NamedTuple):
    """Every possible event. Index n is the outside: a queue that is never empty."""

    thresholds: jax.Array  # the cumulative probability before each event, in 2⁻³² parts
    moves: jax.Array  # [events, 3]: the source, the target, and +1, −1 or 0 for the target


def simulate(
    key: jax.Array,
    network: Network,
    *,
    duration: float | None = None,
    burn_in: float | None = None,
    replicas: int = 256,
) -> Simulation:
    """Run independent replicas of one network, each from empty queues.

    Under `jit` and `vmap`, the key may be traced, and all else is fixed.

    Args:
        key: A JAX key.
        network: One network, with no batch axes.
        duration: The time measured in each replica. By default, forty relaxation times of the
            slowest queue, or the default burn-in if that is longer.
        burn_in: The time discarded first. By default, the time in which the whole network forgets
            its empty start. A queue with a load from 0.94 to 1.06 needs more: give it here.
        replicas: They give the standard errors.
    """
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(network)):
        raise InputError("a simulation is sized from its rates: build the network outside jit")
    with jax.core.eval_context():
        network, events, clock = _prepared(network)
        settling = settling_times(network) if None in (burn_in, duration) else Settling(0, 0)
    size, replicas = len(network.rate), whole_number("replicas", replicas, minimum=2)
    usual_duration = max(4 * settling.slowest_queue, settling.whole_network)
    burn_in = settling.whole_network if burn_in is None else real_number("burn_in", burn_in)
    duration = usual_duration if duration is None else real_number("duration", duration)
    if (ticks := clock * (burn_in + duration)) * replicas > MAX_TICKS or ticks >= 2**30:
        raise InputError(
            f"this takes {ticks:.1e} ticks in each of {replicas} replicas, over the limits of 1e9 "
            "each and 1e12 in all: lower burn_in, duration or replicas, or for an RNL, bring its "
            "rates together with queues.balance"
        )
    devices.check_fits("this simulation", 16 * replicas * size * LENGTHS, "use fewer replicas")
    block = _block(size)
    blocks = [math.ceil(clock * burn_in / block), max(math.ceil(clock * duration / block), 1)]
    replica = Partial(_replica, events, jnp.zeros(size + 1, jnp.int32), *blocks)
    chunk_size = tuning.replicas_at_once(block)
    counts, total, happened = montecarlo.draw(replica, key, range(replicas), chunk_size=chunk_size)
    fired: Any
    law: Any
    if isinstance(counts, jax.core.Tracer):
        law, lengths, fired = counts / blocks[1], sum(total), happened.sum(dtype=float)
    else:
        law, lengths = np.asarray(counts, float) / blocks[1], total.exact()
        fired = int(np.sum(np.asarray(happened), dtype=np.int64))
    averages = (1 - law[..., 0], lengths / blocks[1], law)
    q, mean_length, probabilities = (_estimate(each, blocks[1]) for each in averages)
    return Simulation(q, mean_length, probabilities, fired, burn_in, duration)


def trajectory(
    key: jax.Array, network: Network, duration: float, neurons: list[int] | None = None
) -> Trajectory:
    """One run from empty queues: each change of the given neurons' queues, or of all."""
    network, events, clock = _prepared(network)
    size, duration = len(network.rate), real_number("duration", duration)
    chosen = range(size) if neurons is None else np.ravel(neurons).tolist()
    shown = np.array([whole_number("a neuron", each, 0, size - 1) for each in chosen], int)
    devices.check_fits("this trajectory", 16 * clock * duration * (len(shown) + 4), "shorten it")
    time_key, event_key = jax.random.split(draws.as_key(key))
    # Given their number, the ticks of a Poisson clock are uniform. They need float64.
    rng = np.random.default_rng(jax.random.key_data(time_key).tolist())
    times = np.sort(rng.uniform(0, duration, rng.poisson(clock * duration)))
    start = jnp.zeros(size + 1, jnp.int32)
    history = _history(events, start, shown, event_key, 1 << len(times).bit_length())
    lengths = np.vstack([start[shown], np.asarray(history)[: len(times)]])
    changed = np.r_[True, np.diff(lengths, axis=0).any(1)]
    return Trajectory(np.r_[0, times][changed], lengths[changed])


def _prepared(network: Network) -> tuple[Network, _Events, float]:
    """The network in float64, its events, and the rate of the clock."""
    network, batch = shaped(network)
    if batch:
        raise InputError(f"the network has batch axes {list(batch)}: simulate one at a time")
    check_rates(network)
    network = Network(*(np.asarray(each, np.float64) for each in network))
    size = len(network.rate)
    rates = np.zeros((2, size + 1, size + 1))  # [positive or negative, target, source]
    rates[:, :size, :size] = network.w_plus, network.w_minus
    rates[:, :size, size] = network.arrivals_plus, network.arrivals_minus
    rates[0, size, :size] = np.maximum(network.rate - rates.sum((0, 1))[:size], 0)
    rates[:, :, :size] *= rates[0, :size].any(1)  # a queue that nobody joins never fires
    if not (clock := rates.sum()):
        raise InputError("nothing ever arrives at this network: raise arrivals_plus")
    negative, target, source = np.nonzero(rates)
    shares = rates[negative, target, source] / clock
    thresholds = np.minimum((np.cumsum(shares) - shares) * 2**32, 2**32 - 1).astype(np.uint32)
    moves = np.stack([source, target, (1 - 2 * negative) * (target < size)], 1)
    return network, _Events(jnp.asarray(thresholds), jnp.asarray(moves, jnp.int32)), float(clock)


def _block(size: int) -> int:
    """The ticks between two readings of all queues. Poisson ticks see the time average."""
    return 2 * max(size, 16)


def _estimate(values: Any, readings: int) -> Estimate:
    """What no replica saw is not known to be impossible, so its error is that of one sighting."""
    stderr = values.std(0, ddof=1) / math.sqrt(len(values))
    return Estimate(values.mean(0), stderr.clip(1 / (len(values) * readings)))


def _draw_moves(events: _Events, key: jax.Array, count: int) -> jax.Array:
    words = jnp.concatenate(draws.words(key, -(-count // 2)))
    return events.moves[jnp.searchsorted(events.thresholds, words, side="right") - 1]


def _tick(lengths: jax.Array, move: jax.Array) -> tuple[jax.Array, jax.Array]:
    source, target, sign = move
    inside = source < len(lengths) - 1
    happens = (lengths[source] > 0) | ~inside
    lengths = lengths.at[source].add(-(happens & inside).astype(jnp.int32))
    return lengths.at[target].set(jnp.maximum(lengths[target] + sign * happens, 0)), happens


def _replica(
    events: _Events, empty: jax.Array, discarded: jax.Array, measured: jax.Array, key: jax.Array
) -> tuple[jax.Array, Sum, jax.Array]:
    size = len(empty) - 1
    zeros = jnp.zeros(size)

    def run_block(index: jax.Array, state: Any) -> Any:
        lengths, counts, total, happened = state
        moves = _draw_moves(events, jax.random.fold_in(key, index), _block(size))
        lengths, happens = lax.scan(_tick, lengths, moves)
        seen = index >= discarded
        counts += seen & (lengths[:size, None] == jnp.arange(LENGTHS)[None])
        total = total.plus(Sum((seen * lengths[:size]).astype(float), zeros))
        return lengths, counts, total, happened + happens.sum(dtype=jnp.int32)

    start = (empty, jnp.zeros((size, LENGTHS), jnp.int32), Sum(zeros, zeros), jnp.int32(0))
    return lax.fori_loop(0, discarded + measured, run_block, start)[1:]


@partial(jax.jit, static_argnums=4)
def _history(
    events: _Events, start: jax.Array, shown: jax.Array, key: jax.Array, count: int
) -> jax.Array:
    def tick(lengths: jax.Array, move: jax.Array) -> tuple[jax.Array, jax.Array]:
        lengths = _tick(lengths, move)[0]
        return lengths, lengths[shown]

    return lax.scan(tick, start, _draw_moves(events, key, count))[1]
