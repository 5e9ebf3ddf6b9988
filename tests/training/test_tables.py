from dataclasses import replace

import chex
import pytest

from r3jax import report
from r3jax.training import Architecture, Recipe, Table, load, run_table, tables, train
from r3jax.training.tables import Row


def table_of(rnl_first, rnl_last, data="mnist"):
    accuracies = {"rnl rnl": 90, "rnl fcl": rnl_first, "fcl rnl": rnl_last, "fcl fcl": 98}
    rows = tuple(
        Row(tuple(name.split()), (mean - 0.1, mean + 0.1), 99.0)
        for name, mean in accuracies.items()
    )
    return Table("mnist-cnn", data, "paper", Recipe(), (128,), (0, 1), rows)


@pytest.mark.parametrize(
    ("rnl_first", "rnl_last", "expected"),
    [
        (97, 99, ["holds", "holds", "holds"]),
        (98.1, 97, ["holds", "not shown", "fails"]),
        (95, 96, ["fails", "fails", "holds"]),
        (97.7, 97.8, ["not shown", "not shown", "not shown"]),
    ],
)
def test_verdicts_follow_the_numbers(rnl_first, rnl_last, expected):
    assert [
        each.split(": ")[1].split(".")[0] for each in table_of(rnl_first, rnl_last).verdicts()
    ] == expected


def test_one_seed_carries_no_verdict():
    table = table_of(90, 99)
    rows = tuple(row._replace(accuracies=row.accuracies[:1]) for row in table.rows)
    verdicts = replace(table, rows=rows, seeds=(0,)).verdicts()
    assert [": not shown." in each for each in verdicts] == [True] * 3


def test_a_file_name_stays_text_in_every_format(tmp_path):
    table = table_of(97, 99, data=r"50%_$\bad$|<b>.csv")
    assert r"50\%\_\$\textbackslash{}bad\$\textbar{}" in report.table_latex(table)
    assert r"\$\\bad\$\|\<b\>" in report.table_markdown(table)
    assert "| FCL-RNL | 99.00 ± 0.14 | 2     | 99.00    |" in report.table_markdown(table)
    report.save_figure(report.plot_table(table), tmp_path / "table.png")
    assert (tmp_path / "table.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_finished_rows_are_skipped(digits, tmp_path, monkeypatch):
    settings = {"seeds": [3], "hidden": [8], "epochs": 1, "out": tmp_path, "progress": False}
    first = run_table("mnist-cnn", digits, **settings)
    monkeypatch.setattr(tables, "run_epochs", None)
    assert run_table("mnist-cnn", digits, **settings) == first
    assert [row.poster for row in first.rows] == [98.12, 98.68, 98.96, 99.03]


@pytest.mark.slow
def test_seeds_train_together_as_they_do_alone(digits, tmp_path, monkeypatch):
    options = {
        "epochs": 2,
        "optimiser": "sgd",
        "learning_rate": 1e-4,
        "dropout": 0.1,
        "shift": 1,
        "progress": False,
    }
    model = Architecture("mnist-mlp", "rnl fcl rnl", (8, 8))
    train(model, digits, seed=4, out=tmp_path / "rnl-fcl-rnl/seed-4", stop_after=1, **options)
    monkeypatch.setitem(tables.POSTER, "mnist-mlp", {"rnl fcl rnl": 0})
    run_table(
        "mnist-mlp", digits, seeds=(3, 4), hidden=(8, 8), together=True, out=tmp_path, **options
    )
    for seed in (3, 4):
        together = load(tmp_path / f"rnl-fcl-rnl/seed-{seed}")
        alone = train(model, digits, seed=seed, **options)
        chex.assert_trees_all_close(together.arrays, alone.arrays, atol=1e-5)
