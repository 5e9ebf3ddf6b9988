"""The poster's three models, with any mix of RNLs and fully connected layers (FCL)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from r3jax.errors import InputError, one_of, whole_number
from r3jax.training.convolution import convolve, max_pool
from r3jax.training.images import as_images
from r3jax.training.layers import RNL, Dropout
from r3jax.training.recipes import Recipe

KINDS = ("rnl", "fcl")
MAX_PARAMETERS = 10**9

_GLOROT = nnx.initializers.glorot_uniform()
_SMALLEST_RATIO = 1e-9  # keeps the logits of an all-zero input finite


class _Plan(NamedTuple):
    stages: tuple[tuple[int, int], ...]  # the channels of two convolutions, then a pooling
    pad_first: bool
    hidden: tuple[int, ...]


MODELS = {
    "mnist-mlp": _Plan((), False, (512, 512)),
    "mnist-cnn": _Plan(((32, 64),), False, (128,)),
    "cifar10-cnn": _Plan(((32, 32), (64, 64)), True, (512,)),
}


@dataclass(frozen=True, init=False)
class Architecture:
    """One of the poster's models.

    Args:
        model: `mnist-mlp`, `mnist-cnn` or `cifar10-cnn`.
        layers: `rnl` or `fcl` for each layer after the convolutions. All RNL by default.
        hidden: The width of each of those layers but the last. The poster's by default.
    """

    model: str
    layers: tuple[str, ...]
    hidden: tuple[int, ...]

    def __init__(
        self, model: str, layers: Sequence[str] | None = None, hidden: Sequence[int] | None = None
    ) -> None:
        plan = MODELS[one_of("model", model, MODELS)]
        hidden = plan.hidden if hidden is None else hidden
        widths = tuple(whole_number("a hidden width", width) for width in hidden)
        layers = layers.split() if isinstance(layers, str) else layers
        layers = ["rnl"] * (len(widths) + 1) if layers is None else layers
        kinds = tuple(one_of("layer", str(kind).lower(), KINDS) for kind in layers)
        if len(kinds) != len(widths) + 1:
            raise InputError(
                f"{model} with hidden widths {list(widths)} has {len(widths) + 1} layers, not "
                f"{len(kinds)}: change layers or hidden"
            )
        for name, value in {"model": model, "layers": kinds, "hidden": widths}.items():
            object.__setattr__(self, name, value)

    def build(
        self, shape: Sequence[int], classes: int, recipe: Recipe, seed: int = 0
    ) -> "Classifier":
        """A new model for examples of the given shape."""
        return _build(self, tuple(shape), classes, recipe, jax.random.key(seed))


class ConvStage(nnx.Module):
    """Two 3×3 convolutions with ReLU, 2×2 max pooling, and dropout."""

    def __init__(
        self,
        shape: Sequence[int],
        channels: tuple[int, int],
        pad_first: bool,
        dropout: float,
        rngs: nnx.Rngs,
    ) -> None:
        height, width, fan_in = shape
        # An image under 4 pixels is always padded, or it would vanish.
        self.first_pad = int(pad_first or min(height, width) < 4)
        self.second_pad = int(min(height, width) - 2 * (1 - self.first_pad) < 4)
        lost = 2 * (2 - self.first_pad - self.second_pad)
        self.out_shape = (max((height - lost) // 2, 1), max((width - lost) // 2, 1), channels[1])
        self.first_kernel = nnx.Param(_GLOROT(rngs.params(), (3, 3, fan_in, channels[0])))
        self.second_kernel = nnx.Param(_GLOROT(rngs.params(), (3, 3, *channels)))
        self.first_bias, self.second_bias = (nnx.Param(jnp.zeros(n)) for n in channels)
        self.dropout = Dropout(dropout, rngs=rngs)
        self.dtype = None

    def __call__(self, x: jax.Array) -> jax.Array:
        def cast(param: nnx.Param) -> jax.Array:
            return param[...].astype(x.dtype)

        x = x.astype(self.dtype or jnp.float32)
        x = nnx.relu(convolve(x, cast(self.first_kernel), self.first_pad) + cast(self.first_bias))
        # Pooling commutes with the bias and the ReLU, and leaves them a quarter of the work.
        x = max_pool(convolve(x, cast(self.second_kernel), self.second_pad))
        return self.dropout(nnx.relu(x + cast(self.second_bias)))


class Classifier(nnx.Module):
    """Convolutions, if any, then RNLs and FCLs. Maps scaled examples to logits."""

    def __init__(
        self,
        architecture: Architecture,
        shape: tuple[int, ...],
        classes: int,
        recipe: Recipe,
        rngs: nnx.Rngs,
    ) -> None:
        plan, stages = MODELS[architecture.model], []
        self.example_shape = shape
        if plan.stages:
            shape = jax.eval_shape(as_images, jax.ShapeDtypeStruct((1, *shape), "f4")).shape[1:]
        for channels in plan.stages:
            stages.append(ConvStage(shape, channels, plan.pad_first, recipe.conv_dropout, rngs))
            shape = stages[-1].out_shape
        sizes = (math.prod(shape), *architecture.hidden, classes)
        if (count := sum(m * n for m, n in pairwise(sizes))) > MAX_PARAMETERS:
            raise InputError(f"the model has {count:,} weights, over the limit of 10⁹: narrow it")

        def layer(kind: str, m: int, n: int) -> nnx.Module:
            if kind == "fcl":
                return nnx.Linear(m, n, kernel_init=_GLOROT, rngs=rngs)
            options: dict[str, Any] = {"speed": recipe.rnl_speed, "m": recipe.rnl_m, "rngs": rngs}
            return RNL(m, n, parametrisation=recipe.rnl_weights, **options)

        self.stages = nnx.Sequential(*stages) if stages else None
        self.layers = nnx.data(list(map(layer, architecture.layers, sizes, sizes[1:])))
        self.dropout = Dropout(recipe.dropout, rngs=rngs)
        self.logit_dropout = Dropout(recipe.logit_dropout, rngs=rngs)
        self.logit_power, self.centre = recipe.logit_power, recipe.centre

    def __call__(self, x: jax.Array) -> jax.Array:
        batch_shape = x.shape[: x.ndim - len(self.example_shape)]
        if batch_shape + self.example_shape != x.shape:
            raise InputError(
                f"x must have shape {['...', *self.example_shape]}, not {list(x.shape)}"
            )
        x = x.reshape(math.prod(batch_shape), *self.example_shape)
        if self.stages:
            x = self.stages(as_images(4 * x - 2 if self.centre else x))
        x = x.reshape(len(x), math.prod(x.shape[1:]))
        for layer, following in pairwise(self.layers):
            x = layer(x) if isinstance(layer, RNL) else nnx.relu(layer(x))
            if self.centre and isinstance(layer, RNL) and not isinstance(following, RNL):
                x -= 1  # ratios gather at 1. An FCL's bias could undo this, but learns it slowly
            x = self.dropout(x)
        last = self.layers[-1]
        logits = last(x).astype(jnp.float32)
        if isinstance(last, RNL) and self.logit_power:
            logits = self.logit_power * jnp.log(logits + _SMALLEST_RATIO)
        return self.logit_dropout(logits).reshape(*batch_shape, logits.shape[-1])


# One compilation for all the initialisers, in place of one for each.
@nnx.jit(static_argnums=(0, 1, 2, 3))
def _build(
    architecture: Architecture, shape: tuple[int, ...], classes: int, recipe: Recipe, key: jax.Array
) -> Classifier:
    return Classifier(architecture, shape, classes, recipe, nnx.Rngs(key))
