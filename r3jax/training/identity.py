"""What tells a user's model, loss, metrics and optimiser from others in a saved run."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from r3jax import storage
from r3jax.training.images import as_float
from r3jax.training.state import Arrays, Skeleton
from r3jax.training.tasks import Measure

_PROBED_STEPS = 3
_PROBED_VALUES = 64


def describe_model(
    skeleton: Skeleton, arrays: Arrays, loss: Measure, x: Any, y: Any
) -> dict[str, Any]:
    """A model by its start, what it computes in use, and what it computes in training."""

    def gradient(arrays: Arrays, x: jax.Array, y: jax.Array) -> Any:
        def total(weights: Arrays) -> jax.Array:
            return loss(skeleton.join(arrays | weights), as_float(x), y).sum(dtype=float)

        return jax.grad(total)(skeleton.weights(arrays))

    # Signs tell seeds apart, and survive the rounding in which JAX versions differ.
    signs = (np.asarray(arrays[name]).ravel()[:256] > 0 for name in sorted(skeleton.trained))
    return {
        "shapes": {name: np.shape(array) for name, array in arrays.items()},
        "initial_weights": storage.fingerprint(*signs),
        **describe_measure(skeleton, arrays, loss, x, y),
        "in_training": {"computation": storage.describe_computation(gradient, arrays, x, y)},
    }


def describe_measure(
    skeleton: Skeleton, arrays: Arrays, measure: Measure, x: Any, y: Any
) -> dict[str, Any]:
    def values(arrays: Arrays, x: jax.Array, y: jax.Array) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            return measure(skeleton.for_inference(arrays), as_float(x), y)

    # A new model's losses are all near one value, so their differences are what tells it apart.
    probe = np.asarray(jax.jit(values)(arrays, x, y), float)
    probe = np.append(probe - probe.mean(), probe.mean() / 10)
    return {"computation": storage.describe_computation(values, arrays, x, y, probe=probe)}


def describe_optimiser(optimiser: optax.GradientTransformation, weights: Arrays) -> dict[str, Any]:
    def first_updates(weights: Arrays) -> jax.Array:
        def step(state: Any, _: None) -> tuple[Any, jax.Array]:
            extra = {"value": optax.tree.norm(weights), "value_fn": optax.tree.norm}
            updates, state = optimiser.update(weights, state, weights, **extra)
            return state, jnp.stack([jnp.abs(each).mean() for each in updates.values()])

        return jax.lax.scan(step, optimiser.init(weights), length=_PROBED_STEPS)[1].T

    probe = jax.jit(first_updates)(weights).ravel()[:_PROBED_VALUES]
    return {"computation": storage.describe_computation(first_updates, weights, probe=probe)}


def real_options(model: nnx.Module) -> dict[str, float]:
    """The real-valued attributes of a model's modules, such as dropout.rate."""
    return {name: getattr(node, field) for name, (node, field) in _option_places(model).items()}


def set_real_options(model: nnx.Module, options: Mapping[str, float]) -> None:
    """Give a model the values that its weights were trained with, whatever today's defaults are."""
    for name, (node, field) in _option_places(model).items():
        setattr(node, field, options.get(name, getattr(node, field)))


def _option_places(model: nnx.Module) -> dict[str, tuple[nnx.Module, str]]:
    return {
        ".".join(map(str, (*path, field))): (node, field)
        for path, node in nnx.iter_graph(model)
        if isinstance(node, nnx.Module)
        for field, value in vars(node).items()
        if isinstance(value, float)
    }
