"""A trained model with all that prediction needs: its scaling, its classes and its history."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from flax import nnx
from numpy.typing import ArrayLike

from r3jax import datasets, rnl, storage
from r3jax.batches import in_batches
from r3jax.datasets.dataset import check_features
from r3jax.errors import InputError, whole_number
from r3jax.training.checkpoints import RunFolder
from r3jax.training.images import as_float
from r3jax.training.inspection import rnl_inputs
from r3jax.training.layers import RNL
from r3jax.training.models import Architecture
from r3jax.training.recipes import Recipe
from r3jax.training.state import Arrays, Skeleton, check_fit, take_apart

BATCH_SIZE = 1024

_METRICS = ("epoch", "loss", "training_accuracy", "validation_accuracy", "test_accuracy", "seconds")


@dataclass(frozen=True, eq=False)
class Trained:
    """What `train` and `load` return. Its methods take examples in the data's own units."""

    skeleton: Skeleton = field(repr=False)
    arrays: Arrays = field(repr=False)
    settings: dict[str, Any]
    details: dict[str, Any] = field(repr=False)  # the data's shape, classes, columns and scaling
    history: list[dict[str, Any]] = field(repr=False)  # the metrics of each finished epoch
    test_accuracy: float | None = None  # a fraction; None until the last epoch is done

    @cached_property
    def model(self) -> Any:
        """The NNX module, with dropout off. It maps scaled examples to logits."""
        return _for_inference(self.skeleton, jax.device_put(self.arrays))

    @property
    def finished(self) -> bool:
        return len(self.history) == self.settings["recipe"]["epochs"]

    @cached_property
    def classes(self) -> np.ndarray:
        return np.asarray(self.details["classes"])

    @cached_property
    def scaling(self) -> datasets.Scaling:
        return datasets.Scaling(*map(np.asarray, self.details["scaling"]))

    def logits(self, x: ArrayLike, batch_size: int = BATCH_SIZE) -> np.ndarray:
        """[examples, classes]."""
        x, batch_size = self._shaped(x), whole_number("batch_size", batch_size)
        if not len(x):
            return np.empty((0, len(self.classes)), np.float32)
        compiled = self._compiled_logits
        return in_batches(
            lambda rows: compiled(self.scaling.compact(rows)), x, batch_size=batch_size
        )

    def predict(self, x: ArrayLike, batch_size: int = BATCH_SIZE) -> np.ndarray:
        """The label of each example, as the training data spelled it."""
        return self.classes[self.logits(x, batch_size).argmax(-1)]

    def score(self, x: ArrayLike, labels: ArrayLike, batch_size: int = BATCH_SIZE) -> float:
        """The share of examples labelled rightly."""
        predicted, labels = self.predict(x, batch_size), np.asarray(labels)
        if labels.shape != predicted.shape or not labels.size:
            raise InputError(f"{len(predicted)} examples have labels of shape {labels.shape}")
        labels = labels.astype(str) if self.classes.dtype.kind == "U" else labels
        if not np.isin(labels, self.classes).any():
            raise InputError(
                f"the model knows labels such as {self.classes[0]}, and none of these, such as "
                f"{labels[0]}: label the examples as in training"
            )
        return float(np.mean(predicted == labels))

    def rnl_layers(self, x: ArrayLike) -> list[tuple[rnl.Params, np.ndarray]]:
        """The weights of each RNL, with the inputs that it gets from the examples `x`."""
        return rnl_inputs(self.model, self.scaling.apply(self._shaped(x)))

    def test_set(self, data: datasets.Dataset | storage.PathLike) -> tuple[np.ndarray, np.ndarray]:
        """The examples and labels that `evaluate` scores.

        They are the source's test set if it has one; the examples that training held out if it
        is the training file; and otherwise all its examples.
        """
        data = data if isinstance(data, datasets.Dataset) else datasets.load(data)
        trained_on = self.settings["data"]
        if data.fingerprint == trained_on["fingerprint"]:
            x, y = replace(data, **trained_on["split"]).test
        else:
            x, y = data.official_test or data.examples
        if (columns := self.details["columns"]) and data.columns:
            position = {name: at for at, name in enumerate(data.columns)}
            if missing := [name for name in columns if name not in position]:
                raise InputError(f"{data.name} lacks the column {missing[0]!r}: add it")
            x = x[:, [position[name] for name in columns]]
        return x, data.classes[y]

    def evaluate(self, data: datasets.Dataset | storage.PathLike) -> float:
        """The accuracy on `test_set(data)`."""
        return self.score(*self.test_set(data))

    @cached_property
    def _compiled_logits(self) -> Callable[[np.ndarray], jax.Array]:
        return partial(_logits, *_frozen(self.skeleton, self.arrays))

    def _shaped(self, x: ArrayLike) -> np.ndarray:
        x, shape = check_features("x", x), tuple(self.details["shape"])
        # Flat rows and a channel axis of 1 are the same example; another layout is not.
        given, wanted = ([size for size in each if size > 1] for each in (x.shape[1:], shape))
        same = given == wanted or min(len(given), len(wanted)) == 1
        if x.ndim < 2 or math.prod(given) != math.prod(wanted) or not same:
            raise InputError(f"x must have shape {['examples', *shape]}, not {list(x.shape)}")
        return x.reshape(len(x), *shape)


def load(folder: storage.PathLike, model: nnx.Module | None = None) -> Trained:
    """Load the newest checkpoint of a run.

    For a model of your own, pass one that is built the same way, from any seed.
    """
    run = RunFolder(folder)
    record = storage.read_json(run.record, "run")
    settings, details = record["settings"], record["data"]
    if (saved := run.restore()) is None:
        raise InputError(f"{folder} has no finished epoch: run its training command again")
    if model is None:
        if "own" in settings["model"]:
            raise InputError(
                f"{folder} holds a {settings['model']['own']} of your own: in Python, call "
                "load(folder, model) with one built the same way"
            )
        architecture, recipe = Architecture(**settings["model"]), Recipe(**settings["recipe"])
        model = architecture.build(details["shape"], len(details["classes"]), recipe)
    skeleton, expected = take_apart(model)
    check_fit(saved["model"], expected)
    trained = Trained(skeleton, saved["model"], settings, details, history_rows(saved["history"]))
    if (result := run.path / "result.json").exists():
        return replace(trained, test_accuracy=storage.read_json(result, "result")["test_accuracy"])
    return trained


def history_rows(columns: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    """A checkpoint's metrics, as one row an epoch."""
    names = [name for name in _METRICS if name in columns]
    return [
        dict(zip(names, row, strict=True))
        for row in zip(*(columns[name].tolist() for name in names), strict=True)
    ]


def _for_inference(skeleton: Skeleton, arrays: Arrays) -> Any:
    model = nnx.clone(skeleton.join(arrays))
    model.eval()
    return model


@partial(jax.jit, static_argnums=0)
def _frozen(skeleton: Skeleton, arrays: Arrays) -> tuple[Skeleton, Arrays]:
    model = _for_inference(skeleton, arrays)
    for _, node in nnx.iter_graph(model):
        if type(node) is RNL:
            node.freeze()
    return take_apart(model)


@jax.jit
def _logits(skeleton: Skeleton, arrays: Arrays, x: jax.Array) -> jax.Array:
    return nnx.clone(skeleton.join(arrays))(as_float(x)).astype(np.float32)
