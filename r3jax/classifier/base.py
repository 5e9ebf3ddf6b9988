"""What the estimators share: their arguments, scikit-learn's checks of X, and the transformer."""

import math
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from r3jax import r3net
from r3jax.classifier.drawing import Blueprint
from r3jax.classifier.filters import FILTERS
from r3jax.classifier.fitted import Fitted
from r3jax.classifier.model import Model
from r3jax.classifier.ridge import batch_size_for
from r3jax.classifier.rows import Rows
from r3jax.errors import InputError, one_of, real_number, whole_number
from r3jax.r3net.activations import ActivationLike, as_activation
from r3jax.r3net.network import block_shapes

_DENSE_WIDTHS, _IMAGE_WIDTHS = (4096,), (2048,)


class R3NetEstimator(BaseEstimator):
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
    ) -> None:
        self.widths, self.weights, self.activation = widths, weights, activation
        self.bias, self.standardise, self.random_state = bias, standardise, random_state
        self.image_shape, self.filters, self.window = image_shape, filters, window
        self.grid, self.mirror = grid, mirror

    def _validated(self, X: Any, y: Any = "no_validation", reset: bool = False, **how: Any) -> Any:
        """Rows of finite numbers. Images are flattened, and fitting notes their shape."""
        if isinstance(X, jax.Array) or (isinstance(X, list) and np.ndim(X[:1]) > 2):
            X = np.asarray(X, float)
        shape = getattr(X, "shape", ())[1:]
        if len(shape) > 1:
            X = np.reshape(np.asarray(X), (len(X), math.prod(shape)))
        checked = validate_data(self, X, y, reset=reset, **how)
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

    def _blueprint(
        self, dense_widths: Sequence[int] = _DENSE_WIDTHS, for_radius: bool = False
    ) -> Blueprint:
        shape, image = self.example_shape_, None
        window: Any = None if self.window in ("auto", None) else whole_number("window", self.window)
        if len(shape) > 1 and (window or (self.window == "auto" and not for_radius)):
            if len(shape) > 3 or (shape[0] in (1, 3) and shape[2:] > (4,)):
                raise InputError(
                    f"images must be [height, width, channels], not {list(shape)}: move the "
                    "channels last, or set window=None"
                )
            image = shape[0], shape[1], math.prod(shape[2:])
        widths = (_IMAGE_WIDTHS if image else dense_widths) if self.widths is None else self.widths
        activation = as_activation(self.activation)
        shapes = block_shapes(math.prod(shape), widths, r3net.Gaussian(), activation)
        return Blueprint(
            widths=tuple(n for n, _ in shapes),
            weights=self.weights,
            activation=activation,
            bias=real_number("bias", self.bias),
            standardise=bool(self.standardise),
            image=image,
            filters="random" if for_radius else one_of("filters", self.filters, FILTERS),
            window=window,
            grid=whole_number("grid", self.grid),
            mirror=bool(self.mirror),
            seed=int(check_random_state(self.random_state).randint(2**30)),
            keeps_distances=for_radius,
        )


class R3NetFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, R3NetEstimator):
    """The outputs of a random R3Net's last block, as a scikit-learn transformer.

    Args:
        widths: n of each block. By default, one block of 4,096, or of 2,048 for images.
        weights: A name in `r3net.FAMILIES`, or a family. "auto" is orthonormal where n ≥ m, and
            Gaussian elsewhere.
        activation: A name in `r3net.ACTIVATIONS`, an `Activation` or a function.
        bias: The first block acts as if a row had one more feature, of this constant value.
        standardise: Centre the rows, and bring them to a length of about 1. The columns of a table
            are scaled one by one, and pixels all alike.
        image_shape: (height, width) or (height, width, channels), if X holds images as flat rows.
            An X with more than two axes needs none.
        filters: For images, the first block slides filters over them. "learned" ones are k-means
            centres of normalised patches. "random" ones are less accurate, and allow certificates.
        window: The filters' side. "auto" is 5, or 7 for random filters. With None, the first block
            is dense.
        grid: The filters' outputs are pooled in grid × grid cells, so there are n / grid² filters.
        mirror: Pool each image with its mirror image, where left and right do not matter.
        random_state: Seeds the weights.

    Attributes:
        network_: The `r3net.Network`, which `r3net.measure` and studies take.
    """

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        x = self._validated(X, reset=True)
        rows, blueprint = Rows(x, np.zeros(len(x)), np.ones(len(x))), self._blueprint()
        first = batch_size_for(x.shape[1])
        scaling = blueprint.scaling_of_all(rows, first)
        self.network_ = blueprint.draw(rows.pick(slice(first)), scaling)
        self._fitted = Fitted(Model(self.network_, (), np.zeros(0)))
        self._n_features_out = self.network_.output_dim
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._fitted.features(self._validated(X))
