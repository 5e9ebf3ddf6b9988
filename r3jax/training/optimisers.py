"""The recipes' optimisers before their learning rates, and the way in for a user's own."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import optax
from flax import nnx

from r3jax.errors import InputError
from r3jax.training.state import Arrays, named_leaves


def _adam(momentum: float) -> optax.GradientTransformation:
    # Log-weights have tiny gradients, which the usual ε of 1e-8 would swamp.
    return optax.scale_by_adam(b1=momentum, eps=1e-12)


def _muon(momentum: float) -> optax.GradientTransformation:
    """Muon (Jordan et al., 2024) for convolution kernels, and Adam for all else.

    Orthogonalising a kernel's step costs next to nothing. For an RNL it would cost ten steps.
    """
    as_matrix = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)

    def to_unit_rms(step: jax.Array, _: Any) -> jax.Array:
        return step * math.sqrt(max(math.prod(step.shape[:3]), step.shape[3]))

    orthogonal = optax.contrib.scale_by_muon(
        beta=momentum, weight_dimension_numbers=partial(jax.tree.map, lambda _: as_matrix)
    )
    kernels = optax.chain(orthogonal, optax.stateless_with_tree_map(to_unit_rms))
    return optax.partition(
        {"kernel": kernels, "other": _adam(momentum)},
        partial(jax.tree.map, lambda weights: "kernel" if weights.ndim == 4 else "other"),
    )


OPTIMISERS: dict[str, Callable[[float], optax.GradientTransformation]] = {
    "adam": _adam,
    "muon": _muon,
    # These two take the constants of Keras 2, which the poster used; Optax's defaults differ.
    "rmsprop": lambda _: optax.scale_by_rms(decay=0.9, eps=1e-8, eps_in_sqrt=False),
    "adadelta": lambda _: optax.scale_by_adadelta(rho=0.95, eps=1e-8),
    "sgd": optax.trace,
}


def over_named_arrays(optimiser: Any, model: nnx.Module) -> optax.GradientTransformation:
    """Show a user's optimiser the tree that `nnx.Optimizer` would, so that its masks still fit."""
    if not isinstance(optimiser, optax.GradientTransformation):
        raise InputError(
            f"optimiser must be a name or an Optax transformation, such as optax.adam(1e-3), not "
            f"{optimiser!r:.60}"
        )
    optimiser, parameters = optax.with_extra_args_support(optimiser), nnx.state(model, nnx.Param)
    without_variables = getattr(nnx, "as_pure", None) or nnx.pure  # its name in Colab's Flax
    names, tree = list(named_leaves(parameters)), jax.tree.structure(without_variables(parameters))

    def nest(arrays: Arrays) -> Any:
        return jax.tree.unflatten(tree, [arrays.get(name) for name in names])

    def update(gradient: Arrays, state: Any, weights: Arrays, *, value: Any, value_fn: Any) -> Any:
        # Line searches and plateau schedules ask for the loss too.
        extra = {"value": value, "grad": nest(gradient)}
        extra["value_fn"] = lambda nested: value_fn(named_leaves(nested))
        updates, state = optimiser.update(nest(gradient), state, nest(weights), **extra)
        return named_leaves(updates), state

    def init(weights: Any) -> Any:
        return optimiser.init(nest(weights))

    return optax.GradientTransformationExtraArgs(init, update)
