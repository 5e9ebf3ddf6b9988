"""Each feature at a small size, a usual one and ten times that, in Python and as a command.

python scripts/benchmarks/bench_sizes.py
"""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from timing import command_seconds, seconds, show

import r3jax
from r3jax import datasets, queues, studies, training
from r3jax.classifier import R3NetClassifier, put_on_trial

Job = tuple[Callable[[], Any], str]  # the call, and the command that does the same
key, rng = jax.random.key(1), np.random.default_rng(1)


def examples(rows: int, folder: Path) -> datasets.Dataset:
    x = rng.integers(0, 256, (rows, 19, 23), np.uint8)
    np.savez(folder / "data.npz", x=x, y=x[:, 9, 9] % 7)
    return datasets.load(folder / "data.npz")


def study(samples: int, _: Path) -> Job:
    call = partial(r3jax.study, key, input_dim=50, widths=(90, 70), sigma=0.3, samples=samples)
    return call, f"study --input-dim 50 --widths 90 70 --sigma 0.3 --samples {samples}"


def figure1(samples: int, _: Path) -> Job:
    return partial(studies.figure1, key, samples), f"figure1 --samples {samples}"


def train(rows: int, folder: Path) -> Job:
    call = partial(training.train, "mnist-mlp", examples(rows, folder), epochs=1, progress=False)
    return call, f"train mnist-mlp --data {folder}/data.npz --epochs 1"


def queue(neurons: int, folder: Path) -> Job:
    w_plus, w_minus = rng.random((2, neurons, neurons)) / (2 * neurons)
    network = queues.Network(w_plus.tolist(), w_minus.tolist(), 1, 0.3)
    (folder / "network.json").write_text(json.dumps(network._asdict()))
    return partial(queues.simulate, key, network), f"queue {folder}/network.json"


def certify(rows: int, folder: Path) -> Job:
    data = examples(rows, folder)
    x, x_test = data.scaling.apply(data.train.x), data.scaling.apply(data.test.x[:1000])

    def call() -> Any:
        model = R3NetClassifier((600,), radius=0.6).fit(x, data.train.y)
        return put_on_trial(model, x_test, data.test.y[:1000], [0.5])

    return call, f"certify --data {folder}/data.npz --widths 600 --radii 0.5"


JOBS = {
    study: ("samples", (1000, 10**6, 10**7)),
    figure1: ("samples", (1000, 10**5, 10**6)),
    train: ("images", (500, 30_000, 300_000)),
    queue: ("neurons", (3, 30, 300)),
    certify: ("images", (500, 30_000, 300_000)),
}
table = []
for build, (unit, sizes) in JOBS.items():
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            call, command = build(size, Path(folder))
            jax.clear_caches()
            times = {"First call": seconds(call), "Warm": seconds(call)}
            times["Command"] = command_seconds(*command.split(), "--out", f"{folder}/out")
        table.append({"Job": build.__name__, "Size": f"{size:,} {unit}", **times})
show("Seconds. A command also starts Python, reads its input, plots and saves.", table)
