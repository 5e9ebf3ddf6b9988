"""The direction of each optimiser's step, before the learning rate."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import optax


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
