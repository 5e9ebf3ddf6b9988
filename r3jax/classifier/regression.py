"""The scikit-learn regressor."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from r3jax import r3net
from r3jax.classifier.predictors import R3NetPredictor, weighted_rows
from r3jax.classifier.rows import Rows
from r3jax.errors import InputError
from r3jax.r3net.activations import ActivationLike


class R3NetRegressor(MultiOutputMixin, RegressorMixin, R3NetPredictor):
    """Ridge regression on a random R3Net, for one target or several.

    It has the arguments of `R3NetFeatures`, and `alpha` and `progress` as in `R3NetClassifier`.
    """

    _kind = "regressor"

    def __init__(
        self,
        widths: Sequence[int] | None = None,
        *,
        weights: str | r3net.Family = "auto",
        activation: ActivationLike = "split",
        bias: float = 0.5,
        standardise: bool = True,
        image_shape: Sequence[int] | None = None,
        filters: str = "learned",
        window: int | str | None = "auto",
        grid: int = 4,
        mirror: bool = False,
        random_state: Any = 0,
        alpha: float | None = None,
        progress: bool = True,
    ) -> None:
        # scikit-learn reads an estimator's arguments from its own signature.
        self.widths, self.weights, self.activation = widths, weights, activation
        self.bias, self.standardise, self.random_state = bias, standardise, random_state
        self.image_shape, self.filters, self.window = image_shape, filters, window
        self.grid, self.mirror = grid, mirror
        self.alpha, self.progress = alpha, progress

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self._fit_ridge(np.asarray, self._rows(X, y, sample_weight, reset=True))
        return self

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows. The solve waits for the first use."""
        rows = self._rows(X, y, sample_weight, reset=not self.__sklearn_is_fitted__())
        self._add_to_ridge(np.asarray, rows)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        found = self._fitted.scores(self._validated(X))
        return found.reshape(len(found), *self._target_shape)

    def _rows(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Rows:
        x, targets = self._validated(X, y, reset, multi_output=True, y_numeric=True)
        targets = np.asarray(targets, float)
        if not np.isfinite(targets).all():
            raise InputError("y holds NaN or infinity: fill it in, or drop those rows")
        if not reset and targets[0].size != np.prod(self._target_shape):
            raise InputError(f"y must have as many targets as before, not {targets[0].size}")
        rows = weighted_rows(x, targets.reshape(len(x), -1), sample_weight)
        if reset:
            self._target_shape: tuple[int, ...] = targets.shape[1:]
        return rows

    def _target_arrays(self) -> dict[str, np.ndarray]:
        return {"target_shape": np.array(self._target_shape, int)}

    def _set_targets(self, arrays: dict[str, np.ndarray]) -> None:
        self._target_shape = tuple(arrays["target_shape"].tolist())
