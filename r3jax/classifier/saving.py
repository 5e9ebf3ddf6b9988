"""A model's arrays by name, for a file without pickle."""

from typing import Any

import numpy as np

from r3jax import r3net
from r3jax.classifier.features import Features
from r3jax.classifier.model import Model
from r3jax.classifier.windows import Windows


def take_apart(model: Model) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
    """A description of each block, and all arrays."""
    arrays = model._asdict() | {"offsets": model.features.offsets}
    del arrays["features"]
    blocks: list[dict[str, Any]] = []
    about: dict[str, Any]
    for number, w in enumerate(model.features.blocks):
        if isinstance(w, Windows):
            about, array = {"kind": "windows", "image": w.image, "grid": w.grid}, w.filters
        elif isinstance(w, r3net.FastWeights):
            about, array = {"kind": w.transform, "width": w.width}, w.signs
        else:
            about, array = {"kind": "matrix"}, w
        blocks.append(about)
        arrays[f"block_{number}"] = array
    return blocks, arrays


def put_together(blocks: list[dict[str, Any]], arrays: dict[str, np.ndarray]) -> Model:
    def block(about: dict[str, Any], array: Any) -> Any:
        if about["kind"] == "windows":
            return Windows(array, tuple(about["image"]), tuple(about["grid"]))
        is_matrix = about["kind"] == "matrix"
        return array if is_matrix else r3net.FastWeights(array, about["kind"], about["width"])

    weights = tuple(block(about, arrays[f"block_{at}"]) for at, about in enumerate(blocks))
    readout = (arrays[name] for name in Model._fields[1:])
    return Model(Features(weights, arrays["offsets"]), *readout)
