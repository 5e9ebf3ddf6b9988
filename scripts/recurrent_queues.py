"""Train a recurrent network of six queues to compute XOR, through its steady state.

python scripts/recurrent_queues.py
"""

import jax
import jax.numpy as jnp
import optax

from r3jax import queues

NEURONS = 6
BITS = jnp.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
TARGETS = jnp.array([0.2, 0.4, 0.4, 0.2])  # how busy the last neuron should be


def network(log_weights: jax.Array) -> queues.Network:
    """One network for each pair of bits, which arrive at neurons 0 and 1. Neuron 2 is a bias."""
    w_plus, w_minus = jnp.exp(log_weights)
    arrivals = jnp.zeros((len(BITS), NEURONS)).at[:, :2].set(BITS).at[:, 2].set(1)
    return queues.Network(w_plus, w_minus, (w_plus + w_minus).sum(0) + 0.1, arrivals)


def loss(log_weights: jax.Array) -> jax.Array:
    return jnp.square(queues.steady_state(network(log_weights)).q[:, -1] - TARGETS).sum()


@jax.jit
def step(log_weights: jax.Array, state: optax.OptState) -> tuple[jax.Array, optax.OptState]:
    updates, state = optimiser.update(jax.grad(loss)(log_weights), state)
    return log_weights + updates, state


optimiser = optax.adam(0.05, eps=1e-12)
log_weights = jax.random.normal(jax.random.key(0), (2, NEURONS, NEURONS)) - 2
state = optimiser.init(log_weights)
for _ in range(2000):
    log_weights, state = step(log_weights, state)
for bits, q in zip(BITS.tolist(), queues.steady_state(network(log_weights)).q[:, -1], strict=True):
    print(f"{bits}: the last neuron is busy {q:.3f} of the time")
