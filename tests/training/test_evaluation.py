"""A trained model meets new files as users have them."""

import re

import numpy as np
import pandas as pd
import pytest

from r3jax import InputError, datasets
from r3jax.classifier import R3NetClassifier
from r3jax.cli import main
from r3jax.training import Architecture, load, train

MODEL = Architecture("mnist-mlp", "fcl fcl", (32,))


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    kind = np.arange(240) % 4
    frame = pd.DataFrame(rng.normal(size=(240, 4)) + 8 * np.eye(4)[kind], columns=list("abcd"))
    return (frame * [1, 50, 0.1, 3]).assign(Kind=np.array(["01", "02", "10", "X"])[kind])


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    place = tmp_path_factory.mktemp("table")
    table.assign(remarks="fine").to_csv(place / "all.csv", index=False)
    data = datasets.load(place / "all.csv", label="kind", drop="remarks")
    train(MODEL, data, epochs=60, out=place / "run", progress=False)
    return place / "run"


def saved(frame, tmp_path):
    frame.to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "new.csv"


@pytest.mark.parametrize("kept", [["01", "02", "10"], ["10"]])
def test_a_file_without_some_classes_is_scored_rightly(table, folder, tmp_path, kept):
    fresh = table.assign(a=table.a + 0.01)[table.Kind.isin(kept)]
    assert load(folder).evaluate(saved(fresh, tmp_path)) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.sort_values("b"),
        lambda frame: frame.iloc[:, ::-1],
        lambda frame: pd.concat([frame, frame.iloc[:100]]).assign(remarks="again"),
        lambda frame: frame.iloc[:-1],
    ],
)
def test_training_rows_are_never_test_rows(table, folder, tmp_path, change):
    run = load(folder)
    held_out = set(run.test_set(folder.parent / "all.csv")[0][:, 0])
    found = set(run.test_set(saved(change(table), tmp_path))[0][:, 0])
    assert len(held_out) == 48 and found <= held_out and len(found) >= 47


def test_a_file_of_training_rows_alone_is_refused(folder):
    data = datasets.load(folder.parent / "all.csv", label="kind", drop="remarks")
    with pytest.raises(InputError, match="trained on every row"):
        load(folder).evaluate((data.train.x, data.labels(data.train)))


def test_new_examples_may_repeat_old_ones_where_few_rows_are_possible(rng):
    x, new = rng.integers(0, 2, (200, 3)).astype(float), np.eye(3)[rng.integers(0, 3, 90)]
    run = train(MODEL, (x, x[:, 0]), epochs=1, progress=False)
    assert len(run.test_set((new, new[:, 0]))[0]) == 90
    assert len(run.test_set((x[::-1], x[::-1, 0]))[0]) == 40


def test_columns_are_matched_by_name(table, folder):
    from_frame = train(MODEL, (table[list("abcd")], table.Kind), epochs=1, progress=False)
    for run in (load(folder), from_frame):
        expected = run.logits(table[list("abcd")].to_numpy())
        for frame in (table[list("dcab")], table.iloc[:, ::-1].rename(columns=str.upper)):
            np.testing.assert_array_equal(run.logits(frame), expected)
        with pytest.raises(InputError, match="lacks the column 'b'"):
            run.predict(table.rename(columns={"b": "e"}))


@pytest.mark.parametrize("change", [lambda x: x * 3, lambda x: x - x.abs().max() / 2])
def test_no_noise_changes_nothing_outside_the_training_range(
    table, folder, tmp_path, capsys, change
):
    path = saved(change(table[list("abcd")]).assign(Kind=table.Kind), tmp_path)
    assert (
        main(["evaluate", str(folder), "--data", str(path), "--noise", "0", "--attack", "0"]) == 0
    )
    shares = re.findall(r"[\d.]+%", capsys.readouterr().out)
    assert len(shares) == 3 and len(set(shares)) == 1


@pytest.mark.parametrize("source", ["digits", "table"])
def test_the_classifier_of_certify_takes_the_units_of_its_data(source, table, tmp_path, capsys):
    if source == "table":
        source = str(saved(table.rename(columns={"Kind": "label"}), tmp_path))
    options = [
        "certify",
        "--widths",
        "64",
        "--radius",
        "0",
        "--radii",
        "0",
        "--examples",
        "8",
        "--data",
    ]
    assert main([*options, source, "--out", str(tmp_path / "out")]) == 0
    data, model = datasets.load(source), R3NetClassifier.load(tmp_path / "out/classifier.npz")
    accuracy = model.score(data.test.x, data.labels(data.test))
    assert accuracy > 0.9 and f"{accuracy:.2%}" in capsys.readouterr().out
