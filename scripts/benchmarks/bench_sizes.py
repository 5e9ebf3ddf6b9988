"""Each feature at a small size, a usual one and ten times that, in Python and as a command.

python scripts/benchmarks/bench_sizes.py [JOB ...]
"""

import json
import sys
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
from r3jax.classifier import R3NetClassifier, R3NetRegressor, put_on_trial

Job = tuple[Callable[[], Any], str | None]  # the call, and any command that does the same
key, rng = jax.random.key(1), np.random.default_rng(1)


def examples(rows: int, folder: Path) -> datasets.Dataset:
    x = rng.integers(0, 256, (rows, 19, 23), np.uint8)
    np.savez(folder / "data.npz", x=x, y=x[:, 9, 9] % 7)
    return datasets.load(folder / "data.npz")


def study(samples: int, _: Path) -> Job:
    call = partial(r3jax.study, key, input_dim=50, widths=(90, 70), sigma=0.3, samples=samples)
    return call, f"study --input-dim 50 --widths 90 70 --sigma 0.3 --samples {samples}"


def own_parts(samples: int, _: Path) -> Job:
    own = {"activation": jax.nn.gelu, "statistics": {"dot": lambda pair: pair.y @ pair.dy}}
    return partial(study(samples, _)[0], **own), None


def pairs(samples: int, folder: Path) -> Job:
    data = examples(3000, folder)
    chosen = r3jax.Pairs(data.scaling.apply(data.train.x), data.train.y, same_class=True)
    grid = {"width": 90, "depth": [1, 3], "samples": samples, "progress": False}
    command = f"study --data {folder}/data.npz --pairs same_class --width 90 --depth 1 3"
    return partial(r3jax.sweep, key, pairs=chosen, **grid), f"{command} --samples {samples}"


def classify_table(rows: int, _: Path) -> Job:
    x = rng.standard_normal((rows, 37))
    model = R3NetClassifier((1000,), progress=False)
    return lambda: model.fit(x, x[:, :5].argmax(1)).predict_proba(x), None


def regress(rows: int, _: Path) -> Job:
    x = rng.standard_normal((rows, 37))
    model = R3NetRegressor((1000,), progress=False)
    return lambda: model.fit(x, np.sin(x[:, :2])).predict(x), None


def classify_images(rows: int, folder: Path) -> Job:
    data, model = examples(rows, folder), R3NetClassifier((500,), progress=False)
    return lambda: model.fit(*data.train).predict(data.test.x), None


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
        model = R3NetClassifier((600,), radius=0.6, epochs=2, progress=False).fit(x, data.train.y)
        return put_on_trial(model, x_test, data.test.y[:1000], [0.5])

    return call, f"certify --data {folder}/data.npz --widths 600 --epochs 2 --radii 0.5"


JOBS = {
    study: ("samples", (1000, 10**6, 10**7)),
    figure1: ("samples", (1000, 10**5, 10**6)),
    train: ("images", (500, 30_000, 300_000)),
    queue: ("neurons", (3, 30, 300)),
    certify: ("images", (500, 10_000, 100_000)),
    own_parts: ("samples", (1000, 10**6, 10**7)),
    pairs: ("samples", (1000, 10**5, 10**6)),
    classify_table: ("rows", (500, 10_000, 100_000)),
    regress: ("rows", (500, 10_000, 100_000)),
    classify_images: ("images", (500, 10_000, 100_000)),
}
table = []
for build, (unit, sizes) in JOBS.items():
    if sys.argv[1:] and build.__name__ not in sys.argv:
        continue
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            call, command = build(size, Path(folder))
            jax.clear_caches()
            times = {"First call": seconds(call), "Warm": seconds(call)}
            out = ("--out", f"{folder}/out")
            times["Command"] = command_seconds(*command.split(), *out) if command else ""
        table.append({"Job": build.__name__, "Size": f"{size:,} {unit}", **times})
show("Seconds. A command also starts Python, reads its input, plots and saves.", table)
