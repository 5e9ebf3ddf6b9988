"""What the classifier and the regressor share: weights, the ridge readout, and files."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax.tree_util import Partial
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from r3jax import devices, r3net, storage
from r3jax.classifier import saving
from r3jax.classifier.base import R3NetEstimator
from r3jax.classifier.fitted import Fitted
from r3jax.classifier.model import Model, logits
from r3jax.classifier.ridge import Ridge, Solution, Targets
from r3jax.classifier.rows import Rows
from r3jax.errors import InputError, real_number

_SECONDS_BEFORE_PROGRESS = 2


class Pending:
    """A ridge fit that has taken more rows. It is solved at its first use."""

    def __init__(self, ridge: Ridge, finish: Callable[[Solution], Fitted]) -> None:
        self.ridge, self.finish = ridge, finish

    @cached_property
    def fitted(self) -> Fitted:
        return self.finish(self.ridge.solve())


class R3NetPredictor(R3NetEstimator):
    _kind: ClassVar[str]  # of its files
    alpha: float | None
    progress: bool
    _result: Fitted | Pending
    _ridge: Ridge | None

    @property
    def model_(self) -> Model:
        return self._fitted.model

    @property
    def network_(self) -> r3net.Network:
        return self.model_.network

    @property
    def alpha_(self) -> float | None:
        return self._fitted.alpha

    def as_function(self) -> Callable[[jax.Array], jax.Array]:
        """Rows to scores as a JAX function, in JAX's own precision, for attacks and studies."""
        return Partial(_flat_logits, jax.device_put(self.model_))

    def save(self, path: storage.PathLike) -> None:
        """Write an .npz file with the weights and settings, and nothing of the training rows."""
        description, arrays = saving.take_apart(self.model_)
        content = {
            "settings": saving.describe_arguments(self.get_params(deep=False)),
            "model": description,
            "alpha": self.alpha_,
            "sharpness": self._fitted.sharpness,
            "example_shape": self.example_shape_,
            "feature_names": getattr(self, "feature_names_in_", None),
        }
        storage.write_arrays(path, self._kind, content, arrays | self._target_arrays())

    @classmethod
    def load(cls, path: storage.PathLike) -> Self:
        content, arrays = storage.read_arrays(path, cls._kind)
        loaded = cls().set_params(**saving.read_arguments(content["settings"]))
        model = saving.put_together(content["model"], arrays)
        fitted = Fitted(model, content["alpha"], content["sharpness"])
        loaded._adopt(fitted, tuple(content["example_shape"]), content["feature_names"])
        loaded._set_targets(arrays)
        return loaded

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_result")

    @property
    def _fitted(self) -> Fitted:
        check_is_fitted(self)
        return self._result.fitted if isinstance(self._result, Pending) else self._result

    def _target_arrays(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def _set_targets(self, arrays: dict[str, np.ndarray]) -> None:
        raise NotImplementedError

    @staticmethod
    def _finish(solution: Solution) -> Fitted:
        return Fitted(solution.model, solution.alpha)

    def _adopt(self, fitted: Fitted, shape: tuple[int, ...], names: Any = None) -> None:
        self._result, self._ridge = fitted, None
        self.example_shape_, self.n_features_in_ = shape, math.prod(shape)
        if names:
            self.feature_names_in_ = np.array(names, object)

    def _new_ridge(self, targets_of: Targets) -> Ridge:
        alpha = None if self.alpha is None else real_number("alpha", self.alpha)
        return Ridge(self._blueprint(), targets_of, alpha, self.n_features_in_)

    def _fit_ridge(self, targets_of: Targets, rows: Rows) -> None:
        ridge = self._new_ridge(targets_of)
        with self._progress_bar(len(rows.x)) as bar:
            self._result, self._ridge = self._finish(ridge.fit(rows, bar.update)), ridge

    def _add_to_ridge(self, targets_of: Targets, rows: Rows) -> None:
        ridge = self._ridge if self.__sklearn_is_fitted__() else self._new_ridge(targets_of)
        if ridge is None:
            raise InputError("this model holds no sums to add rows to: call fit on all rows")
        with self._progress_bar(len(rows.x)) as bar:
            ridge.add(rows, bar.update)
        self._result, self._ridge = Pending(ridge, self._finish), ridge

    @contextmanager
    def _progress_bar(self, total: int) -> Iterator[tqdm]:
        hidden = not (self.progress and devices.is_main_host())
        with tqdm(total=total, unit=" rows", delay=_SECONDS_BEFORE_PROGRESS, disable=hidden) as bar:
            yield bar


def weighted_rows(x: np.ndarray, y: np.ndarray, sample_weight: Any, factors: Any = 1.0) -> Rows:
    """The rows whose weight, times their factor, is above 0."""
    given = checked_weights("sample_weight", 1.0 if sample_weight is None else sample_weight)
    if given.shape not in ((), (len(x),)):
        raise InputError(f"sample_weight must hold {len(x)} values, not shape {list(given.shape)}")
    rows = Rows(x, y, np.broadcast_to(given * factors, len(x)))
    if not rows.weights.any():
        raise InputError("every sample weight is zero: give some rows a positive one")
    return rows if rows.weights.all() else rows.pick(rows.weights > 0)


def checked_weights(name: str, weights: Any) -> np.ndarray:
    weights = np.asarray(weights, float)
    for bad in weights[~(np.isfinite(weights) & (weights >= 0))][:1]:
        raise InputError(f"{name} holds {bad:g}: give finite weights that are not negative")
    return weights


def _flat_logits(model: Model, x: jax.Array) -> jax.Array:
    return logits(model, x.reshape(-1, model.network.input_dim))
