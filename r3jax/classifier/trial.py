"""Certificates beside an attack: the two sides between which robust accuracy lies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from r3jax import attacks
from r3jax.classifier.classification import R3NetClassifier
from r3jax.datasets.labels import positions_among
from r3jax.errors import InputError, real_number


class Trial(NamedTuple):
    rows: list[dict[str, float]]  # for each radius: clean, attacked and certified accuracy
    broken: int  # certificates that the attack broke, which should be 0
    examples: int


def put_on_trial(
    classifier: R3NetClassifier,
    x: Any,
    y: Any,
    radii: Sequence[float],
    *,
    box: attacks.Box = None,
    inflate: float = 1.0,
) -> Trial:
    """Certify and attack each example at `radii`, and then at its own certified radius.

    `box` keeps the attacks at `radii` to valid features. That last attack has no box, as the
    certificates have none. `inflate` multiplies its radii, to show that it breaks a false one.
    """
    radii = [real_number("a radius", radius) for radius in radii]
    predicted, certified = classifier.predict(x), classifier.certified_radius(x)
    positions, examples = np.searchsorted(classifier.classes_, predicted), np.asarray(x)
    labels = np.asarray(y)
    if labels.shape not in ((len(examples),), (len(examples), 1)):
        raise InputError(
            f"y must hold one label for each of {len(examples)} rows, not {labels.shape}"
        )
    right = positions == positions_among(classifier.classes_, labels.ravel())
    model = classifier.as_function()

    def survives(radius: Any, box: attacks.Box, chosen: Any = slice(None)) -> np.ndarray:
        moved = attacks.attack_in_batches(
            model, examples[chosen], positions[chosen], radius, box=box
        )
        return classifier.predict(moved) == predicted[chosen]

    # An example that falls at one radius falls at all larger ones, and a certified one is left to
    # the last attack.
    standing, attacked = right.copy(), {}
    for radius in sorted(radii):
        if (in_doubt := standing & (certified < radius)).any():
            standing[in_doubt] = survives(radius, box, in_doubt)
        attacked[radius] = float(standing.mean())
    rows = [
        {
            "radius": radius,
            "clean": float(right.mean()),
            "attacked": attacked[radius],
            "certified": float(np.mean(right & (certified >= radius))),
        }
        for radius in radii
    ]
    # The attack runs in float32, whose rounding must not carry it outside the radius.
    size = np.linalg.norm(examples.reshape(len(examples), -1), axis=1)
    inside = np.nan_to_num(certified, posinf=0) * (1 - 1e-5) - 1e-6 * size
    return Trial(rows, int(np.sum(~survives(inflate * np.maximum(inside, 0), None))), len(examples))
