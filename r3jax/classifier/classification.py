"""scikit-learn's conventions around the pure functions."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from r3jax import devices, r3net, storage
from r3jax.batches import in_batches
from r3jax.classifier import certificates, saving
from r3jax.classifier.features import Features, draw_features, transform
from r3jax.classifier.model import Model, basis_of, logits, narrow_size
from r3jax.classifier.ridge import Ridge
from r3jax.datasets import Scaling
from r3jax.errors import InputError, real_number, whole_number

_VALUES_AT_ONCE = 2**21


class _R3Net(BaseEstimator):
    def __init__(
        self,
        widths: Sequence[int] = (1024,),
        *,
        weights: str | r3net.Family = "auto",
        bias: float = 1.0,
        image_shape: Sequence[int] | None = None,
        window: int | str | None = "auto",
        grid: int = 4,
        random_state: Any = 0,
    ) -> None:
        self.widths, self.weights, self.bias = widths, weights, bias
        self.image_shape, self.window, self.grid = image_shape, window, grid
        self.random_state = random_state

    def _validated(self, X: Any, y: Any = "no_validation", *, reset: bool = False) -> Any:
        """Rows of finite numbers. Images are flattened, and fitting notes their shape."""
        if isinstance(X, jax.Array) or (isinstance(X, list) and np.ndim(X[:1]) > 2):
            X = np.asarray(X, float)
        shape = getattr(X, "shape", ())[1:]
        if len(shape) > 1:
            X = np.reshape(np.asarray(X), (len(X), math.prod(shape)))
        checked = validate_data(self, X, y, reset=reset)
        if reset:
            given = shape if len(shape) > 1 else (self.n_features_in_,)
            self.example_shape_ = tuple(
                np.ravel(given if self.image_shape is None else self.image_shape).tolist()
            )
        wanted = self.example_shape_
        squeezed = [[side for side in each if side > 1] for each in (shape, wanted)]
        layouts_differ = min(map(len, squeezed)) > 1 and squeezed[0] != squeezed[1]
        if math.prod(wanted) != self.n_features_in_ or layouts_differ:
            raise InputError(f"examples must have shape {list(wanted)}, not {list(shape)}")
        return checked

    def _draw(self) -> Features:
        shape = self.example_shape_
        window: Any = self.window if len(shape) > 1 else None
        if window == "auto":
            window = 7 if getattr(self, "radius", None) is None else None
        if window is not None:
            shape, window = (*shape, 1)[:3], whole_number("window", window)
            if len(self.example_shape_) > 3 or (shape[0] in (1, 3) and shape[2] > 4):
                raise InputError(
                    f"images must be [height, width, channels], not {list(self.example_shape_)}: "
                    "move the channels last, or set window=None"
                )
        return draw_features(
            int(check_random_state(self.random_state).randint(2**30)),
            shape,
            self.widths,
            weights=self.weights,
            bias=real_number("bias", self.bias),
            window=window,
            grid=whole_number("grid", self.grid),
        )

    def _in_float64(self, function: Callable[..., Any], arrays: Any, X: Any, values: int) -> Any:
        """`function(arrays)(rows)` over batches, where a row takes `values` values."""
        X = self._validated(X)
        with devices.float64():
            on_rows = function(
                jax.device_put(jax.tree.map(partial(np.asarray, dtype=float), arrays))
            )
            size = min(max(_VALUES_AT_ONCE // values, 16), 1024)
            return in_batches(lambda rows: on_rows(rows.astype(float)), X, batch_size=size)


class R3NetFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _R3Net):
    """The 2n outputs of a random R3Net, as a scikit-learn transformer.

    Args:
        widths: n of each block.
        weights: A name in `r3net.FAMILIES`, or a family. "auto" is orthonormal where n ≥ m, and
            Gaussian elsewhere.
        bias: The first block acts as if X had one more feature, of this constant value.
        image_shape: (height, width) or (height, width, channels), if X holds images as flat rows.
            An X with more than two axes needs none.
        window: For images, the first block slides random filters of this side over them. With
            None it is dense. "auto" is 7, or dense for a classifier with a `radius`.
        grid: The filters' outputs are pooled in grid × grid cells, so there are n / grid² filters.
        random_state: Seeds the weights.
    """

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        self._validated(X, reset=True)
        self.features_ = self._draw()
        self._n_features_out = 2 * self.features_.units
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        bound = partial(partial, transform)
        return self._in_float64(bound, self.features_, X, self._n_features_out)


class R3NetClassifier(ClassifierMixin, _R3Net):
    """A linear readout on `R3NetFeatures`, whose arguments it shares.

    Args:
        alpha: The ridge penalty. By default it is chosen on a tenth of the rows.
        radius: In place of ridge regression, train the readout to certify this ℓ₂ radius.
        epochs: The passes of that training.

    Attributes:
        model_: The arrays.
        alpha_: The penalty in use.
    """

    def __init__(
        self,
        widths: Sequence[int] = (1024,),
        *,
        weights: str | r3net.Family = "auto",
        bias: float = 1.0,
        image_shape: Sequence[int] | None = None,
        window: int | str | None = "auto",
        grid: int = 4,
        random_state: Any = 0,
        alpha: float | None = None,
        radius: float | None = None,
        epochs: int = 10,
    ) -> None:
        images: dict[str, Any] = {"image_shape": image_shape, "window": window, "grid": grid}
        super().__init__(widths, weights=weights, bias=bias, random_state=random_state, **images)
        self.alpha, self.radius, self.epochs = alpha, radius, epochs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = self._validated(X, y, reset=True)
        check_classification_targets(labels)
        _check_resolution(rows, real_number("bias", self.bias))
        classes, positions = np.unique(labels, return_inverse=True)
        if self.radius is None:
            solution = self._start(classes).with_rows(rows, positions)
            _ = solution.solution  # so that a failure shows here, and not at `predict`
            self._fitted: Ridge | tuple[Model, float | None] = solution
        else:
            from r3jax.classifier.robust import fit_for_radius  # Optax is slow to import

            goal = real_number("radius", self.radius), whole_number("epochs", self.epochs)
            self._fitted = fit_for_radius(self._draw(), rows, positions, len(classes), *goal), None
        self.classes_ = classes
        return self

    @available_if(lambda self: self.radius is None)
    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Add rows. The first call needs all `classes`. The solve waits for the first use."""
        first = not hasattr(self, "classes_")
        if first and classes is None:
            raise InputError("classes must be passed on the first call to partial_fit")
        if not (first or isinstance(self._fitted, Ridge)):
            raise InputError("a saved file holds no sums to add rows to: call fit on all rows")
        rows, labels = self._validated(X, y, reset=first)
        check_classification_targets(labels)
        known = unique_labels(classes) if first else self.classes_
        for label in np.setdiff1d(
            unique_labels(labels, known if classes is None else classes), known
        )[:1]:
            raise InputError(f"{label} is not among the classes of the first call: list it there")
        ridge: Any = self._start(known) if first else self._fitted
        self._fitted, self.classes_ = ridge.with_rows(rows, np.searchsorted(known, labels)), known
        return self

    @property
    def model_(self) -> Model:
        return self._solution[0]

    @property
    def alpha_(self) -> float | None:
        return self._solution[1]

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The logits; for two classes, the second's lead."""
        scores = self._logits(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        winners = self._logits(X).argmax(1)
        return self.classes_[winners]

    def certified_radius(self, X: ArrayLike) -> np.ndarray:
        """For each row, an ℓ₂ radius in X's units inside which `predict` cannot change."""

        def bound(model: Model) -> Callable[..., Any]:
            shared = certificates.geometry(model.features)
            return partial(certificates.certified_radius, model, shared)

        return self._in_float64(bound, self.model_, X, self.model_.linear.size)

    def as_function(self) -> Callable[[jax.Array], jax.Array]:
        """Rows to logits as a JAX function, in JAX's own precision, for attacks and studies."""
        return Partial(_flat_logits, jax.device_put(self.model_))

    def take_raw_units(self, scaling: Scaling) -> Self:
        """After a fit on `scaling.apply(x)`, take x itself from now on, also once saved."""
        model, alpha = self._solution
        centre, scale = (np.ravel(each).astype(float) for each in scaling)
        features = model.features._replace(centre=centre, scale=scale)
        self._fitted = model._replace(features=features), alpha
        return self

    def save(self, path: storage.PathLike) -> None:
        """Write an .npz file with the weights and settings, and nothing of the training rows."""
        blocks, arrays = saving.take_apart(self.model_)
        seed = self.random_state if isinstance(self.random_state, int | np.integer) else None
        content = {
            "settings": self.get_params() | {"weights": str(self.weights), "random_state": seed},
            "blocks": blocks,
            "scaling": self.model_.features[2:],
            "alpha": self.alpha_,
            "example_shape": self.example_shape_,
            "feature_names": getattr(self, "feature_names_in_", None),
        }
        classes = self.classes_.astype(str) if self.classes_.dtype == object else self.classes_
        storage.write_arrays(path, "classifier", content, arrays | {"classes": classes})

    @classmethod
    def load(cls, path: storage.PathLike) -> Self:
        content, arrays = storage.read_arrays(path, "classifier")
        loaded = cls().set_params(
            **{
                name: tuple(v) if isinstance(v, list) else v
                for name, v in content["settings"].items()
            }
        )
        loaded._fitted = saving.put_together(content["blocks"], arrays), content["alpha"]
        loaded.classes_, loaded.example_shape_ = arrays["classes"], tuple(content["example_shape"])
        loaded.n_features_in_ = math.prod(loaded.example_shape_)
        if content["feature_names"]:
            loaded.feature_names_in_ = np.array(content["feature_names"], object)
        return loaded.take_raw_units(Scaling(*content["scaling"]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    @property
    def _solution(self) -> tuple[Model, float | None]:
        check_is_fitted(self)
        return self._fitted.solution if isinstance(self._fitted, Ridge) else self._fitted

    def _start(self, classes: np.ndarray) -> Ridge:
        alpha = None if self.alpha is None else real_number("alpha", self.alpha)
        features = self._draw()
        size = narrow_size(features) + len(classes)
        devices.check_fits("the ridge system", 40 * size**2, "narrow the last block")
        return Ridge(features, basis_of(features), len(classes), alpha)

    def _logits(self, X: ArrayLike) -> np.ndarray:
        model = self.model_
        return self._in_float64(partial(partial, logits), model, X, model.features.units)


def _check_resolution(rows: np.ndarray, bias: float) -> None:
    """Refuse rows whose differences would be lost in float32, in which the readout is fitted."""
    low, high = rows.min(0).astype(float), rows.max(0).astype(float)
    spread, size = (high - low).max(), max(-low.min(), high.max(), bias)
    if 0 < spread < 1e-4 * size or size > 1e15:
        raise InputError(
            f"X varies by {spread:.1g}, beside values or a bias of {size:.1g}, which float32 "
            "cannot fit: centre and scale it, as StandardScaler does"
        )


def _flat_logits(model: Model, x: jax.Array) -> jax.Array:
    return logits(model, x.reshape(-1, model.features.blocks[0].shape[1]))
