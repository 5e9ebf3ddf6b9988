"""A trained model with all that prediction needs: its scaling, its targets and its history."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from r3jax import datasets, rnl, storage
from r3jax.batches import in_batches
from r3jax.datasets.columns import frame_values
from r3jax.datasets.dataset import check_features
from r3jax.datasets.known_rows import KnownRows
from r3jax.errors import InputError, whole_number
from r3jax.training import checkpoints, data_of_run
from r3jax.training.images import as_float
from r3jax.training.inspection import rnl_inputs
from r3jax.training.state import Arrays, Skeleton, modules_with, take_apart
from r3jax.training.tasks import Task, task_of

BATCH_SIZE = 1024


@dataclass(frozen=True, eq=False)
class Trained:
    """What `train` and `load` return. Its methods take examples in the data's own units."""

    skeleton: Skeleton = field(repr=False)
    arrays: Arrays = field(repr=False)
    optimiser_state: list[Any] = field(repr=False)
    settings: dict[str, Any] = field(repr=False)  # all that identifies the run
    details: dict[str, Any] = field(repr=False)  # the data's shape, classes, columns and scaling
    own_model: dict[str, Any] | None = field(repr=False)  # a user's model's name and options
    known_rows: KnownRows | None = field(repr=False)
    history: list[dict[str, Any]] = field(repr=False)  # the metrics of each finished epoch
    test_metrics: dict[str, float] | None = None  # None until the run has finished
    # The settings that tell a user's code from others take a while, and only a folder needs them.
    describe_own_code: Callable[[], dict[str, Any]] = field(default=dict, repr=False)

    @cached_property
    def model(self) -> Any:
        """The NNX module, with dropout off. It maps scaled examples to logits or scaled targets."""
        with jax.core.eval_context():  # it outlives any `jit` that first asks for it
            return self.skeleton.for_inference(jax.device_put(self.arrays))

    @property
    def finished(self) -> bool:
        """Whether the last epoch is done, or a callback has stopped the run."""
        is_last = len(self.history) == self.settings["recipe"]["epochs"]
        return is_last or self.test_metrics is not None

    @property
    def test_accuracy(self) -> float | None:
        """A fraction. It is None for regression, and until the run has finished."""
        return (self.test_metrics or {}).get("accuracy")

    @cached_property
    def task(self) -> Task:
        return task_of(self.details)

    @cached_property
    def classes(self) -> Any:
        """The label of each logit, or None for regression."""
        return None if self.details["classes"] is None else np.asarray(self.details["classes"])

    @cached_property
    def scaling(self) -> datasets.Scaling:
        return datasets.Scaling(*map(np.asarray, self.details["scaling"]))

    def logits(self, x: ArrayLike, batch_size: int = BATCH_SIZE) -> np.ndarray:
        """The model's outputs: [examples, classes], or scaled targets."""
        x, batch_size = self._shaped(x), whole_number("batch_size", batch_size)
        if not len(x):
            return np.empty((0, self.task.outputs), np.float32)
        compiled = self._compiled_outputs
        return in_batches(lambda rows: compiled(self.encode(rows)), x, batch_size=batch_size)

    def predict(self, x: ArrayLike, batch_size: int = BATCH_SIZE) -> np.ndarray:
        """Each example's label as the training data spelled it, or its targets in their units."""
        return self.task.decode(self.logits(x, batch_size))

    def score(self, x: ArrayLike, labels: ArrayLike, batch_size: int = BATCH_SIZE) -> float:
        """The share of examples labelled rightly or, for regression, R²."""
        return self.task.score(self.logits(x, batch_size), labels)

    def rnl_layers(self, x: ArrayLike) -> list[tuple[rnl.Params, np.ndarray]]:
        """The weights of each RNL, with the inputs that it gets from the examples `x`."""
        return rnl_inputs(self.model, as_float(self.encode(self._shaped(x))))

    def test_set(self, data: Any, **reading: Any) -> tuple[np.ndarray, np.ndarray]:
        """The examples and labels that `evaluate` scores.

        They are the source's test set if it has one, and otherwise all its examples, but never
        the rows that the run trained on. A file is read as the run's own was, unless `reading`
        gives `label`, `header` or `test` as for `datasets.load`.
        """
        return data_of_run.unseen_examples(self, data, **reading)

    def evaluate(self, data: Any, **reading: Any) -> float:
        """The `score` on `test_set(data)`."""
        return self.score(*self.test_set(data, **reading))

    def save(self, folder: storage.PathLike) -> None:
        """Keep this epoch in another folder, for `load`. It replaces the run's epoch there."""
        run = self.identified()
        with storage.claim(folder, "run", run.settings, all_hosts=False) as claimed:
            checkpoints.write_snapshot(claimed, run)

    def identified(self) -> "Trained":
        """The run with all the settings by which a folder knows it."""
        settings = self.settings | storage.as_plain(self.describe_own_code())
        return replace(self, settings=settings, describe_own_code=dict)

    def encode(self, x: np.ndarray) -> Any:
        """Examples as they go to a device: scaled, or as 8-bit pixels, or as a model's tokens."""
        return x.astype(np.int32) if self.details["dtype"] == "int32" else self.scaling.compact(x)

    @cached_property
    def _compiled_outputs(self) -> Callable[[np.ndarray], jax.Array]:
        with jax.core.eval_context():
            return partial(_outputs, *_precomputed(self.skeleton, self.arrays))

    def _shaped(self, x: ArrayLike) -> np.ndarray:
        x = check_features("x", frame_values(x, self.details["columns"]))
        shape = tuple(self.details["shape"])
        # Flat rows and a channel axis of 1 are the same example; another layout is not.
        given, wanted = ([size for size in each if size > 1] for each in (x.shape[1:], shape))
        same = given == wanted or min(len(given), len(wanted)) == 1
        if x.ndim < 2 or math.prod(given) != math.prod(wanted) or not same:
            raise InputError(f"x must have shape {['examples', *shape]}, not {list(x.shape)}")
        return x.reshape(len(x), *shape)


@partial(jax.jit, static_argnums=0)
def _precomputed(skeleton: Skeleton, arrays: Arrays) -> tuple[Skeleton, Arrays]:
    model = skeleton.for_inference(arrays)
    for layer in modules_with("precompute", model):
        layer.precompute()
    return take_apart(model, skeleton.code_version)


@jax.jit
def _outputs(skeleton: Skeleton, arrays: Arrays, x: jax.Array) -> jax.Array:
    outputs = skeleton.join(arrays)(as_float(x))
    if not hasattr(outputs, "astype"):
        raise InputError("the model's output is not one array: call run.model yourself")
    return outputs.astype(np.float32)
