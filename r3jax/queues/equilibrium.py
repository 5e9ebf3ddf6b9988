"""The steady state: q = min(1, (Λ + W⁺q) / (r + λ + W⁻q)), and the product form that follows."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from r3jax import devices, tuning
from r3jax.errors import InputError, whole_number
from r3jax.queues.network import Network, check_rates, is_valid, shaped

_WORTH_THREADS = 64  # networks in a batch


class SteadyState(NamedTuple):
    """Where `converged` is False, `q` and all that follows from it are NaN."""

    q: jax.Array  # [n]: the probability that each queue is busy
    load: jax.Array  # [n]: the ratio before it is cut at 1
    throughput: jax.Array  # [n]: firings in a unit of time, q · r
    lower: jax.Array  # [n]: every solution lies from here …
    upper: jax.Array  # [n]: … to here, converged or not
    converged: jax.Array  # whether those two met, which shows that the solution is the only one
    steps: jax.Array

    @property
    def saturated(self) -> jax.Array:
        """[n]: the queues that grow without end, and fire at their full rate."""
        return self.q >= 1

    @property
    def stable(self) -> jax.Array:
        """Whether the solver converged and no neuron is saturated."""
        return jnp.all(self.q < 1, -1)

    @property
    def mean_length(self) -> jax.Array:
        """[n]: q / (1 − q), which is infinite for a saturated neuron."""
        # Dividing by 0, even in an unused branch, would make every neuron's gradient NaN.
        q = jnp.where(self.saturated, 0, self.q)
        return jnp.where(self.saturated, jnp.inf, q / (1 - q))

    def length_probabilities(self, count: int) -> jax.Array:
        """[n, count]: the geometric law (1 − q) qᵏ of each queue, for k from 0."""
        q = self.q[..., None]
        return _geometric(q, jnp.arange(whole_number("count", count)))

    def probability(self, lengths: ArrayLike) -> jax.Array:
        """The product form Π (1 − qᵢ) qᵢ^kᵢ of all queues at once. It is 0 if one is saturated."""
        lengths = jnp.asarray(lengths)
        if lengths.shape[-1:] != self.q.shape[-1:]:
            raise InputError(
                f"lengths must have shape [..., {self.q.shape[-1]}], not {list(lengths.shape)}"
            )
        return _geometric(self.q, lengths).prod(-1)


def steady_state(network: Network, *, max_steps: int = 100_000) -> SteadyState:
    """Solve a feed-forward or recurrent network, under `jit`, `vmap` and `grad` too.

    A lower and an upper bound on all solutions are tightened in turn until they stop moving. The
    result is `converged` if they then agree to √ε of the float type. They stay apart for a closed
    loop with no arrivals and no exits, which has many solutions. In float32 they also do if over
    99.9% of a loop's customers return: use float64 there. Invalid rates raise an error; under a
    transformation they give `converged` False. Gradients come by implicit differentiation.

    >>> rivals = Network(w_plus=0, w_minus=[[0, 1], [1, 0]], rate=1, arrivals_plus=1)
    >>> [round(q, 5) for q in steady_state(rivals).q.tolist()]
    [0.61803, 0.61803]
    """
    network, batch = shaped(network)
    max_steps = whole_number("max_steps", max_steps, maximum=2**31 - 1)
    eager = not devices.is_traced(network)
    if eager and tuning.threads() > 1 and math.prod(batch) >= _WORTH_THREADS:
        state = _solve_on_all_cores(network, max_steps, batch)
    else:
        state = _solve_some(network, max_steps, batch, np.arange(math.prod(batch)).reshape(batch))
    if eager and not state.converged.all():
        check_rates(network)
    return state


def _solve_on_all_cores(network: Network, max_steps: int, batch: tuple[int, ...]) -> SteadyState:
    count, cores = math.prod(batch), tuning.threads()
    shares = np.resize(np.arange(count), (cores, -(-count // cores)))
    program = _solve_some.lower(network, max_steps, batch, shares[0]).compile()
    with ThreadPoolExecutor(cores) as pool:
        parts = pool.map(lambda share: jax.device_get(program(network, max_steps, share)), shares)
        joined = jax.tree.map(lambda *each: np.concatenate(each)[:count], *parts)
    return jax.device_put(jax.tree.map(lambda a: a.reshape(batch + a.shape[1:]), joined))


@partial(jax.jit, static_argnums=2)
def _solve_some(
    network: Network, max_steps: int, batch: tuple[int, ...], indices: jax.Array
) -> SteadyState:
    """The networks at these flat positions in the batch."""
    if not batch:
        return _solve(network, max_steps)

    def solve(index: jax.Array) -> SteadyState:
        def pick(array: jax.Array, own_axes: int) -> jax.Array:
            if not indices.size:
                return jnp.zeros(array.shape[-own_axes:])
            sizes = array.shape[:-own_axes]
            place = jnp.unravel_index(index, batch)[len(batch) - len(sizes) :]
            return array[tuple(at % size for at, size in zip(place, sizes, strict=True))]

        return _solve(Network(*map(pick, network, (2, 2, 1, 1, 1))), max_steps)

    states = tuning.over_problems(solve, indices.ravel())
    return jax.tree.map(lambda a: a.reshape(indices.shape + a.shape[1:]), states)


def _solve(network: Network, max_steps: int) -> SteadyState:
    fixed = lax.stop_gradient(network)
    valid = is_valid(fixed)
    (lower, upper), steps = _bracket(fixed, jnp.where(valid, max_steps, 0))
    precision = jnp.finfo(lower.dtype)
    converged = valid & jnp.all(upper - lower <= precision.eps**0.5 * upper + precision.eps**2)

    def residual(q: jax.Array) -> jax.Array:
        return q - _cut(_load(network, q, q))

    def solve_linear(linear: Any, y: jax.Array) -> jax.Array:
        return jnp.linalg.solve(jax.jacfwd(linear)(jnp.zeros_like(y)), y)

    middle = jnp.where(upper == 1, upper, (lower + upper) / 2)
    q = lax.custom_root(residual, middle, lambda _, q: q, solve_linear)
    q *= jnp.where(converged, 1, jnp.nan)  # as a factor, so that the gradient is NaN too
    return SteadyState(q, _load(network, q, q), q * network.rate, lower, upper, converged, steps)


def _bracket(network: Network, max_steps: jax.Array) -> tuple[jax.Array, Any]:
    """Fourneau's iteration (1991): excitation from one bound and inhibition from the other."""
    eps = jnp.finfo(network.rate.dtype).eps

    def tighten(state: Any) -> Any:
        (lower, upper), steps, _ = state
        higher = jnp.maximum(lower, _cut(_load(network, lower, upper)))
        less = jnp.minimum(upper, _cut(_load(network, upper, higher)))
        moved = jnp.any((higher > lower) | (less < upper))
        apart = jnp.any(less - higher > 8 * eps * less + eps**2)
        return jnp.stack([higher, less]), steps + 1, moved & apart

    start = jnp.stack([jnp.zeros_like(network.rate), jnp.ones_like(network.rate)])
    return lax.while_loop(lambda s: s[2] & (s[1] < max_steps), tighten, (start, 0, True))[:2]


def _load(network: Network, exciting: jax.Array, inhibiting: jax.Array) -> jax.Array:
    arriving = network.arrivals_plus + jnp.dot(network.w_plus, exciting, precision="highest")
    removing = network.arrivals_minus + jnp.dot(network.w_minus, inhibiting, precision="highest")
    leaving = network.rate + removing
    stuck = jnp.where(arriving > 0, jnp.inf, 0)
    return jnp.where(leaving == 0, stuck, arriving / jnp.where(leaving == 0, 1, leaving))


def _cut(load: jax.Array) -> jax.Array:
    return jnp.where(load >= 1, 1, load)  # unlike minimum, with no gradient at 1 itself


def _geometric(q: jax.Array, lengths: jax.Array) -> jax.Array:
    q, lengths = jnp.broadcast_arrays(q, lengths)
    return jnp.where((lengths >= 0) & (lengths % 1 == 0), (1 - q) * q**lengths, 0)
