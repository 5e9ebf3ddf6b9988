"""Looking into any model: its identity, whether it fits the data, and what its RNLs receive."""

from typing import Any

import jax
import numpy as np
from flax import nnx

from r3jax import rnl, storage
from r3jax.errors import InputError, first_line
from r3jax.training.layers import RNL
from r3jax.training.state import take_apart


def describe(model: nnx.Module) -> dict[str, Any]:
    """Tell a user's model from others by its class, shapes, real-valued options and start."""
    skeleton, arrays = take_apart(model)
    options = {
        ".".join(map(str, (*path, name))): value
        for path, node in nnx.iter_graph(model)
        if isinstance(node, nnx.Module)
        for name, value in vars(node).items()
        if isinstance(value, float)
    }
    # Signs tell seeds apart, and survive the rounding in which JAX versions differ.
    signs = (np.asarray(arrays[name]) > 0 for name in sorted(skeleton.trained))
    return {
        "own": type(model).__name__,
        "shapes": {name: np.shape(array) for name, array in arrays.items()},
        "options": options,
        "initial_weights": storage.fingerprint(*(sign.ravel()[:256] for sign in signs)),
    }


def check_output(model: nnx.Module, shape: tuple[int, ...], classes: int) -> None:
    """Refuse a model that does not give each example a logit for each class."""
    batch = jax.ShapeDtypeStruct((2, *shape), np.float32)
    try:
        found = jax.eval_shape(lambda x: nnx.clone(model)(x), batch).shape
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the model fails on examples of shape {shape} ({first_line(error)}): reshape them"
        ) from error
    if found != (2, classes):
        raise InputError(
            f"the data has {classes} classes but the model's output is {list(found[1:])} an "
            f"example: give it {classes} outputs"
        )


def check_non_negative(model: nnx.Module, x: np.ndarray) -> None:
    """Refuse negative features that reach an RNL, which would silently read them as 0."""
    if x.min() >= 0:
        return
    worst = x.reshape(len(x), -1).min(1).argmin()
    if any(inputs.min() < 0 for _, inputs in rnl_inputs(model, x[worst : worst + 1])):
        raise InputError(
            f"an RNL needs non-negative inputs, but example {worst} holds {x.min():g}: scale the "
            "features to [0, 1], as datasets.from_arrays(..., rescale=True) does"
        )


def rnl_inputs(model: nnx.Module, x: Any) -> list[tuple[rnl.Params, np.ndarray]]:
    """Each RNL that the batch `x` passes through: its weights, and its inputs."""
    seen: list[Any] = []

    class WatchedRNL(RNL):
        def __call__(self, x: jax.Array) -> jax.Array:
            jax.debug.callback(lambda *both: seen.append(both), self.params, x)
            return super().__call__(x)

    probe = nnx.clone(model)
    probe.eval()
    for _, node in nnx.iter_graph(probe):
        if type(node) is RNL:
            object.__setattr__(node, "__class__", WatchedRNL)
    probe(jax.numpy.asarray(x))
    jax.effects_barrier()
    return jax.tree.map(np.asarray, seen)
