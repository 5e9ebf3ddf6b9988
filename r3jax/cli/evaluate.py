"""`r3jax evaluate`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from r3jax import datasets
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


def run(options: Options) -> None:
    trained = load(options.run)
    x, labels = trained.test_set(datasets.load(options.data, label=options.label))
    unfinished = (
        "" if trained.finished else f", after epoch {len(trained.history)} of an unfinished run"
    )
    print(f"Test accuracy: {trained.score(x, labels):.2%} of {len(x):,} examples{unfinished}.")
