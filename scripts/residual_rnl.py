"""A residual network of RNLs, with a focal loss and an Optax schedule, at three learning rates.

python scripts/residual_rnl.py [DATA]
"""

import math
import sys

import jax
import optax
from flax import nnx

from r3jax import datasets
from r3jax.training import RNL, train

EPOCHS, BATCH_SIZE = 10, 128


class Residual(nnx.Module):
    def __init__(self, inputs: int, classes: int, width: int = 256, depth: int = 3) -> None:
        rngs = nnx.Rngs(0)
        self.first = nnx.Linear(inputs, width, rngs=rngs)
        self.blocks = nnx.data([RNL(width, width, split=True, rngs=rngs) for _ in range(depth)])
        self.last = nnx.Linear(width, classes, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = self.first(x.reshape(len(x), -1))
        for block in self.blocks:
            x = x + block(x) - 1  # a new RNL's ratios gather at 1
        return self.last(x)


def focal_loss(model: Residual, x: jax.Array, y: jax.Array) -> jax.Array:
    """Cross-entropy that pays less heed to the examples that are already right."""
    surprise = optax.softmax_cross_entropy_with_integer_labels(model(x), y)
    return jax.numpy.expm1(-surprise) ** 2 * surprise


def adamw_with_warm_up(rate: float, steps: int) -> optax.GradientTransformation:
    return optax.adamw(optax.warmup_cosine_decay_schedule(0, rate, steps // 10, steps))


if __name__ == "__main__":
    source = sys.argv[1] if len(sys.argv) > 1 else "digits"
    data, runs = datasets.load(source), {}
    steps = EPOCHS * math.ceil(0.9 * len(data.train.y) / BATCH_SIZE)
    for rate in (1e-3, 3e-3, 1e-2):
        model = Residual(data.train.x[0].size, len(data.classes))
        parts = {"loss": focal_loss, "optimiser": adamw_with_warm_up(rate, steps)}
        settings = {"epochs": EPOCHS, "batch_size": BATCH_SIZE, "validation": 0.1}
        runs[rate] = train(
            model, data, out=f"runs/residual/{data.name}/{rate}", **parts, **settings
        )
    best = max(runs, key=lambda rate: runs[rate].history[-1]["validation_accuracy"])
    print(f"Validation chose the rate {best}. Its test accuracy is {runs[best].test_accuracy:.2%}.")
