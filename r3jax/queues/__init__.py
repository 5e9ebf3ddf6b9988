"""Gelenbe's network of queues with positive and negative customers: the Random Neural Network."""

from r3jax.queues.equilibrium import SteadyState, steady_state
from r3jax.queues.files import read_network
from r3jax.queues.network import Network
from r3jax.queues.saturation import balance, rescale, saturated_share
from r3jax.queues.simulator import Estimate, Simulation, Trajectory, simulate, trajectory

__all__ = [
    "Estimate",
    "Network",
    "Simulation",
    "SteadyState",
    "Trajectory",
    "balance",
    "read_network",
    "rescale",
    "saturated_share",
    "simulate",
    "steady_state",
    "trajectory",
]
