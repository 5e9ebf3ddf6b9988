"""Everything about a training run but the model, the data and the seed."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import optax

from r3jax.errors import one_of, real_number, whole_number
from r3jax.training.layers import PARAMETRISATIONS
from r3jax.training.optimisers import OPTIMISERS

_CHOICES = {
    "optimiser": tuple(OPTIMISERS),
    "schedule": ("one_cycle", "constant"),
    "rnl_weights": PARAMETRISATIONS,
    "dtype": ("float32", "bfloat16"),
}
_SHARES = ("momentum", "label_smoothing", "still_share", "validation")
_DROPOUTS = ("dropout", "conv_dropout", "logit_dropout")


def _setting(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Training settings. The defaults are the `tuned` recipe of `mnist-mlp`.

    The dropout rates, the `rnl_` values, `logit_power` and `centre` shape the poster's models,
    and leave a model of your own as you built it.
    """

    epochs: int = _setting(20, "Passes over the training set.")
    batch_size: int = _setting(128, "Examples a step, over all devices.")
    optimiser: str = _setting("adam", "adam, muon, rmsprop, adadelta or sgd.")
    learning_rate: float = _setting(3e-3, "The rate, or its peak under one_cycle.")
    momentum: float = _setting(0.97, "For adam, muon and sgd.")
    weight_decay: float = _setting(0.05, "Shrinks matrices and kernels, as in AdamW.")
    schedule: str = _setting("one_cycle", "one_cycle or constant.")
    decay: float = _setting(0.0, "The rate is divided by 1 + decay * step.")
    label_smoothing: float = _setting(0.1, "Share of each target spread over all classes.")
    dropout: float = _setting(0.0, "Dropout after each hidden RNL or FCL.")
    conv_dropout: float = _setting(0.0, "Dropout after each pooling.")
    logit_dropout: float = _setting(0.0, "Dropout on the logits.")
    rnl_weights: str = _setting("log", "log, or projected as in the poster.")
    rnl_speed: float = _setting(20.0, "Log-weights learn this many times faster than the rest.")
    rnl_m: float = _setting(0.1, "The service rate M of each RNL.")
    logit_power: float = _setting(8.0, "A last RNL's logits are power * log A; with 0, A itself.")
    centre: bool = _setting(True, "Centre what convolutions get, and what an FCL gets from an RNL.")
    flip: bool = _setting(False, "Mirror half of the images, left to right.")
    shift: int | None = _setting(
        None, "Move images by up to this many pixels. By default side // 14, and 0 for flat rows."
    )
    still_share: float = _setting(0.2, "Share of the steps, at the end, without the shifts.")
    validation: float = _setting(0.0, "Share of the training set held out for validation.")
    dtype: str = _setting("float32", "float32 or bfloat16, for the layers' arithmetic.")

    def __post_init__(self) -> None:
        for name, known in _CHOICES.items():
            one_of(name, getattr(self, name), known)
        for name, least in {"epochs": 1, "batch_size": 1, "shift": 0}.items():
            if name == "shift" and self.shift is None:
                continue
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        for name in ("learning_rate", "weight_decay", "decay", "rnl_speed", "rnl_m", "logit_power"):
            real_number(name, getattr(self, name))
        for name in _SHARES + _DROPOUTS:
            real_number(name, getattr(self, name), below=1)

    def make_optimiser(self, steps: int) -> optax.GradientTransformation:
        """The optimiser, with its schedule laid over `steps` steps."""
        peak, rising = self.learning_rate, steps // 10
        base = optax.constant_schedule(peak)
        if self.schedule == "one_cycle":
            up = optax.linear_schedule(peak / 25, peak, rising)
            base = optax.join_schedules(
                [up, optax.linear_schedule(peak, 0, steps - rising)], [rising]
            )
        matrices = partial(jax.tree.map, lambda weights: weights.ndim > 1)
        shrink = (
            [optax.add_decayed_weights(self.weight_decay, matrices)] if self.weight_decay else []
        )
        rate = optax.scale_by_learning_rate(lambda step: base(step) / (1 + self.decay * step))
        return optax.chain(OPTIMISERS[self.optimiser](self.momentum), *shrink, rate)


_paper = partial(
    Recipe,
    momentum=0.9,
    weight_decay=0.0,
    schedule="constant",
    label_smoothing=0.0,
    dropout=0.5,
    conv_dropout=0.25,
    rnl_weights="projected",
    rnl_m=1.0,
    logit_power=0.0,
    centre=False,
    shift=0,
    still_share=0.0,
)
_tuned_cnn = partial(
    Recipe,
    optimiser="muon",
    learning_rate=2e-3,
    momentum=0.9,
    weight_decay=0.0,
    dropout=0.1,
    conv_dropout=0.05,
    rnl_speed=25.0,
    rnl_m=0.2,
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
    for setting in changes:
        one_of("recipe setting", setting, Recipe.__dataclass_fields__)
    return replace(recipes[one_of("model", model, recipes)], **changes)
