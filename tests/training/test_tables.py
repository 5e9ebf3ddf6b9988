import pytest

from r3jax import report
from r3jax.training import Recipe, Table, run_table, tables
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
        (95, 96, ["fails", "not shown", "holds"]),
    ],
)
def test_verdicts_follow_the_numbers(rnl_first, rnl_last, expected):
    assert [
        each.split(": ")[1].split(".")[0] for each in table_of(rnl_first, rnl_last).verdicts()
    ] == expected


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
    monkeypatch.setattr(tables, "train", None)
    assert run_table("mnist-cnn", digits, **settings) == first
    assert [row.poster for row in first.rows] == [98.12, 98.68, 98.96, 99.03]
