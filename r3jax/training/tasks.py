"""What a model's outputs mean: a score for each class, or real-valued targets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Shaped

from r3jax import datasets
from r3jax.datasets import labels
from r3jax.errors import InputError

# A loss or a metric: from a model, a batch and its targets to one value for each example.
Measure = Callable[[Any, Shaped[Array, "batch ..."], Shaped[Array, "batch ..."]], Any]


class OfOutputs(ABC):
    """A measure that needs only the model's outputs, so that several share one forward pass."""

    @abstractmethod
    def of_outputs(self, outputs: jax.Array, y: jax.Array) -> Float[Array, " batch"]: ...

    def __call__(self, model: Any, x: jax.Array, y: jax.Array) -> Float[Array, " batch"]:
        return self.of_outputs(model(x), y)


class Task(Protocol):
    @property
    def outputs(self) -> int:
        """How many values the model gives for one example."""

    @property
    def metrics(self) -> dict[str, Measure]:
        """The metrics that every run has."""

    def loss(self, label_smoothing: float) -> Measure:
        """The loss of the recipes."""

    def encode(self, y: np.ndarray) -> np.ndarray:
        """From a `Split`'s y to what the loss gets."""

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """From the model's outputs to predictions, as the data would give them."""

    def in_own_units(self, metric: Measure) -> Measure:
        """Let a user's metric see outputs and targets as the data gives them."""

    def report(self, means: dict[str, float]) -> dict[str, float]:
        """From the mean of each metric to the figures that a run shows."""

    def score(self, outputs: np.ndarray, y: Any) -> float:
        """scikit-learn's score: accuracy, or R²."""


def describe_task(data: datasets.Dataset) -> dict[str, Any]:
    """What a run stores about its targets."""
    if data.task == "classification":
        if len(data.classes) < 2:
            raise InputError(f"{data.name} has one class: give examples of at least two")
        return {"classes": data.classes, "target_scaling": None}
    spread = data.train.y.std(0)
    scaling = (data.train.y.mean(0), np.where(spread > 0, spread, 1.0))
    return {"classes": None, "target_scaling": scaling}


def task_of(details: Mapping[str, Any]) -> Task:
    if details["classes"] is None:
        return Regression(*map(np.asarray, details["target_scaling"]))
    return Classification(np.asarray(details["classes"]))


@dataclass(frozen=True, eq=False)
class Classification:
    classes: np.ndarray

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def metrics(self) -> dict[str, Measure]:
        return {"accuracy": _IsRight()}

    def loss(self, label_smoothing: float) -> Measure:
        return _CrossEntropy(label_smoothing)

    def encode(self, y: np.ndarray) -> np.ndarray:
        return y

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return self.classes[outputs.argmax(-1)]

    def in_own_units(self, metric: Measure) -> Measure:
        return metric

    def report(self, means: dict[str, float]) -> dict[str, float]:
        return means

    def score(self, outputs: np.ndarray, y: Any) -> float:
        if np.shape(y) != outputs.shape[:1] or not len(outputs):
            raise InputError(f"{len(outputs)} examples have labels of shape {np.shape(y)}")
        return float(np.mean(outputs.argmax(-1) == labels.positions_among(self.classes, y)))


@dataclass(frozen=True, eq=False)
class Regression:
    """The model learns (y − mean) / spread, so that one learning rate suits all units."""

    mean: np.ndarray  # a scalar, or [targets]
    spread: np.ndarray

    @property
    def outputs(self) -> int:
        return self.mean.size

    @property
    def metrics(self) -> dict[str, Measure]:
        # Relative to the widest target, whose square might not fit in float32.
        shares = tuple((self.spread / self.spread.max()).ravel().tolist())
        return {"rmse": _Error(2, shares), "mae": _Error(1, shares)}

    def loss(self, label_smoothing: float) -> Measure:
        return _Error(2, (1.0,) * self.outputs)

    def encode(self, y: np.ndarray) -> np.ndarray:
        return ((y - self.mean) / self.spread).astype(np.float32)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return self.mean + self.spread * outputs.reshape(-1, *self.mean.shape).astype(float)

    def in_own_units(self, metric: Measure) -> Measure:
        def unscale(y: jax.Array) -> jax.Array:
            return jnp.broadcast_to(self.mean, y.shape) + jnp.broadcast_to(self.spread, y.shape) * y

        return lambda model, x, y: metric(_Then(model, unscale), x, unscale(y))

    def report(self, means: dict[str, float]) -> dict[str, float]:
        unit = float(self.spread.max())
        if "rmse" not in means:
            return means
        return means | {"rmse": unit * math.sqrt(means["rmse"]), "mae": unit * means["mae"]}

    def score(self, outputs: np.ndarray, y: Any) -> float:
        from sklearn.metrics import r2_score

        y = labels.as_targets("y", y)
        if len(y) != len(outputs) or y.size != outputs.size:
            raise InputError(f"{list(outputs.shape)} predictions have targets of shape {y.shape}")
        return float(r2_score(y, self.decode(outputs)))


@dataclass(frozen=True)
class _CrossEntropy(OfOutputs):
    smoothing: float

    def of_outputs(self, outputs: jax.Array, y: jax.Array) -> Float[Array, " batch"]:
        targets = optax.smooth_labels(jax.nn.one_hot(y, outputs.shape[-1]), self.smoothing)
        return optax.softmax_cross_entropy(outputs.astype(jnp.float32), targets)


@dataclass(frozen=True)
class _IsRight(OfOutputs):
    def of_outputs(self, outputs: jax.Array, y: jax.Array) -> Float[Array, " batch"]:
        return (outputs.argmax(-1) == y).astype(jnp.float32)


@dataclass(frozen=True)
class _Error(OfOutputs):
    """The mean over targets of |weight · error|^power."""

    power: int
    weights: tuple[float, ...]

    def of_outputs(self, outputs: jax.Array, y: jax.Array) -> Float[Array, " batch"]:
        errors = outputs.astype(jnp.float32).reshape(len(y), -1) - y.reshape(len(y), -1)
        return (jnp.abs(errors * jnp.array([self.weights])) ** self.power).mean(-1)


class _Then(nnx.Module):
    """A model with a function applied to its output. Its attributes are the model's."""

    def __init__(self, model: nnx.Module, function: Callable[[jax.Array], jax.Array]) -> None:
        self._model, self._function = model, function

    def __call__(self, *arguments: Any, **options: Any) -> jax.Array:
        return self._function(vars(self)["_model"](*arguments, **options))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._model, name)
