"""An estimator's network for its data: the standardisation, the first block and the later ones."""

import math
from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np

from r3jax import r3net
from r3jax.classifier import filters
from r3jax.classifier.rows import Rows, mean_and_sd, standardised
from r3jax.datasets import Scaling
from r3jax.datasets.extent import are_pixels
from r3jax.r3net.families import as_family
from r3jax.r3net.maps import as_map
from r3jax.r3net.network import draw_weights

_PIXEL_SD = 1 / 3
_ALIKE_WITHIN = 4


@dataclass(frozen=True)
class Blueprint:
    """An estimator's checked arguments."""

    widths: tuple[int, ...]
    weights: str | r3net.Family
    activation: r3net.Activation
    bias: float
    standardise: bool
    image: tuple[int, int, int] | None  # None for a dense first block
    filters: str
    window: int | None
    grid: int
    mirror: bool
    seed: int
    keeps_distances: bool = False  # for a radius: one scale for all columns, and no W stretches

    def scaling(self, rows: Rows) -> Scaling:
        """Rows get a mean square length of 1. Images keep one origin and scale for all pixels."""
        if not self.standardise:
            return Scaling(np.zeros(1), np.ones(1))
        mean, sd = mean_and_sd(rows.x, rows.weights)
        widest = sd.max() or 1.0
        if self.image:
            overall = widest * math.sqrt(np.mean((sd / widest) ** 2) + np.var(mean / widest))
            return Scaling(mean.mean(keepdims=True), np.array([overall / _PIXEL_SD or 1.0]))
        if self.keeps_distances or are_pixels(rows.x):
            return Scaling(mean, np.array([widest * np.linalg.norm(sd / widest) or 1.0]))
        return Scaling(mean, np.where(sd > 0, sd, widest) * math.sqrt(np.count_nonzero(sd) or 1))

    def scaling_of_all(self, rows: Rows, first: int) -> Scaling:
        """That of the first rows, which is all that `partial_fit` has, unless they mislead."""
        early = self.scaling(rows.pick(slice(first)))
        if len(rows.x) <= first or self.image:
            return early
        overall = self.scaling(rows)
        is_alike = np.abs(np.log(early.scale / overall.scale)) < math.log(_ALIKE_WITHIN)
        if np.size(overall.scale) > 1:  # a column that starts constant has no scale yet
            is_alike &= _varies(rows.x[:first]) == _varies(rows.x)
        return early if is_alike.all() else overall

    def draw(self, rows: Rows, scaling: Scaling) -> r3net.Network:
        """A network of NumPy arrays. Only a block for images looks at the rows."""
        rng, (first, *others) = np.random.default_rng(self.seed), self.widths
        if self.image:
            draw = partial(self._matrix, 0)
            request = filters.Request(
                self.image, first, self.window, self.grid, self.mirror, self.bias, draw, rng
            )
            blocks = [filters.FILTERS[self.filters](request, standardised(rows, scaling).x)]
        else:
            # As if the input had one more feature, of the constant value `bias`.
            size = rows.x.shape[1]
            weights = self._weights(0, first, size)
            entries = max(first, size) if self.keeps_distances else first
            offsets = self.bias / math.sqrt(entries) * rng.standard_normal(first)
            blocks = [r3net.Block(weights, offsets)]
        for n in others:
            weights = self._weights(len(blocks), n, blocks[-1].outputs(self.activation))
            blocks.append(r3net.Block(weights))
        in_float32 = jax.tree.map(partial(np.asarray, dtype=np.float32), tuple(blocks))
        return r3net.Network(in_float32, self.activation, *scaling)

    def _weights(self, number: int, n: int, m: int) -> r3net.LinearMap:
        family = self.weights
        if family == "auto":
            family = "orthonormal" if n >= m or self.keeps_distances else "gaussian"
        return as_map(draw_weights(as_family(family), jax.random.key(self.seed + number), n, m))

    def _matrix(self, number: int, n: int, m: int) -> np.ndarray:
        if self.weights == "auto":  # too small to be worth compiling
            return np.random.default_rng([self.seed, number]).standard_normal((n, m)) / math.sqrt(n)
        return np.asarray(self._weights(number, n, m).as_matrix())


def _varies(x: np.ndarray) -> np.ndarray:
    return x.max(0) > x.min(0)


def on_standardised_rows(network: r3net.Network) -> r3net.Network:
    return replace(network, centre=None, scale=None)


def scaling_of(network: r3net.Network) -> Scaling:
    return Scaling(network.centre, network.scale)
