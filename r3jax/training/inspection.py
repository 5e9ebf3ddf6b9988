"""Looking into any model: whether it fits the data and its measures, and what its RNLs receive."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import nnx

from r3jax import rnl
from r3jax.errors import InputError, first_line
from r3jax.training.images import as_float
from r3jax.training.state import modules_with
from r3jax.training.tasks import Measure


def output_problem(model: nnx.Module, x: np.ndarray, outputs: int) -> str | None:
    """Why the recipes' loss and metrics cannot read the model's output on the batch `x`."""
    try:
        found = jax.eval_shape(lambda x: nnx.clone(model)(as_float(x)), x)
    except (TypeError, ValueError) as error:
        return f"the model fails on examples of shape {x.shape[1:]} ({first_line(error)}): mend it"
    shape = getattr(found, "shape", None)
    if shape == (len(x), outputs) or (outputs == 1 and shape == (len(x),)):
        return None
    given = f"a {type(found).__name__}" if shape is None else f"{list(shape[1:])} an example"
    return (
        f"the data has {outputs} classes or targets but the model's output is {given}: give it "
        f"{outputs} outputs, or a loss of your own"
    )


def check_measures(model: nnx.Module, measures: Mapping[str, Measure], x: Any, y: Any) -> None:
    """Refuse a loss or metric that does not give one number for each example of this batch."""
    for name, measure in measures.items():
        try:
            found = jax.eval_shape(
                lambda x, y, measure=measure: measure(nnx.clone(model), as_float(x), y), x, y
            )
        except Exception as error:  # it is the user's code, and the cause stays attached
            raise InputError(
                f"{name} fails on x {list(x.shape)} and y {list(y.shape)} ({first_line(error)}): "
                "write it as f(model, x, y), in JAX"
            ) from error
        if (shape := getattr(found, "shape", None)) != (len(x),):
            given = type(found).__name__ if shape is None else f"shape {list(shape)}"
            raise InputError(
                f"{name} must give one value for each example, but gave {given} for {len(x)} "
                f"examples, with y {list(y.shape)}: reduce over all axes but the first"
            )


def check_non_negative(model: nnx.Module, x: np.ndarray) -> None:
    """Refuse negative features that reach an RNL, which would silently read them as 0."""
    if x.min() >= 0 or all(layer.split for layer in modules_with("observe", model)):
        return
    worst = x.reshape(len(x), -1).min(1).argmin()
    example = x[worst : worst + 1]
    # An RNL that a model feeds negative values of its own making acts as a ReLU, as in plain Flax.
    seen, control = rnl_inputs(model, example), rnl_inputs(model, np.abs(example))
    for (_, inputs), (_, from_positive) in zip(seen, control, strict=True):
        if inputs.min() < 0 <= from_positive.min():
            raise InputError(
                f"an RNL needs non-negative inputs, but example {worst} holds {x.min():g}: give it "
                "split=True, or scale the features with datasets.from_arrays(..., rescale=True)"
            )


def rnl_inputs(model: nnx.Module, x: Any) -> list[tuple[rnl.Params, np.ndarray]]:
    """Each RNL that the batch `x` passes through: its weights, and its inputs."""
    seen: list[Any] = []
    watched = nnx.clone(model)
    watched.eval()
    for layer in modules_with("observe", watched):
        layer.observe(lambda *both: seen.append(both))
    watched(jax.numpy.asarray(x))
    jax.effects_barrier()
    return jax.tree.map(np.asarray, seen)
