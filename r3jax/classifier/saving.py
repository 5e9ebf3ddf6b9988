"""A model and an estimator's arguments as plain values and named arrays, for a file."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from r3jax import r3net
from r3jax.classifier.model import Model
from r3jax.errors import InputError
from r3jax.r3net.images import NormalisedConvolution

Arrays = dict[str, np.ndarray]

# These names are part of the file format.
_KINDS: dict[str, Any] = {
    "network": r3net.Network,
    "block": r3net.Block,
    "matrix": r3net.Matrix,
    "transform": r3net.FastWeights,
    "convolution": r3net.Convolution,
    "normalised_convolution": NormalisedConvolution,
    "windows": r3net.Windows,
    "pooling": r3net.Pooling,
    "split": r3net.SignSplit,
    "leaky_relu": r3net.LeakyRelu,
    "maxmin": r3net.MaxMin,
}
_FAMILIES = {type(family).__name__: type(family) for family in r3net.FAMILIES.values()}


def take_apart(model: Model) -> tuple[dict[str, Any], Arrays]:
    """A description of the model, which names its arrays, and those arrays."""
    arrays: Arrays = {}
    return {name: _described(part, name, arrays) for name, part in model._asdict().items()}, arrays


def put_together(description: dict[str, Any], arrays: Arrays) -> Model:
    return Model(**{name: _built(part, arrays) for name, part in description.items()})


def describe_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """A generator of random numbers and an output folder are not kept."""

    def plain(name: str, value: Any) -> Any:
        if isinstance(value, r3net.Family):
            is_ours = type(value) in _FAMILIES.values()
            return {"family": type(value).__name__, **asdict(value)} if is_ours else str(value)  # type: ignore[call-overload]
        if isinstance(value, dict):
            return {"pairs": list(value.items())}
        is_lost = name == "out" or isinstance(value, np.random.RandomState)
        return None if is_lost else _described(value, name, {}) if name == "activation" else value

    return {name: plain(name, value) for name, value in arguments.items()}


def read_arguments(described: dict[str, Any]) -> dict[str, Any]:
    def value_of(plain: Any) -> Any:
        match plain:
            case {"family": name, **options}:
                return _FAMILIES[name](**{str(key): each for key, each in options.items()})
            case {"pairs": pairs}:
                return dict(pairs)
        return _built(plain, {})

    return {name: value_of(plain) for name, plain in described.items()}


def _described(part: Any, name: str, arrays: Arrays) -> Any:
    if isinstance(part, np.ndarray):
        arrays[name] = part
        return {"array": name}
    if isinstance(part, tuple):
        return [_described(each, f"{name}.{at}", arrays) for at, each in enumerate(part)]
    if part is None or isinstance(part, str | int | float):
        return part
    for kind, of_kind in _KINDS.items():
        if type(part) is of_kind:
            values = {each.name: getattr(part, each.name) for each in fields(part)}
            inner = {key: _described(v, f"{name}.{key}", arrays) for key, v in values.items()}
            return {"kind": kind, **inner}
    raise InputError(f"a file cannot hold your own code ({part!s:.60}): use a part of r3jax's")


def _built(described: Any, arrays: Arrays) -> Any:
    match described:
        case {"array": name}:
            return arrays[name]
        case {"kind": kind, **values}:
            return _KINDS[kind](
                **{str(key): _built(value, arrays) for key, value in values.items()}
            )
        case list():
            return tuple(_built(each, arrays) for each in described)
    return described
