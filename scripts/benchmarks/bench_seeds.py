"""A training step for one seed, and for three under `vmap`, as `r3jax tables --together` runs them.

The images are random, and an epoch's time includes the copy of its state to the host.

python scripts/benchmarks/bench_seeds.py [--steps 500]
"""

import argparse
import statistics

import numpy as np
from timing import show

from r3jax import storage
from r3jax.training import Architecture, named_recipe
from r3jax.training.data_of_run import as_dataset
from r3jax.training.loop import Session, run_epochs
from r3jax.training.preparation import OwnParts, prepare

IMAGE_SHAPES = {"mnist-mlp": (28, 28, 1), "cifar10-cnn": (32, 32, 3)}


def step_milliseconds(name: str, seeds: int, steps: int) -> float:
    """The median over three warm epochs of `steps` steps each."""
    recipe, rng = named_recipe("paper", name, epochs=4), np.random.default_rng(0)
    count = steps * recipe.batch_size
    x = rng.integers(0, 256, (count, *IMAGE_SHAPES[name]), np.uint8)
    y = rng.integers(0, 10, count)
    data = as_dataset(((x, y), (x[:1], y[:1])))
    nowhere = storage.Folder(None, "run", None)
    sessions = [
        Session(prepare(Architecture(name), data, recipe, seed, OwnParts()), nowhere)
        for seed in range(seeds)
    ]
    _, *warm = run_epochs(sessions, last=None, progress=False)[-1].history
    return 1e3 * statistics.median(row["seconds"] for row in warm) / steps


def compare(name: str, steps: int) -> dict[str, str | float]:
    one, three = (step_milliseconds(name, seeds, steps) for seeds in (1, 3))
    return {"Model": name, "One seed": one, "Three under vmap": three, "Gain": 3 * one / three}


parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=500, help="in each epoch")
steps = parser.parse_args().steps
show("Milliseconds a step, all RNL", [compare(name, steps) for name in IMAGE_SHAPES])
