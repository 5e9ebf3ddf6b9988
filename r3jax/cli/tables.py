"""`r3jax tables`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from r3jax import devices, report, storage
from r3jax.cli.parsing import given
from r3jax.cli.train import ModelOptions
from r3jax.errors import one_of
from r3jax.training import Table, run_table
from r3jax.training.tables import POSTER_DATA


@dataclass(frozen=True)
class Options(ModelOptions):
    """Train every row of one of the poster's tables, and judge the poster's conclusion.

    Example: r3jax tables mnist-mlp --recipe paper --data mnist --seeds 0 1 2 --out runs/mlp
    """

    seeds: tuple[int, ...] = (0, 1, 2)
    together: bool | None = None
    """Train a row's seeds under one vmap. By default, for the MLP on an accelerator."""
    out: Path | None = None
    """A folder for the runs, which are skipped once finished, and the table in five formats."""


def run(options: Options) -> None:
    data = options.source.load(POSTER_DATA[one_of("model", options.model, POSTER_DATA)])
    settings: dict[str, Any] = {
        "seeds": options.seeds,
        "hidden": options.hidden,
        "together": options.together,
        "out": options.out,
    }
    show(
        run_table(options.model, data, options.recipe, **settings, **given(options.changes)),
        options.out,
    )


def show(table: Table, out: Path | None) -> None:
    """Print a table, and write it in every format."""
    if not devices.is_main_host():
        return
    print(text := report.table_markdown(table))
    if out:
        storage.write_text(out / "table.md", text)
        storage.write_text(out / "table.tex", report.table_latex(table))
        storage.write_csv(out / "table.csv", report.table_rows(table))
        storage.write_json(out / "table.json", "table", table.record())
        report.save_figure(report.plot_table(table), out / "table.png")
        print(f"Wrote {out / 'table.md'}, with LaTeX, CSV and a plot beside it.")
