"""Writes a file of every stored format, with what it must give.

Run it under a release before a format changes. version_1 is from 0.1.0 (commit 2b98c80), and
version_2 from 0.2.0 (commit 3bbe7b1).

python write.py version_N
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
import pandas as pd
from flax import nnx

import r3jax
from r3jax import datasets, montecarlo, r3net
from r3jax.classifier import R3NetClassifier
from r3jax.cli import main
from r3jax.training import RNL, Architecture, train


class Own(nnx.Module):
    def __init__(self, seed):
        rngs = nnx.Rngs(seed)
        self.first = nnx.Linear(64, 8, rngs=rngs)
        self.norm = nnx.BatchNorm(8, momentum=0.9, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.last = RNL(8, 10, rngs=rngs)

    def __call__(self, x):
        return self.last(self.dropout(nnx.relu(self.norm(self.first(x.reshape(-1, 64))))))


def spiky(key, x):
    return jax.random.normal(key, x.shape) ** 3


def write_tables():
    rng = np.random.default_rng(0)
    kind = np.arange(90) % 3
    frame = pd.DataFrame(rng.normal(size=(90, 3)) + 3 * np.eye(3)[kind], columns=["Aa", "b", "C"])
    frame = (frame * [1, 100, 0.01]).round(5)
    frame.assign(label=np.array(["ash", "elm", "oak"])[kind]).to_csv("words.csv", index=False)
    frame.assign(label=np.array(["01", "02", "10"])[kind]).to_csv("codes.csv", index=False)


def outputs(run, x):
    return {
        "logits": run.logits(x).tolist(),
        "predicted": run.predict(x).tolist(),
        "history": run.history,
        "test_accuracy": run.test_accuracy,
    }


def write_runs():
    mlp = Architecture("mnist-mlp", "rnl fcl rnl", (8, 8))
    cnn = Architecture("mnist-cnn", "rnl fcl", (4,))
    jobs = {
        "tuned": (lambda: mlp, "digits", "tuned", None),
        "tuned_paused": (lambda: mlp, "digits", "tuned", 2),
        "paper": (lambda: mlp, "digits", "paper", None),
        "paper_paused": (lambda: mlp, "digits", "paper", 2),
        "cnn_paused": (lambda: cnn, "digits", "tuned", 2),
        "cnn_paper": (lambda: cnn, "digits", "paper", None),
        "words": (lambda: mlp, "words.csv", "tuned", None),
        "words_paused": (lambda: mlp, "words.csv", "tuned", 2),
        "codes_paused": (lambda: mlp, "codes.csv", "tuned", 2),
        "own": (lambda: Own(0), "digits", "tuned", None),
        "own_paused": (lambda: Own(0), "digits", "tuned", 2),
    }
    expected = {}
    for name, (model, source, recipe, pause) in jobs.items():
        data, options = datasets.load(source), {"epochs": 3, "progress": False}
        run = train(model(), data, recipe, out=name, stop_after=pause, **options)
        expected[name] = outputs(run, data.test.x[:6])
        if pause:
            with tempfile.TemporaryDirectory() as scratch:
                copy = shutil.copytree(name, Path(scratch, name))
                run = train(model(), data, recipe, out=copy, **options)
            expected[name]["finished"] = outputs(run, data.test.x[:6])
    return expected


def write_sweeps():
    key, estimate = jax.random.key(0), montecarlo.estimate_eagerly
    shared = {"input_dim": 4, "widths": (4,), "sigma": [0.1, 1.0], "samples": 30_000}
    shared |= {"stderr": 1e-4, "progress": False}
    expected = {}
    for name, own in {"sweep": {}, "sweep_own": {"noise": spiky}}.items():
        expected[name] = r3jax.sweep(key, out=name, **shared, **own).rows
        calls = []

        def interrupted(*arguments, calls=calls, **options):
            calls.append(1)
            if len(calls) == 7:
                raise KeyboardInterrupt
            return estimate(*arguments, **options)

        with patch.object(montecarlo, "estimate_eagerly", interrupted):
            try:
                r3jax.sweep(key, out=f"{name}_interrupted", **shared, **own)
            except KeyboardInterrupt:
                continue
    return expected


def write_classifiers():
    digits, frame = datasets.load("digits"), pd.read_csv("words.csv")
    images = digits.train.x / 16, digits.train.y, digits.test.x[:6] / 16
    rows = images[0].reshape(-1, 64), images[1], images[2].reshape(-1, 64)
    table = frame.iloc[:, :3], frame["label"], frame.iloc[:6, :3]
    jobs = {
        "dense": (R3NetClassifier((32,)), rows),
        "deep": (R3NetClassifier((16, 32)), rows),
        "windows": (R3NetClassifier((64,)), images),
        "windows_deep": (R3NetClassifier((32, 16)), images),
        "transform": (R3NetClassifier((64,), weights="signed_hadamard"), rows),
        "bernoulli": (R3NetClassifier((16,), weights=r3net.Bernoulli(0.1)), rows),
        "radius": (R3NetClassifier((32,), radius=0.3), rows),
        "named": (R3NetClassifier((8,)), table),
    }
    expected = {}
    for name, (model, (x, y, probe)) in jobs.items():
        model.fit(x, y).save(f"classifiers/{name}.npz")
        expected[name] = {
            "scores": model.decision_function(probe).tolist(),
            "predicted": model.predict(probe).tolist(),
            "certified": model.certified_radius(probe).tolist(),
        }
    return expected


def write_commands():
    for line in (
        "tables mnist-mlp --data words.csv --hidden 2 2 --epochs 1 --seeds 0 --out table",
        "figure1 --samples 200 --out figure1",
        "claims --samples 2000 --out claims",
        "queue --replicas 8 --out queue",
        "certify --widths 16 --radii 0 0.2 --examples 20 --out certify",
    ):
        assert main(line.split()) == 0


Path(sys.argv[1]).mkdir()
os.chdir(sys.argv[1])
write_tables()
found = {"runs": write_runs(), "sweeps": write_sweeps(), "classifiers": write_classifiers()}
Path("expected.json").write_text(json.dumps(found))
write_commands()
for picture in [*Path().rglob("*.png"), *Path().rglob("*.pdf")]:
    picture.unlink()
for marker in Path().rglob("commit_success.txt"):  # Orbax writes an absolute path there
    marker.write_text("")
