"""`r3jax evaluate`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tyro.conf import Positional

from r3jax import attacks
from r3jax.cli.parsing import Count, FileOptions, Seed, Several
from r3jax.cli.robustness import box_of, print_noise, some_of
from r3jax.datasets.labels import positions_among
from r3jax.errors import InputError
from r3jax.training import Trained, load


@dataclass(frozen=True)
class Options:
    """Load a trained model, and print its accuracy, or its errors for regression.

    It is scored on the data's test set, or else on all its examples, but never on the rows that
    it was trained on.

    Example: r3jax evaluate runs/first --data digits
    """

    run: Positional[Path]
    """The --out folder of r3jax train."""
    data: str
    """As in r3jax train."""
    file: FileOptions = field(default_factory=FileOptions)
    noise: Several[float] = ()
    """Also score under Gaussian noise of these sigmas, on features scaled to [0, 1]."""
    attack: Several[float] = ()
    """Also score under attack at these radii, on features scaled to [0, 1]."""
    norm: str = "l2"
    """l2 or linf, in which those radii are measured."""
    examples: Count = 1000
    """The examples for those two, drawn at random."""
    seed: Seed = 0


def run(options: Options) -> None:
    trained = load(options.run)
    x, labels = trained.test_set(options.data, **options.file.reading())
    if not trained.finished:
        print(f"After epoch {len(trained.history)} of an unfinished run:")
    if trained.classes is None:
        if options.noise or options.attack:
            raise InputError("--noise and --attack measure accuracy: leave them out for regression")
        _print_errors(trained, x, labels)
        return
    print(f"Test accuracy: {trained.score(x, labels):.2%} of {len(x):,} examples.")
    if options.noise or options.attack:
        _print_robustness(trained, *some_of(x, labels, options.examples, options.seed), options)


def _print_errors(trained: Trained, x: np.ndarray, targets: np.ndarray) -> None:
    errors = trained.predict(x).reshape(len(x), -1) - targets.reshape(len(x), -1)
    rmse = ", ".join(f"{each:.4g}" for each in np.sqrt(np.square(errors).mean(0)))
    print(f"Test RMSE: {rmse}, and R²: {trained.score(x, targets):.4f}, of {len(x):,} examples.")


def _print_robustness(trained: Trained, x: np.ndarray, labels: Any, options: Options) -> None:
    x = trained.scaling.apply(x.reshape(len(x), *trained.details["shape"]))
    y, box = positions_among(trained.classes, labels), box_of(trained.scaling)
    for label in labels[y < 0][:1]:
        raise InputError(f"the model has no class {label}: drop those examples to perturb the rest")
    print_noise(trained.model, x, y, options.noise, options.seed, box)
    for radius in options.attack:
        accuracy = attacks.accuracy_under_attack(
            trained.model, x, y, radius, box=box, norm=options.norm
        )
        print(f"Under attack at radius {radius:g}: {accuracy:.2%} of {len(x):,}.")
