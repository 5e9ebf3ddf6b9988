"""Everything about a training run but the model, the data and the seed."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import jax
import optax

from r3jax.errors import one_of, real_number, whole_number
from r3jax.training.design import Design, setting
from r3jax.training.optimisers import OPTIMISERS

_CHOICES = {
    "optimiser": tuple(OPTIMISERS),
    "schedule": ("one_cycle", "constant"),
    "dtype": ("float32", "bfloat16"),
}
_SHARES = ("momentum", "label_smoothing", "still_share", "validation")


@dataclass(frozen=True, kw_only=True)
class Regimen:
    """How any model is trained."""

    epochs: int | None = setting(
        None, "Passes over the training set. By default 20, or as many as a small one needs."
    )
    batch_size: int | None = setting(
        None, "Examples a step, over all devices. By default 128, or 32 for a small training set."
    )
    optimiser: str = setting("adam", "adam, muon, rmsprop, adadelta or sgd.")
    learning_rate: float = setting(3e-3, "The rate, or its peak under one_cycle.")
    momentum: float = setting(0.9, "For adam, muon and sgd.")
    weight_decay: float = setting(0.05, "Shrinks matrices and kernels, as in AdamW.")
    schedule: str = setting("one_cycle", "one_cycle or constant.")
    decay: float = setting(0.0, "The rate is divided by 1 + decay * step.")
    label_smoothing: float = setting(0.1, "Share of each target spread over all classes.")
    flip: bool = setting(False, "Mirror half of the images, left to right.")
    shift: int | None = setting(
        None,
        "Move images by up to this many pixels. By default side // 14, and 0 for flat rows or "
        "a model of your own.",
    )
    noise: float | None = setting(
        None,
        "The largest sigma of the training noise, as a share of the examples' distance from their "
        "mean. By default 0.03, and 0 for a model of your own.",
    )
    still_share: float = setting(0.2, "Share of the steps, at the end, without the shifts.")
    validation: float = setting(0.0, "Share of the training set held out for validation.")
    dtype: str = setting("float32", "float32 or bfloat16, for the layers' arithmetic.")

    def __post_init__(self) -> None:
        for name, known in _CHOICES.items():
            one_of(name, getattr(self, name), known)
        for name, least in {"epochs": 1, "batch_size": 1, "shift": 0}.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        for name in ("learning_rate", "weight_decay", "decay"):
            real_number(name, getattr(self, name))
        real_number("noise", self.noise or 0)
        for name in _SHARES:
            real_number(name, getattr(self, name), below=1)

    def make_optimiser(self, steps: int) -> optax.GradientTransformation:
        """The optimiser, with its schedule laid over `steps` steps."""
        return _optimiser(self, steps)


@dataclass(frozen=True, kw_only=True)
class Recipe(Design, Regimen):
    """A regimen of training, with the design that it gives the poster's models.

    The defaults are the `tuned` recipe of `mnist-mlp`, in which None leaves a value to the data.
    A model of your own stays as you built it.
    """

    def __post_init__(self) -> None:
        Regimen.__post_init__(self)
        Design.__post_init__(self)


@lru_cache(64)  # equal regimens get the same object, and so share a compiled step
def _optimiser(regimen: Regimen, steps: int) -> optax.GradientTransformation:
    peak, rising = regimen.learning_rate, steps // 10
    base = optax.constant_schedule(peak)
    if regimen.schedule == "one_cycle":
        up = optax.linear_schedule(peak / 25, peak, rising)
        base = optax.join_schedules([up, optax.linear_schedule(peak, 0, steps - rising)], [rising])
    matrices = partial(jax.tree.map, lambda weights: weights.ndim > 1)
    shrink = (
        [optax.add_decayed_weights(regimen.weight_decay, matrices)] if regimen.weight_decay else []
    )
    rate = optax.scale_by_learning_rate(lambda step: base(step) / (1 + regimen.decay * step))
    return optax.chain(OPTIMISERS[regimen.optimiser](regimen.momentum), *shrink, rate)


_paper = partial(
    Recipe,
    epochs=20,
    batch_size=128,
    weight_decay=0.0,
    schedule="constant",
    label_smoothing=0.0,
    dropout=0.5,
    conv_dropout=0.25,
    rnl_weights="projected",
    rnl_speed=20.0,
    rnl_m=1.0,
    logit_power=0.0,
    centre=False,
    standardise=False,
    split=False,
    split_ratios=False,
    noise=0.0,
    shift=0,
    still_share=0.0,
)
_tuned_cnn = partial(
    Recipe,
    optimiser="muon",
    learning_rate=2e-3,
    batch_size=128,
    weight_decay=0.0,
    dropout=0.1,
    conv_dropout=0.05,
    rnl_speed=25.0,
    rnl_m=0.2,
    standardise=False,
    split=False,
    split_ratios=False,
    noise=0.0,
)
_RECIPES = {
    "tuned": {
        "mnist-mlp": Recipe(),
        "mnist-cnn": _tuned_cnn(epochs=6),
        "cifar10-cnn": _tuned_cnn(epochs=12, flip=True, shift=3),
    },
    "paper": {
        "mnist-mlp": _paper(
            optimiser="rmsprop", learning_rate=1e-3, dropout=0.2, logit_dropout=0.2
        ),
        "mnist-cnn": _paper(optimiser="adadelta", learning_rate=1.0, epochs=12),
        "cifar10-cnn": _paper(
            optimiser="rmsprop",
            learning_rate=1e-4,
            decay=1e-6,
            epochs=200,
            batch_size=32,
            flip=True,
            shift=3,
        ),
    },
}


def named_recipe(name: str, model: str = "mnist-mlp", **changes: Any) -> Recipe:
    """The `tuned` or `paper` recipe of a model, with any of its values changed."""
    recipes = _RECIPES[one_of("recipe", name, _RECIPES)]
    for change in changes:
        one_of("recipe setting", change, Recipe.__dataclass_fields__)
    return replace(recipes[one_of("model", model, recipes)], **changes)
