"""The scikit-learn classifier."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from r3jax import r3net, storage
from r3jax.classifier import calibration
from r3jax.classifier.fitted import Fitted
from r3jax.classifier.predictors import R3NetPredictor, checked_weights, weighted_rows
from r3jax.classifier.ridge import Solution
from r3jax.classifier.rows import Rows
from r3jax.datasets import Scaling
from r3jax.errors import InputError, real_number, whole_number
from r3jax.r3net.activations import ActivationLike

_TRAINED_WIDTHS, _FROZEN_WIDTHS = (256, 256), (1024,)
_CALIBRATION_ROWS = 10_000


class R3NetClassifier(ClassifierMixin, R3NetPredictor):
    """An R3Net with a linear readout. It also has the arguments of `R3NetFeatures`.

    Without a `radius`, the blocks stay as they are drawn, and the readout is ridge regression on
    all of them. With one, blocks and readout are trained by gradient descent.

    Args:
        alpha: The ridge penalty. By default it is chosen by leaving rows out, one at a time.
        class_weight: "balanced", or a weight for each class by its label.
        radius: Train to certify this ℓ₂ radius, in X's own units. The widths then default to
            (256, 256), and the first block is dense unless a `window` is given.
        train_weights: With False, that training keeps the random blocks.
        epochs: The passes of that training. Few rows are repeated, so that a pass has 50 steps.
        out: A folder for its checkpoints. The same fit resumes there.
        progress: Show a progress bar for training, and for a ridge fit that takes long.

    Attributes:
        model_: The arrays.
        network_: Its `r3net.Network`, which `r3net.measure` and studies take.
        alpha_: The penalty in use.
    """

    _kind = "classifier"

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
        class_weight: Any = None,
        radius: float | None = None,
        train_weights: bool = True,
        epochs: int = 20,
        out: storage.PathLike | None = None,
        progress: bool = True,
    ) -> None:
        # scikit-learn reads an estimator's arguments from its own signature.
        self.widths, self.weights, self.activation = widths, weights, activation
        self.bias, self.standardise, self.random_state = bias, standardise, random_state
        self.image_shape, self.filters, self.window = image_shape, filters, window
        self.grid, self.mirror = grid, mirror
        self.alpha, self.class_weight, self.progress = alpha, class_weight, progress
        self.radius, self.train_weights, self.epochs, self.out = radius, train_weights, epochs, out

    @classmethod
    def from_flax(cls, model: Any, image_shape: Sequence[int] | None = None) -> Self:
        """A classifier with the weights of a Flax model of `R3NetBlock`s and one `nnx.Linear`.

        Args:
            model: The module, or its run from `train`, which adds the data's units and labels.
            image_shape: The shape of one example, for a module that flattens it.
        """
        from r3jax.classifier import flax_models  # Flax is slow to import

        found, classes, shape = flax_models.read(model, image_shape and tuple(image_shape))  # type: ignore[arg-type]
        widths = tuple(block.weights.shape[0] for block in found.network.blocks)
        classifier = cls(widths, activation=found.network.activation, window=None)
        classifier._adopt(Fitted(found), shape, getattr(model, "details", {}).get("columns"))
        classifier.classes_ = classes
        return classifier

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, labels = self._validated(X, y, reset=True)
        check_classification_targets(labels)
        classes, positions = np.unique(labels, return_inverse=True)
        rows = self._rows(x, positions, classes, sample_weight)
        if self.radius is None or len(classes) == 1:
            self._fit_ridge(partial(_signs, len(classes)), rows)
        else:
            self._result, self._ridge = self._trained(rows, len(classes)), None
        self.classes_ = classes
        return self

    @available_if(lambda self: self.radius is None)
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows. The first call needs all `classes`. The solve waits for the first use."""
        is_first = not self.__sklearn_is_fitted__()
        if is_first and classes is None:
            raise InputError("classes must be passed on the first call to partial_fit")
        if isinstance(self.class_weight, str):
            raise InputError("partial_fit cannot balance classes: give class_weight as a dict")
        x, labels = self._validated(X, y, reset=is_first)
        check_classification_targets(labels)
        known = unique_labels(classes) if is_first else self.classes_
        given = unique_labels(labels, known if classes is None else classes)
        for label in np.setdiff1d(given, known)[:1]:
            raise InputError(f"{label} is not among the classes of the first call: list it there")
        rows = self._rows(x, np.searchsorted(known, labels), known, sample_weight)
        self._add_to_ridge(partial(_signs, len(known)), rows)
        self.classes_ = known
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The logits; for two classes, the second's lead."""
        scores = self._fitted.scores(self._validated(X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        winners = self._fitted.scores(self._validated(X)).argmax(1)
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Calibrated probabilities, of which the largest is always that of `predict`."""
        if (sharpness := self._fitted.sharpness) is None:
            raise InputError("this model was never calibrated: fit it, or use decision_function")
        return calibration.probabilities(self._fitted.scores(self._validated(X)), sharpness)

    def certified_radius(self, X: ArrayLike) -> np.ndarray:
        """For each row, an ℓ₂ radius in X's units inside which `predict` cannot change."""
        return self._fitted.radii(self._validated(X))

    def take_raw_units(self, scaling: Scaling) -> Self:
        """After a fit on `scaling.apply(x)`, take x itself from now on, also once saved."""
        offset, scale = (np.ravel(each).astype(float) for each in scaling)
        centre = offset + scale * self.network_.centre
        network = replace(self.network_, centre=centre, scale=scale * self.network_.scale)
        model = self.model_._replace(network=network)
        self._result, self._ridge = replace(self._fitted, model=model), None
        return self

    def _rows(self, x: np.ndarray, y: np.ndarray, classes: np.ndarray, sample_weight: Any) -> Rows:
        rows = weighted_rows(x, y, sample_weight)
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = np.bincount(rows.y, rows.weights, len(classes))
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
        elif self.class_weight is None or isinstance(self.class_weight, dict):
            factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
        else:
            raise InputError(f'class_weight must be "balanced" or a dict, not {self.class_weight}')
        return weighted_rows(*rows, checked_weights("class_weight", factors)[rows.y])

    def _trained(self, rows: Rows, classes: int) -> Fitted:
        from r3jax.classifier.robust import fit_for_radius  # Flax is slow to import

        widths = _TRAINED_WIDTHS if self.train_weights else _FROZEN_WIDTHS
        model = fit_for_radius(
            self._blueprint(widths, for_radius=True),
            rows,
            classes,
            real_number("radius", self.radius),
            epochs=whole_number("epochs", self.epochs),
            train_weights=bool(self.train_weights),
            out=self.out,
            progress=self.progress,
        )
        fitted = Fitted(model)
        x, y, weights = rows.pick(slice(None, None, -(-len(rows.x) // _CALIBRATION_ROWS)))
        return replace(fitted, sharpness=calibration.fit_sharpness(fitted.scores(x), y, weights))

    @staticmethod
    def _finish(solution: Solution) -> Fitted:
        scores, targets, weights = solution.left_out
        sharpness = calibration.fit_sharpness(scores, targets.argmax(1), weights)
        return Fitted(solution.model, solution.alpha, sharpness)

    def _target_arrays(self) -> dict[str, np.ndarray]:
        is_text = self.classes_.dtype == object
        return {"classes": self.classes_.astype(str) if is_text else self.classes_}

    def _set_targets(self, arrays: dict[str, np.ndarray]) -> None:
        self.classes_ = arrays["classes"]


def _signs(classes: int, y: np.ndarray) -> np.ndarray:
    return np.where(y[:, None] == np.arange(classes)[None], 1.0, -1.0)
