"""The simulator beside SimPy, and the solver beside SciPy's root finder.

python scripts/benchmarks/bench_queues.py
"""

import random
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import jax
import numpy as np
import scipy.optimize
import simpy
from timing import show, timed

from r3jax import queues


def random_networks(size: int, *batch: int) -> queues.Network:
    rng = np.random.default_rng(0)
    w_plus, w_minus = rng.random((2, *batch, size, size), np.float32) / size
    spare, plus, minus = rng.random((3, *batch, size), np.float32)
    return queues.Network(
        w_plus, w_minus, (w_plus + w_minus).sum(-2) + spare / 10, plus / 2, minus / 10
    )


def with_simpy(network: queues.Network, duration: float) -> int:
    """Returns the number of events. Queues are plain counts, which is SimPy's quickest way."""
    world, size, draw = simpy.Environment(), len(network.rate), random.Random(0)
    lengths, servers, events = [0] * size, [world.event() for _ in range(size)], [0]

    def receive(neuron: int, sign: int) -> None:
        lengths[neuron] = max(lengths[neuron] + sign, 0)
        if sign > 0 and not servers[neuron].triggered:
            servers[neuron].succeed()

    def arrive(neuron: int, sign: int, rate: float) -> Iterator[Any]:
        while True:
            yield world.timeout(draw.expovariate(rate))
            events[0] += 1
            receive(neuron, sign)

    def serve(neuron: int, rate: float) -> Iterator[Any]:
        weights = np.r_[network.w_plus[:, neuron], network.w_minus[:, neuron]].tolist()
        cumulative = [*accumulate(weights), rate]
        while True:
            if not lengths[neuron]:
                servers[neuron] = world.event()
                yield servers[neuron]
            yield world.timeout(draw.expovariate(rate))
            if lengths[neuron]:
                events[0], lengths[neuron] = events[0] + 1, lengths[neuron] - 1
                (where,) = draw.choices(range(2 * size + 1), cum_weights=cumulative)
                if where < 2 * size:
                    receive(where % size, 1 if where < size else -1)

    for neuron, (rate, plus, minus) in enumerate(np.transpose(network[2:]).tolist()):
        for process in (serve(neuron, rate), arrive(neuron, 1, plus), arrive(neuron, -1, minus)):
            world.process(process)
    world.run(duration)
    return events[0]


def with_scipy(networks: queues.Network, method: str) -> np.ndarray:
    def solve(w_plus: Any, w_minus: Any, rate: Any, plus: Any, minus: Any) -> np.ndarray:
        def residual(q: np.ndarray) -> np.ndarray:
            return q - np.minimum(1, (plus + w_plus @ q) / (rate + minus + w_minus @ q))

        return scipy.optimize.root(residual, np.full(len(rate), 0.5), method=method, tol=1e-6).x

    return np.array(list(map(solve, *networks)))


def row(job: str, ours: Any, work: float, peer: str, theirs: float) -> dict[str, Any]:
    rate = work / ours.warm
    columns = {"Peer": peer, "Its rate": theirs, "Ratio": rate / theirs}
    return {"A second": job, "r3jax": rate, **columns, "Compile (s)": ours.first - ours.warm}


small = random_networks(10)
simulate = partial(queues.simulate, jax.random.key(0), small, burn_in=1000, duration=9000)
simpy_rate = with_simpy(small, 2e4) / timed(partial(with_simpy, small, 2e4)).warm
rows = [row("Events, 10 neurons", timed(simulate), simulate().events, "SimPy", simpy_rate)]

many = random_networks(100, 1000)
solve = partial(queues.steady_state, jax.device_put(many))
ours, in_float64 = timed(solve), jax.tree.map(np.float64, many)
for method in ("hybr", "df-sane"):
    np.testing.assert_allclose(solve().q, with_scipy(in_float64, method), atol=1e-5)
    theirs = 1000 / timed(partial(with_scipy, in_float64, method)).warm
    rows.append(row("Networks of 100 neurons", ours, 1000, f"SciPy root, {method}", theirs))
show("Queues", rows)
