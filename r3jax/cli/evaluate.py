"""`r3jax evaluate`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tyro.conf import Positional

from r3jax import attacks, datasets
from r3jax.cli.parsing import Count
from r3jax.cli.robustness import BOX, print_noise, some_of
from r3jax.errors import one_of
from r3jax.training import load


@dataclass(frozen=True)
class Options:
    """Load a trained model, and print its accuracy.

    It is scored on the data's test set; on the examples that training held out, if the data is
    the training file; and otherwise on all its examples.

    Example: r3jax evaluate runs/first --data digits
    """

    run: Positional[Path]
    """The --out folder of r3jax train."""
    data: str
    """As in r3jax train."""
    label: str = "label"
    """The label column of a CSV file."""
    noise: tuple[float, ...] = ()
    """Also score under Gaussian noise of these sigmas, on features scaled to [0, 1]."""
    attack: tuple[float, ...] = ()
    """Also score under attack at these l2 radii, on features scaled to [0, 1]."""
    examples: Count = 1000
    """The examples for those two, drawn at random."""
    seed: int = 0


def run(options: Options) -> None:
    trained = load(options.run)
    x, labels = trained.test_set(datasets.load(options.data, label=options.label))
    unfinished = (
        "" if trained.finished else f", after epoch {len(trained.history)} of an unfinished run"
    )
    print(f"Test accuracy: {trained.score(x, labels):.2%} of {len(x):,} examples{unfinished}.")
    if not (options.noise or options.attack):
        return
    x, labels = some_of(x, labels, options.examples, options.seed)
    x = trained.scaling.apply(x).reshape(len(x), *trained.details["shape"])
    place = {str(label): at for at, label in enumerate(trained.classes)}
    y = np.array([place[one_of("label", str(label), place)] for label in labels])
    print_noise(trained.model, x, y, options.noise, options.seed)
    for radius in options.attack:
        accuracy = attacks.accuracy_under_attack(trained.model, x, y, radius, box=BOX)
        print(f"Under attack at radius {radius:g}: {accuracy:.2%} of {len(x):,}.")
