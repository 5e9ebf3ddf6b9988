"""A fitted model as plain arrays: an R3Net, and a linear readout on its blocks' outputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from r3jax import r3net


class Model(NamedTuple):
    network: r3net.Network
    readouts: tuple[Any, ...]  # [classes or targets, outputs] for each of the last few blocks
    intercept: Any  # [classes or targets]


@jax.jit
def logits(model: Model, x: Float[Array, "rows m"]) -> Float[Array, "rows classes"]:
    """A score for each class or, for regression, the targets."""
    return read_out(model, model.network.all_outputs(x))


def read_out(model: Model, outputs: Sequence[jax.Array]) -> jax.Array:
    read = zip(outputs[-len(model.readouts) :], model.readouts, strict=True)
    return sum((jnp.inner(y, w, precision="highest") for y, w in read), model.intercept[None])
