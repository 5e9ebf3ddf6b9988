"""A ridge readout from a stream of rows, in memory that does not grow with their number."""

import copy
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from r3jax import devices, tuning
from r3jax.batches import in_batches
from r3jax.classifier import solvers
from r3jax.classifier.drawing import Blueprint, on_standardised_rows, scaling_of
from r3jax.classifier.model import Model
from r3jax.classifier.rows import Rows, distinct, joined, keys_of, mean_and_sd, rank, standardised
from r3jax.classifier.terms import all_terms, terms_of
from r3jax.datasets import Scaling

_BATCH_ROWS, _BATCH_VALUES = 4096, 2**27
_ROWS_A_CALL = 512
_SAMPLE_ROWS = 2048
_STRIP_WIDTH, _MOST_STRIPS = 1024, 8


# From a batch's y to [rows, targets]: what the readout should give.
Targets = Callable[[np.ndarray], np.ndarray]


class Solution(NamedTuple):
    model: Model
    alpha: float
    left_out: Rows  # as x, what some rows would get from a fit without them; as y, their targets


class _Lines(NamedTuple):
    values: np.ndarray  # [rows, terms + 1 + targets], shifted by the first rows' means
    keys: np.ndarray
    weights: np.ndarray

    def pick(self, index: Any) -> "_Lines":
        return _Lines(*(each[index] for each in self))


class Ridge:
    """The sums of all rows' products, and a random sample of the rows to choose the penalty on.

    Rows wait until a batch is full, so how they arrive changes not even the rounding. While the
    sample holds every row, there are no sums.
    """

    def __init__(
        self, blueprint: Blueprint, targets_of: Targets, alpha: float | None, inputs: int
    ) -> None:
        self.blueprint, self.targets_of, self.alpha = blueprint, targets_of, alpha
        self.batch_size = batch_size_for(inputs)
        self._scaling: Scaling | None = None
        self._waiting: Rows | None = None
        self._sample: _Lines | None = None
        self._sums: np.ndarray | None = None  # only its upper triangle is kept up
        self._root: np.ndarray | None = None  # R, where RᵀR is yet to be added to the sums

    def add(self, rows: Rows, on_batch: Callable[[int], Any] = int) -> None:
        done = 0
        while done < len(rows.x):
            room = self.batch_size - (0 if self._waiting is None else len(self._waiting.x))
            part = rows.pick(slice(done, done + room))
            done += len(part.x)
            batch = joined(part) if self._waiting is None else joined(self._waiting, part)
            if len(batch.x) == self.batch_size:
                self._take(batch)
            self._waiting = None if len(batch.x) == self.batch_size else batch
            on_batch(len(part.x))

    def solve(self) -> Solution:
        """The readout for all rows so far. More may follow."""
        if self._waiting is None:
            return self._solved()
        provisional = copy.copy(self)
        provisional._sums = copy.copy(self._sums)
        provisional._take(self._waiting)
        return provisional._solved()

    def fit(self, rows: Rows, on_batch: Callable[[int], Any]) -> Solution:
        """Solve for these rows, and keep none of them."""
        self._scaling = self.blueprint.scaling_of_all(rows, self.batch_size)
        self.add(rows, on_batch)
        if self._waiting is not None:
            self._take(self._waiting)
        solution, sample = self._solved(), self._lines()
        if self._sums is None:
            self._root = np.linalg.qr(_weighted(sample.values, sample.weights), mode="r")
        self._waiting, self._sample = None, sample.pick([])
        return solution

    def _start(self, rows: Rows) -> None:
        _check_memory(sum(self.blueprint.widths))  # early, before anything of that size is drawn
        self.network = self.blueprint.draw(rows, self._scaling or self.blueprint.scaling(rows))
        self._terms = terms_of(self.network)
        self._size = sum(each.size for each in self._terms)
        targets = self.targets_of(rows.y)
        mean, sd = mean_and_sd(targets, rows.weights)
        self._targets = Scaling(mean, np.where(sd > 0, sd, 1.0))
        self._shift: np.ndarray | None = None

    def _take(self, rows: Rows) -> None:
        if self._sample is None:
            self._start(rows)
        lines = self._lines_of(rows)
        earlier = lines.pick([]) if self._sample is None else self._sample
        is_full = len(earlier.keys) == _SAMPLE_ROWS and self._sums is not None
        entering = lines.pick(rank(lines.keys) <= rank(earlier.keys[-1])) if is_full else lines
        merged = joined(earlier, entering)
        places, weights = distinct(merged.keys, merged.weights)
        if self._sums is not None or self._root is not None or len(places) > _SAMPLE_ROWS:
            if self._sums is None:
                self._sums = self._first_sums(earlier)
            _add_products(self._sums, lines, self.batch_size)
        kept = slice(_SAMPLE_ROWS)
        self._sample = merged.pick(places[kept])._replace(weights=weights[kept])

    def _first_sums(self, sample: _Lines) -> np.ndarray:
        _check_memory(sample.values.shape[1])
        known = _weighted(sample.values, sample.weights) if self._root is None else self._root
        return known.T @ known if len(known) else np.zeros((known.shape[1],) * 2)

    def _lines_of(self, rows: Rows) -> _Lines:
        rows = standardised(rows, scaling_of(self.network))
        rows = rows._replace(y=self._targets.apply(self.targets_of(rows.y)))
        places, weights = distinct(keys := keys_of(rows), rows.weights)
        of_rows = partial(all_terms, on_standardised_rows(self.network), self._terms)
        # A short last batch is filled up, so that it is not compiled apart.
        least = 64 if self._sums is None else _ROWS_A_CALL
        terms = in_batches(
            of_rows, rows.x[places], batch_size=_ROWS_A_CALL, least=least, threads=tuning.threads()
        )
        if self._shift is None:
            self._shift = np.average(terms, 0, weights).astype(np.float32)
        values = np.empty((len(terms), self._size + 1 + rows.y.shape[1]), np.float32)
        np.subtract(terms, self._shift, out=values[:, : self._size])
        values[:, self._size], values[:, self._size + 1 :] = 1, rows.y[places]
        return _Lines(values, keys[places], weights)

    def _lines(self) -> _Lines:
        assert self._sample is not None
        return self._sample

    def _solved(self) -> Solution:
        sample, size = self._lines(), self._size
        solver: solvers.Solver
        if self._sums is None and len(sample.keys) < size:
            solver = solvers.ByRows(sample.values, sample.weights, size, self._terms[0].linear)
        else:
            sums = self._first_sums(sample) if self._sums is None else self._sums
            solver = solvers.ByTerms(sums, sample.values, sample.weights, size)
        mean, sd = np.asarray(self._targets.offset), np.asarray(self._targets.scale)
        targets = sample.values[:, size + 1 :]
        fit, alpha = solvers.best_fit(solver, self.alpha, targets, sample.weights)
        weights = (sd * fit.weights[:size]).T
        ends = np.cumsum([each.size for each in self._terms])[:-1]
        parts = zip(self._terms, np.split(weights, ends, axis=1), strict=True)
        intercept = mean + sd * fit.weights[size] - weights @ self._shift
        model = Model(self.network, tuple(each.readout(part) for each, part in parts), intercept)
        return Solution(
            model, alpha, Rows(mean + sd * fit.left_out, mean + sd * targets, sample.weights)
        )


def batch_size_for(inputs: int) -> int:
    return min(_BATCH_ROWS, max(_BATCH_VALUES // inputs, 64))


def _check_memory(terms: int) -> None:
    """The sums and their factor are in float64, and one batch's products in float32."""
    devices.check_fits("the ridge system", 20 * terms**2, "narrow the blocks", on_host=True)


def _weighted(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.sqrt(weights)[:, None] * values


def _add_products(sums: np.ndarray, lines: _Lines, batch_size: int) -> None:
    values, weights = lines.values, lines.weights / lines.weights.max()
    if missing := batch_size - len(values):
        values, weights = np.pad(values, [(0, missing), (0, 0)]), np.pad(weights, (0, missing))
    first = 0
    for strip in jax.device_get(_upper_strips(values, weights.astype(np.float32))):
        scaled = strip if lines.weights.max() == 1 else lines.weights.max() * strip.astype(float)
        sums[first : first + len(strip), first:] += scaled
        first += len(strip)


@jax.jit
def _upper_strips(values: jax.Array, weights: jax.Array) -> list[jax.Array]:
    """The rows of valuesᵀ · diag(weights) · values from the diagonal on: about half the work."""
    columns = (jnp.sqrt(weights)[:, None] * values).T
    count = min(max(len(columns) // _STRIP_WIDTH, 1), _MOST_STRIPS)
    edges = np.linspace(0, len(columns), count + 1).astype(int)
    return [jnp.inner(columns[a:b], columns[a:], precision="highest") for a, b in pairwise(edges)]
