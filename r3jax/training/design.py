"""The choices that shape the poster's models, beyond their layers and widths."""

from dataclasses import dataclass, field
from typing import Any

from r3jax.errors import one_of, real_number
from r3jax.training.layers import PARAMETRISATIONS


def setting(default: Any, meaning: str) -> Any:
    """A field whose meaning is also its help on the command line."""
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True, kw_only=True)
class Design:
    """The defaults are those of the `tuned` recipe for `mnist-mlp`."""

    dropout: float = setting(0.0, "Dropout after each hidden RNL or FCL.")
    conv_dropout: float = setting(0.0, "Dropout after each pooling.")
    logit_dropout: float = setting(0.0, "Dropout on the logits.")
    rnl_weights: str = setting("log", "log, or projected as in the poster.")
    rnl_speed: float | None = setting(
        None,
        "Log-weights learn this many times faster than the rest. By default, the root of the "
        "number of features, from 3 to 20.",
    )
    rnl_m: float = setting(0.1, "The service rate M of each RNL.")
    logit_power: float = setting(8.0, "A last RNL's logits are power * log A; with 0, A itself.")
    centre: bool = setting(True, "Centre what convolutions get, and what an FCL gets from an RNL.")
    standardise: bool = setting(True, "Centre and scale the features, by the training set.")
    split: bool = setting(True, "An RNL that meets the data splits it by sign, as R3Net does.")
    split_m: float = setting(1.0, "The service rate M of that RNL.")
    split_ratios: bool = setting(True, "An RNL that follows another splits its ratios at 1.")

    def __post_init__(self) -> None:
        one_of("rnl_weights", self.rnl_weights, PARAMETRISATIONS)
        for name in ("rnl_speed", "rnl_m", "split_m", "logit_power"):
            real_number(name, getattr(self, name) or 0)
        for name in ("dropout", "conv_dropout", "logit_dropout"):
            real_number(name, getattr(self, name), below=1)


def values_of(settings: Any, part: type) -> dict[str, Any]:
    """The values in `settings` of the fields that the dataclass `part` has."""
    return {name: getattr(settings, name) for name in vars(part)["__dataclass_fields__"]}
