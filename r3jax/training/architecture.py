"""The poster's three models, with any mix of RNLs and fully connected layers (FCL)."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import jax
from flax import nnx

from r3jax.errors import InputError, one_of, whole_number
from r3jax.training import blocks
from r3jax.training.design import Design, values_of
from r3jax.training.layers import RNL

MAX_PARAMETERS = 10**9

_SLOWEST, _FASTEST = 3.0, 20.0


class _Place(NamedTuple):
    """Where a layer stands in its model."""

    inputs: int
    outputs: int
    preceding: str  # the kind of layer before it, "convolution", or "data"
    following: str | None  # the head has none


def _rnl(place: _Place, design: Design, rngs: nnx.Rngs) -> nnx.Module:
    options: dict[str, Any] = {"parametrisation": design.rnl_weights, "rngs": rngs}
    options |= {"speed": design.rnl_speed, "m": design.rnl_m}
    if place.preceding == "data" and design.split:
        options |= {"split": True, "m": design.split_m}
    if place.preceding == "rnl" and design.split_ratios:
        options |= {"split": True}
    if place.following is None and design.logit_power:
        return blocks.LogRatioHead(place.inputs, place.outputs, power=design.logit_power, **options)
    is_centred = design.split_ratios if place.following == "rnl" else design.centre
    block = blocks.CentredRatioBlock if place.following and is_centred else RNL
    return block(place.inputs, place.outputs, **options)


def _fcl(place: _Place, design: Design, rngs: nnx.Rngs) -> nnx.Module:
    block = blocks.ReluBlock if place.following else nnx.Linear
    return block(place.inputs, place.outputs, kernel_init=blocks.GLOROT, rngs=rngs)


KINDS = {"rnl": _rnl, "fcl": _fcl}


class _Plan(NamedTuple):
    stages: tuple[tuple[int, int], ...]  # the channels of two convolutions, then a pooling
    pad_first: bool
    hidden: tuple[int, ...]
    usual_data: str


MODELS = {
    "mnist-mlp": _Plan((), False, (512, 512), "mnist"),
    "mnist-cnn": _Plan(((32, 64),), False, (128,), "mnist"),
    "cifar10-cnn": _Plan(((32, 32), (64, 64)), True, (512,), "cifar10"),
}


@dataclass(frozen=True, init=False)
class Architecture:
    """One of the poster's models.

    Args:
        model: `mnist-mlp`, `mnist-cnn` or `cifar10-cnn`.
        layers: `rnl` or `fcl` for each layer after the convolutions. All RNL by default.
        hidden: The width of each of those layers but the last. The poster's by default.
        **design: Values that shape the model, such as `dropout=0.1`, in place of the recipe's.
    """

    model: str
    layers: tuple[str, ...]
    hidden: tuple[int, ...]
    design: tuple[tuple[str, Any], ...]

    def __init__(
        self,
        model: str,
        layers: Sequence[str] | None = None,
        hidden: Sequence[int] | None = None,
        **design: Any,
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
        Design(**{one_of("design setting", k, asdict(Design())): v for k, v in design.items()})
        values = (model, kinds, widths, tuple(sorted(design.items())))
        for name, value in zip(self.__dataclass_fields__, values, strict=True):
            object.__setattr__(self, name, value)

    @property
    def usual_data(self) -> str:
        """The data set that the commands take if they are given none."""
        return MODELS[self.model].usual_data

    def settings(self, recipe: Design) -> dict[str, Any]:
        """The arguments of this architecture, with the recipe's design where it has none."""
        sizes = {"model": self.model, "layers": self.layers, "hidden": self.hidden}
        return sizes | values_of(recipe, Design) | dict(self.design)

    def build(
        self, shape: Sequence[int], classes: int, recipe: Design, seed: int = 0
    ) -> blocks.Stack:
        """A new model for examples of the given shape, with an output for each class or target."""
        design = Design(**values_of(recipe, Design) | dict(self.design))
        return _build(self, tuple(shape), classes, design, jax.random.key(seed))


# One compilation for all the initialisers, in place of one for each.
@nnx.jit(static_argnums=(0, 1, 2, 3))
def _build(
    architecture: Architecture, shape: tuple[int, ...], outputs: int, design: Design, key: jax.Array
) -> blocks.Stack:
    plan, rngs = MODELS[architecture.model], nnx.Rngs(key)
    stages = None
    if plan.stages:
        stages = blocks.ConvStages(shape, plan.stages, plan.pad_first, design, rngs)
    sizes = (math.prod(stages.out_shape if stages else shape), *architecture.hidden, outputs)
    if (count := sum(m * n for m, n in pairwise(sizes))) > MAX_PARAMETERS:
        raise InputError(f"the model has {count:,} weights, over the limit of 10⁹: narrow it")
    if design.rnl_speed is None:
        # Each of a few columns weighs more than each of many pixels, and so must move less.
        design = replace(design, rnl_speed=min(max(math.sqrt(sizes[0]), _SLOWEST), _FASTEST))
    kinds = architecture.layers
    preceding = ("convolution" if stages else "data", *kinds)
    places = map(_Place, sizes, sizes[1:], preceding, (*kinds[1:], None))
    layers = [KINDS[kind](place, design, rngs) for kind, place in zip(kinds, places, strict=True)]
    standardise = blocks.Standardise(shape) if design.standardise else None
    return blocks.Stack(shape, standardise, stages, layers, design, rngs)
