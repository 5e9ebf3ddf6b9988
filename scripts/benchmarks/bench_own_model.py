"""The model of scripts/residual_rnl.py in `train`, beside two loops written by hand in Flax.

python scripts/benchmarks/bench_own_model.py
"""

import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from timing import seconds, show

from r3jax.checkup.baselines import flax_step
from r3jax.training import train

sys.path.append(str(Path(__file__).parents[1]))
from residual_rnl import BATCH_SIZE, Residual, adamw_with_warm_up, focal_loss

EPOCHS = 6
rng = np.random.default_rng(0)


def with_nnx_jit(model: Residual, rule: Any) -> Callable[..., Any]:
    """The loop of Flax's tutorial."""
    optimiser = nnx.Optimizer(model, rule, wrt=nnx.Param)

    @nnx.jit
    def step(model: Residual, optimiser: nnx.Optimizer, x: Any, y: Any) -> jax.Array:
        loss, gradient = nnx.value_and_grad(lambda each: focal_loss(each, x, y).mean())(model)
        optimiser.update(model, gradient)
        return loss

    return lambda x, y: step(model, optimiser, x, y)


def with_jax_jit(model: Residual, rule: Any) -> Callable[..., Any]:
    return flax_step(model, focal_loss, rule)


def compare(count: int, inputs: int, width: int) -> dict[str, Any]:
    x, y = rng.normal(size=(count, inputs)).astype("f4"), rng.integers(0, 10, count, np.int32)
    rule = adamw_with_warm_up(1e-3, EPOCHS * count // BATCH_SIZE)
    loops = {"nnx.jit": with_nnx_jit, "jax.jit": with_jax_jit}
    steps = {name: build(Residual(inputs, 10, width), rule) for name, build in loops.items()}
    times: dict[str, list[float]] = {name: [] for name in steps}

    def peers_take_an_epoch(_: Any) -> None:
        batches = rng.permutation(count).reshape(-1, BATCH_SIZE)
        for name, step in steps.items():
            times[name].append(seconds(lambda step=step: [step(x[at], y[at]) for at in batches]))

    # As a callback, so that all three take turns and meet the same load on the machine.
    options = {"epochs": EPOCHS, "callbacks": [peers_take_an_epoch], "progress": False}
    data = (x, y), (x[:1], y[:1])
    run = train(Residual(inputs, 10, width), data, loss=focal_loss, optimiser=rule, **options)
    times["r3jax"] = [row["seconds"] for row in run.history]
    rates = {name: count / statistics.median(each[1:]) for name, each in times.items()}
    return {
        "Examples × inputs, width": f"{count:,} × {inputs}, {width}",
        **rates,
        "Of the faster loop": f"{rates['r3jax'] / max(rates[name] for name in loops):.0%}",
        "Compile (s)": times["r3jax"][0] - count / rates["r3jax"],
    }


sizes = [(1280, 64, 256), (25_600, 784, 256), (256_000, 30, 32)]
show("Training: examples a second", [compare(*size) for size in sizes])
