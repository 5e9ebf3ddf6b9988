"""Time to 55% certified accuracy at radius 1.58 on MNIST, beside deel-torchlip.

Both get the same loss, schedule and centred inputs. Each takes the quickest of its settings that
passes on 10,000 held-out training images. Imports are not timed.

python scripts/benchmarks/bench_certified.py mnist
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from deel import torchlip
from timing import show

import r3jax.classifier.robust  # noqa: F401
from r3jax import datasets
from r3jax.classifier import R3NetClassifier

RADIUS, GOAL, BATCH_SIZE = 1.58, 0.55, 256
Certify = Callable[[np.ndarray, np.ndarray], float]

data = datasets.load(sys.argv[1] if len(sys.argv) > 1 else "mnist")
x, x_test = (data.scaling.apply(each.x).reshape(-1, 784) for each in (data.train, data.test))
y = data.train.y.astype(np.int64)


def with_r3jax(width: int, epochs: int, activation: str) -> Certify:
    model = R3NetClassifier((width, width), activation=activation, radius=RADIUS, epochs=epochs)
    model.set_params(progress=False)
    model.fit(x[:-10_000], y[:-10_000])
    return lambda x, y: np.mean((model.predict(x) == y) & (model.certified_radius(x) >= RADIUS))


def with_torchlip(width: int, epochs: int, rate: float) -> Certify:
    torch.manual_seed(0)
    mean = x[:-10_000].mean(0)
    inputs, labels = torch.from_numpy(x[:-10_000] - mean), torch.from_numpy(y[:-10_000])
    layers = [torchlip.SpectralLinear(m, width) for m in (784, width)]
    body = torch.nn.Sequential(layers[0], torchlip.GroupSort2(), layers[1], torchlip.GroupSort2())
    head = torch.nn.Linear(width, 10)

    def distances(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        scores, own = head(body(x)), torch.nn.functional.one_hot(y, 10)
        slopes = (head.weight[:, None] - head.weight[None]).square().sum(-1).add(1e-12).sqrt()
        return (scores.gather(1, y[:, None]) - scores) / (slopes[y] + own) + 1e3 * own

    def cross_entropy(shortfalls: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.pad(shortfalls / 0.115, (0, 1)).logsumexp(1)

    optimiser = torch.optim.Adam([*body.parameters(), *head.parameters()], rate, fused=True)
    batches = [b for _ in range(epochs) for b in torch.randperm(len(labels)).split(BATCH_SIZE)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, len(batches), pct_start=0.1, anneal_strategy="linear", cycle_momentum=False
    )
    for batch in batches:
        found = distances(inputs[batch], labels[batch])
        bounded = -torch.expm1(-0.3 * cross_entropy(RADIUS - found))
        optimiser.zero_grad()
        (bounded + 0.1 * cross_entropy(0.3 * RADIUS - found)).mean().backward()
        optimiser.step()
        schedule.step()
    body.eval()

    @torch.no_grad()
    def certify(x: np.ndarray, y: np.ndarray) -> float:
        stretch = np.prod([np.linalg.norm(layer.weight.double(), 2) for layer in layers])
        found = distances(torch.from_numpy(x - mean), torch.from_numpy(y).long()).min(1).values
        return float((found / stretch >= RADIUS).float().mean())

    return certify


def note_compilation(event: str, start: float, end: float, **_: Any) -> None:
    if "/compile/" in event:
        compiling.append((start, end))


def seconds_of_compilation() -> float:
    """Traces lie within each other, so each moment is counted once."""
    total = reached = 0.0
    for start, end in sorted(compiling):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return total


def quickest(name: str, trainers: list[partial]) -> dict[str, Any]:
    passed = []
    for trainer in trainers:
        jax.clear_caches()
        compiling.clear()
        began = time.perf_counter()
        certify = trainer()
        taken, compiled = time.perf_counter() - began, seconds_of_compilation()
        share = certify(x[-10_000:], y[-10_000:])
        print(f"{name} {trainer.args}: {share:.2%} in {taken:.1f} s", flush=True)
        passed += [(taken - compiled, compiled, trainer.args, certify)] * int(share >= GOAL)
    taken, compiled, setting, certify = min(passed, key=lambda each: each[0])
    row = {"Library": name, "Setting": setting, "Test": f"{certify(x_test, data.test.y):.2%}"}
    return row | {"Training (s)": taken, "Compile (s)": compiled}


compiling: list[tuple[float, float]] = []
jax.monitoring.register_event_time_span_listener(note_compilation)
ours = [(128, 2, "split"), (256, 1, "split"), (64, 2, "maxmin"), (128, 1, "maxmin")]
theirs = [(*size, rate) for size in ((64, 1), (64, 2), (128, 1)) for rate in (0.03, 0.06)]
rows = [
    quickest("r3jax", [partial(with_r3jax, *each) for each in ours]),
    quickest("deel-torchlip", [partial(with_torchlip, *each) for each in theirs]),
]
show("A setting is the width of two layers, the epochs, and the activation or the rate", rows)
