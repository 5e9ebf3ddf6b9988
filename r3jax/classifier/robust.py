"""A readout trained to certify a chosen radius."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from r3jax.classifier.certificates import steepest_slope, stretch
from r3jax.classifier.features import Features, last_block
from r3jax.classifier.model import Model, read_out

_BATCH_SIZE = 256
_LEAST_STEPS = 1000
# These three were chosen on 10,000 held-out MNIST training images.
_BEND_SHARE = 0.75  # few units flip within the radius, so |z| costs less than its worst case
_GIVING_UP = 0.4
_RATE = 8.0


def fit_for_radius(
    features: Features, x: np.ndarray, y: np.ndarray, classes: int, radius: float, epochs: int
) -> Model:
    """Cross-entropy with each rival's logit raised by `radius` times its Lipschitz bound."""
    size = min(_BATCH_SIZE, len(x))
    steps = max(math.ceil(epochs * len(x) / size), _LEAST_STEPS)
    rng = np.random.default_rng(0)
    passes = [rng.permutation(len(x)) for _ in range(math.ceil(steps * size / len(x)))]
    order = np.concatenate(passes)[: steps * size].reshape(steps, size)
    model = _fit(features, x.astype(np.float32), y, order, radius, classes)
    return jax.tree.map(np.asarray, model)


@partial(jax.jit, static_argnums=5)
def _fit(features: Features, x: Any, y: Any, order: Any, radius: Any, classes: int) -> Model:
    # Centred and scaled features let one learning rate serve all data.
    pilot = jnp.stack(last_block(features, x[order[:8].ravel()])[1:])
    centre = pilot.mean(1, keepdims=True)
    spread = jnp.sqrt(jnp.square(pilot - centre).sum((0, 2)).mean())
    spread = jnp.where(spread > 0, spread, 1)
    reach = radius * stretch(features) / spread

    def loss(readout: Any, rows: jax.Array) -> jax.Array:
        linear, absolute, _ = readout
        halves = (jnp.stack(last_block(features, x[rows])[1:]) - centre) / spread
        bends = absolute[:, None] - absolute[None]
        slopes = steepest_slope(linear[:, None] - linear[None], _BEND_SHARE * bends)
        raised = read_out(Model(features, *readout), *halves) + reach * slopes[y[rows]]
        losses = optax.softmax_cross_entropy_with_integer_labels(raised, y[rows])
        # A bounded loss, which stops pulling on examples that are out of reach.
        return -jnp.expm1(-_GIVING_UP * losses).mean()

    rate = _RATE / math.sqrt(features.units)
    optimiser = optax.adam(optax.cosine_decay_schedule(rate, len(order)))

    def step(state: Any, rows: jax.Array) -> tuple[Any, None]:
        readout, moments = state
        updates, moments = optimiser.update(jax.grad(loss)(readout, rows), moments)
        return (optax.apply_updates(readout, updates), moments), None

    zeros = jnp.zeros((classes, features.units), x.dtype)
    start = (zeros, zeros, zeros[:, 0])
    linear, absolute, intercept = jax.lax.scan(step, (start, optimiser.init(start)), order)[0][0]
    model = Model(features, linear / spread, absolute / spread, intercept)
    return model._replace(intercept=read_out(model, *-centre)[0])
