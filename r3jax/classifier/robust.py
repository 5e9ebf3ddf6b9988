"""Training an R3Net, through `train`, to certify a chosen radius."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from r3jax import datasets, r3net, storage
from r3jax.classifier.drawing import Blueprint, on_standardised_rows
from r3jax.classifier.model import Model
from r3jax.classifier.rows import Rows, distinct, keys_of, standardised
from r3jax.training import R3NetBlock, train

# These were chosen on held-out training images of MNIST. Lengths are in units in which the rows
# lie `_LENGTH` from their mean.
_LENGTH = 8.0
_BATCH_SIZE = 256
_RATE, _RATE_UP_TO = 1e-2, 784  # it falls with the root of a larger size
_SOFTNESS, _SOFTNESS_A_RADIUS = 0.04, 0.05  # the temperature of the loss
_GIVING_UP = 0.3
_INNER_WEIGHT, _INNER_RADIUS = 0.1, 0.3

_LEAST_EPOCH_STEPS, _MOST_REPEATED_VALUES = 50, 2**26
_RIVALS = 32  # with more classes, only so many of each example's rivals count
_PILOT_ROWS = 1024


class _Chain(nnx.Module):
    """The blocks and the readout. An example is its standardised row, followed by its weight."""

    def __init__(
        self, network: r3net.Network, pilot: np.ndarray, classes: int, trainable: bool, seed: int
    ) -> None:
        rngs = nnx.Rngs(seed)
        self.layers = nnx.Sequential(
            *(
                R3NetBlock(
                    *block.weights.shape[::-1],
                    weights=block,
                    trainable=trainable and block.pooling is None,
                    orthonormal=True,
                    offsets=True,
                    activation=network.activation,
                    rngs=rngs,
                )
                for block in network.blocks
            )
        )
        # Centred features keep the intercept from having to cancel their large means.
        self.mean = nnx.data(jnp.asarray(np.asarray(r3net.apply(network, pilot)).mean(0)))
        start = np.random.default_rng(seed).standard_normal((classes, network.output_dim))
        self.readout = nnx.Param(jnp.asarray(0.1 * start / math.sqrt(start.shape[1]), jnp.float32))
        self.intercept = nnx.Param(jnp.zeros(classes, jnp.float32))

    def __call__(self, examples: jax.Array) -> jax.Array:
        features = self.layers(examples[:, :-1]) - self.mean[None]
        return jnp.inner(features, self.readout[...]) + self.intercept[...][None]


@dataclass(frozen=True)
class _Loss:
    """A cross-entropy on the certified distance to each rival class, less the radius."""

    activation: r3net.Activation
    radius: float
    stretch: float

    def __call__(self, chain: _Chain, examples: jax.Array, y: jax.Array) -> jax.Array:
        distances = self._distances(chain(examples), chain.readout[...], y)
        softness = _SOFTNESS + _SOFTNESS_A_RADIUS * self.radius

        def cross_entropy(radius: float) -> jax.Array:
            shortfalls = jnp.pad((radius - distances) / softness, [(0, 0), (0, 1)])
            return jax.nn.logsumexp(shortfalls, axis=-1)

        # The first term is bounded, so it stops pulling on examples that are out of reach. The
        # second keeps those rightly classified, where the first alone gives up whole classes.
        at_radius = -jnp.expm1(-_GIVING_UP * cross_entropy(self.radius))
        nearer = _INNER_WEIGHT * cross_entropy(_INNER_RADIUS * self.radius)
        return examples[:, -1] * (at_radius + nearer)

    def _distances(self, scores: jax.Array, readout: jax.Array, y: jax.Array) -> jax.Array:
        """[examples, rivals]. The example's own class is infinitely far."""
        classes, slope = len(readout), self.activation.steepest_slope
        if classes <= _RIVALS:
            rivals = jnp.broadcast_to(jnp.arange(classes), scores.shape)
            slopes = slope(readout[:, None] - readout[None])[y]
        else:
            rivals = jax.lax.top_k(scores, _RIVALS)[1]
            slopes = slope(readout[y][:, None] - readout[rivals])
        leads = jnp.take_along_axis(scores, y[:, None], 1) - jnp.take_along_axis(scores, rivals, 1)
        return jnp.where(rivals == y[:, None], jnp.inf, leads / (self.stretch * slopes + 1e-12))


def fit_for_radius(
    blueprint: Blueprint,
    rows: Rows,
    classes: int,
    radius: float,
    *,
    epochs: int,
    train_weights: bool,
    out: storage.PathLike | None,
    progress: bool,
) -> Model:
    scaling = blueprint.scaling(rows)
    network = blueprint.draw(rows, scaling)
    # One learning rate then serves all data. Rows of mean square length 1 have this `unit`.
    zoom = _LENGTH if blueprint.standardise and not blueprint.image else 1.0
    unit = float(np.max(scaling.scale)) / zoom
    rows = standardised(rows, scaling._replace(scale=unit))
    places, weights = distinct(keys_of(rows), rows.weights)
    examples = np.empty((len(places), rows.x.shape[1] + 1), np.float32)
    examples[:, :-1], examples[:, -1] = rows.x[places], weights / weights.mean()

    start = on_standardised_rows(_with_offsets_times(network, zoom))
    chain = _Chain(start, examples[:_PILOT_ROWS, :-1], classes, train_weights, blueprint.seed)
    layers: Any = chain.layers.layers
    frozen = [layer.block for layer in layers if not layer.trainable]
    slopes = start.activation.contraction_range()[1] ** ((len(layers) - 1) / 2)
    stretch = slopes * math.prod(float(block.norm_bound()) for block in frozen)
    largest = max(network.output_dim, *(layer.in_features for layer in layers), _RATE_UP_TO)
    split = datasets.Split(examples, rows.y[places].astype(np.int32))
    wanted = math.ceil(_LEAST_EPOCH_STEPS * _BATCH_SIZE / len(examples))
    if (repeats := min(wanted, _MOST_REPEATED_VALUES // examples.size)) > 1:
        split = datasets.Split(*(np.repeat(each, repeats, axis=0) for each in split))
    no_test_set = datasets.Split(split.x[:0], split.y[:0])
    run = train(
        chain,
        datasets.Dataset("rows", split, no_test_set, np.arange(classes), None, datasets.Scaling()),
        loss=_Loss(start.activation, radius / unit, round(stretch, 4)),
        epochs=epochs,
        batch_size=_BATCH_SIZE,
        learning_rate=_RATE * math.sqrt(_RATE_UP_TO / largest),
        weight_decay=0.0,
        seed=blueprint.seed,
        out=out,
        progress=progress,
    )
    return _in_own_units(run.model, replace(network, scale=np.ones(1)), unit)


def _with_offsets_times(network: r3net.Network, factor: float) -> r3net.Network:
    def scaled(block: r3net.Block) -> r3net.Block:
        return block if block.offsets is None else replace(block, offsets=factor * block.offsets)

    return replace(network, blocks=tuple(map(scaled, network.blocks)))


def _in_own_units(chain: Any, network: r3net.Network, unit: float) -> Model:
    """The blocks commute with scaling, so their distances can be those of the data itself."""
    blocks = jax.tree.map(np.asarray, tuple(layer.block for layer in chain.layers.layers))
    readout = np.asarray(chain.readout[...], float)
    intercept = np.asarray(chain.intercept[...], float) - readout @ np.asarray(chain.mean, float)
    network = _with_offsets_times(replace(network, blocks=blocks), np.float64(unit))
    return Model(network, (readout / unit,), intercept)
