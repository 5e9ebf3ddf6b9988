"""How long a network of empty queues takes to reach its steady state."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from r3jax.errors import InputError
from r3jax.queues.equilibrium import steady_state
from r3jax.queues.network import Network

_RELAXATIONS = 10  # settled means that e⁻¹⁰ of the distance from the empty start is left
_NEAREST_TO_CRITICAL = 0.03
_STEPS_A_DOUBLING = 16


class Settling(NamedTuple):
    slowest_queue: float  # of one queue whose arrivals are already steady
    whole_network: float  # with the time that changes take to travel along chains and loops


def settling_times(network: Network) -> Settling:
    """For a network in float64. Each queue lags behind those that feed it by its relaxation time.

    That time is 1 / (μ (1 − √load)²), as for an M/M/1 queue with the service rate μ.
    """
    state = steady_state(network)
    if not state.converged:
        raise InputError(
            "the network has no single steady state to settle in: give burn_in and duration"
        )
    q, load = np.asarray(state.q, float), np.asarray(state.load, float)
    arriving = network.arrivals_plus + network.w_plus @ q
    leaving = network.rate + network.arrivals_minus + network.w_minus @ q
    if not (live := (q > 0) & (leaving > 0)).any():
        return Settling(0.0, 0.0)
    # The shares of a queue's arrivals and removals that each other queue decides.
    excited = (network.w_plus * q)[live][:, live] / arriving[live, None]
    inhibited = (network.w_minus * q)[live][:, live] / leaving[live, None]
    influence = excited + inhibited * (1 - excited.sum(1, keepdims=True))
    margin = np.maximum(np.abs(1 - np.sqrt(load[live])), _NEAREST_TO_CRITICAL)
    relaxation = 1 / (leaving[live] * margin**2)
    slowest = _RELAXATIONS * float(relaxation.max())
    return Settling(slowest, max(slowest, _time_to_forget(influence, relaxation)))


def _time_to_forget(influence: np.ndarray, relaxation: np.ndarray) -> float:
    """Follow relaxation · d′ = influence @ d − d from d = 1, in growing implicit steps."""
    distance, time, step = np.ones(len(influence)), 0.0, float(relaxation.max()) / 4
    decay = (np.eye(len(influence)) - influence) / relaxation[:, None]
    while np.isfinite(time):
        factors = scipy.linalg.lu_factor(np.eye(len(decay)) + step * decay, check_finite=False)
        for _ in range(_STEPS_A_DOUBLING):
            distance = scipy.linalg.lu_solve(factors, distance, check_finite=False)
            time += step
            if distance.max() < np.exp(-_RELAXATIONS):
                return time
        step = time / _STEPS_A_DOUBLING
    return time
