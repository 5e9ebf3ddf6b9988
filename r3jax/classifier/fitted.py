"""A fitted model in use. Its weights are converted, and their norms computed, only once."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from r3jax import devices, r3net, tuning
from r3jax.batches import in_batches
from r3jax.classifier import certificates
from r3jax.classifier.drawing import on_standardised_rows
from r3jax.classifier.model import Model, logits

_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    alpha: float | None = None
    sharpness: float | None = None  # of a classifier's probabilities

    def scores(self, x: np.ndarray) -> np.ndarray:
        return self._over_rows(partial(logits, self._for_scores), x, self._outputs)

    def features(self, x: np.ndarray) -> np.ndarray:
        return self._over_rows(partial(r3net.apply, self._for_scores.network), x, self._outputs)

    def radii(self, x: np.ndarray) -> np.ndarray:
        of_rows = partial(certificates.certified_radius, self._arrays, self._geometry)
        return self._over_rows(of_rows, x, len(self.model.intercept) * self._outputs // 2)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _dtype(self) -> type:
        """Certificates need float64. A model that can have none takes the quicker float32."""
        pooling = self.model.network.blocks[0].pooling
        return np.float32 if pooling and pooling.takes_root else np.float64

    def _precision(self) -> AbstractContextManager[Any]:
        return devices.float64() if self._dtype is np.float64 else nullcontext()

    @cached_property
    def _arrays(self) -> Model:
        with self._precision(), jax.core.eval_context():
            return jax.device_put(jax.tree.map(partial(np.asarray, dtype=self._dtype), self.model))

    @cached_property
    def _for_scores(self) -> Model:
        return self._arrays._replace(network=on_standardised_rows(self._arrays.network))

    @cached_property
    def _geometry(self) -> certificates.Geometry:
        with self._precision():
            return certificates.geometry(self._arrays)

    @cached_property
    def _outputs(self) -> int:
        network = self.model.network
        return sum(block.outputs(network.activation) for block in network.blocks)

    def _over_rows(self, function: Callable[..., Any], x: np.ndarray, values: int) -> np.ndarray:
        """`function` of the standardised rows, each of which takes about `values` values."""
        network = self.model.network

        def on_batch(rows: np.ndarray) -> Any:
            shifted = np.subtract(rows, network.centre, dtype=float)
            with self._precision():  # which holds for one thread only
                return function(np.divide(shifted, network.scale, out=shifted).astype(self._dtype))

        size = min(max(_VALUES_AT_ONCE // max(values, x.shape[1]), 4), 512)
        return in_batches(on_batch, x, batch_size=size, threads=tuning.threads())
