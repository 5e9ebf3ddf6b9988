"""What each release stored opens whole, and its unfinished jobs can be finished."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx

import r3jax
from r3jax import InputError, storage
from r3jax.classifier import R3NetClassifier
from r3jax.cli import main
from r3jax.studies import load_sweep
from r3jax.training import RNL, Architecture, Recipe, load, resume, train

STORED = Path(__file__).parent
EXPECTED = {
    version: json.loads((STORED / f"version_{version}/expected.json").read_text())
    for version in (1, 2)
}


def each_stored(kind, word=""):
    cases = [
        pytest.param(version, name, expected, id=f"{version}-{name}")
        for version in EXPECTED
        for name, expected in EXPECTED[version][kind].items()
        if word in name
    ]
    return pytest.mark.parametrize(("version", "name", "expected"), cases)


class Own(nnx.Module):
    def __init__(self, seed, activation=nnx.relu, speed=None):
        rngs = nnx.Rngs(seed)
        self.first = nnx.Linear(64, 8, rngs=rngs)
        self.norm = nnx.BatchNorm(8, momentum=0.9, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.last = RNL(8, 10, speed=speed, rngs=rngs)
        self.activation = activation

    def __call__(self, x):
        return self.last(self.dropout(self.activation(self.norm(self.first(x.reshape(-1, 64))))))


@pytest.fixture
def version():
    return 1


@pytest.fixture(autouse=True)
def in_a_copy(version, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / f"version_{version}", tmp_path / "copy"))


def data_of(name):
    return {"words": "words.csv", "codes": "codes.csv"}.get(name.split("_")[0], "digits")


def assert_same_outputs(run, name, expected, tolerance):
    x = run.test_set(data_of(name))[0][:6]
    np.testing.assert_allclose(run.logits(x), expected["logits"], atol=tolerance)
    assert run.predict(x).tolist() == expected["predicted"]
    assert run.test_accuracy == pytest.approx(expected["test_accuracy"], abs=tolerance)


@each_stored("runs")
def test_a_run_opens(name, expected, full_precision):
    run = load(name, Own(5) if "own" in name else None)
    assert run.history == expected["history"]
    assert_same_outputs(run, name, expected, 1e-4)
    assert run.evaluate(data_of(name)) == pytest.approx(run.history[-1]["test_accuracy"])


@each_stored("runs", "paused")
def test_a_paused_run_ends_as_it_would_have(name, expected):
    record = Path(name, "run.json").read_bytes()
    run = resume(name, data_of(name), Own(0) if "own" in name else None, progress=False)
    assert_same_outputs(run, name, expected["finished"], 1e-2)
    assert Path(name, "run.json").read_bytes() == record
    assert [entry.name for entry in Path(name, "checkpoints").iterdir()] == ["3"]


def test_the_stored_settings_are_arguments_of_train():
    settings = load("tuned_paused").settings
    model, recipe = Architecture(**settings["model"]), Recipe(**settings["recipe"])
    assert train(model, "digits", recipe, out="tuned_paused", progress=False).finished


def test_the_same_paper_command_resumes():
    line = "train mnist-mlp --layers rnl fcl rnl --hidden 8 8 --recipe paper --epochs 3"
    assert main([*line.split(), "--data", "digits", "--out", "paper_paused"]) == 0
    assert main(["resume", "words_paused", "--data", "words.csv"]) == 0
    assert load("paper_paused").finished and load("words_paused").finished


def test_a_changed_model_does_not_get_an_old_run():
    options = {"epochs": 3, "momentum": 0.97, "out": "own", "progress": False}
    assert len(train(Own(0, speed=25.0), "digits", **options).history) == 3
    for changed in (Own(0, speed=3.0), Own(0, lambda x: nnx.relu(-x), speed=25.0)):
        with pytest.raises(InputError, match="different run"):
            train(changed, "digits", **options)


@each_stored("sweeps")
def test_a_sweep_opens_and_resumes(name, expected, key):
    rows = expected
    assert load_sweep(name).rows == rows
    assert load_sweep(f"{name}_interrupted").rows == rows[: len(rows) // 2]
    setting = {"input_dim": 4, "widths": (4,), "sigma": [0.1, 1.0], "samples": 30_000}
    setting |= {"stderr": 1e-4, "progress": False, "out": f"{name}_interrupted"}
    if name == "sweep_own":
        with pytest.raises(InputError, match="computes something else"):
            r3jax.sweep(key, noise=lambda key, x: jax.random.normal(key, x.shape), **setting)
        setting["noise"] = lambda key, x: jax.random.normal(key, x.shape) ** 3
    found = r3jax.sweep(key, **setting).frame.query("quantity != 'log_gain'")
    np.testing.assert_allclose(found["mean"], [row["mean"] for row in rows], rtol=1e-3)


@each_stored("classifiers")
def test_a_classifier_opens(name, expected, digits):
    model = R3NetClassifier.load(f"classifiers/{name}.npz")
    x = pd.read_csv("words.csv").iloc[:6, :3] if name == "named" else digits.test.x[:6] / 16
    np.testing.assert_allclose(model.decision_function(x), expected["scores"], atol=1e-6)
    assert model.predict(x).tolist() == expected["predicted"]
    np.testing.assert_allclose(model.certified_radius(x), expected["certified"], rtol=1e-3)
    model.save("again.npz")
    assert R3NetClassifier.load("again.npz").get_params() == model.get_params()
    if name == "bernoulli":
        assert model.fit(digits.train.x.reshape(-1, 64), digits.train.y).score(*digits.test) > 0.8


@pytest.mark.parametrize("version", [2])
def test_the_classifier_of_certify_takes_raw_units(digits):
    accuracy = storage.read_json("certify/certify.json", "certify")["test_accuracy"]
    assert R3NetClassifier.load("certify/classifier.npz").score(*digits.test) == accuracy


@pytest.mark.parametrize("kind", ["table", "figure1", "claims", "queue", "certify"])
def test_a_record_keeps_all_that_it_held(kind):
    raw = json.loads(Path(kind, f"{kind}.json").read_text())
    record = storage.read_json(Path(kind, f"{kind}.json"), kind)
    assert raw.pop("settings", {}).items() <= record["settings"].items()
    assert all(record[name] == value for name, value in raw.items())


def test_the_runs_of_a_table_open():
    rows = storage.read_json("table/table.json", "table")["rows"]
    for row in rows[::7]:
        run = load(Path("table", "-".join(row["layers"]), "seed-0"))
        assert 100 * run.evaluate("words.csv") == pytest.approx(row["accuracies"][0])
