"""`r3jax tables`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from r3jax import report, storage
from r3jax.cli.parsing import Maybe, given
from r3jax.cli.train import ModelOptions
from r3jax.datasets import Dataset
from r3jax.training import Architecture, Table, named_recipe, run_table
from r3jax.training.data_of_run import identify
from r3jax.training.sizing import sized_recipe


@dataclass(frozen=True)
class Options(ModelOptions):
    """Train every row of one of the poster's tables, and judge the poster's conclusion.

    Example: r3jax tables mnist-mlp --recipe paper --data mnist --seeds 0 1 2 --out runs/mlp
    """

    seeds: tuple[int, ...] = (0, 1, 2)
    """Each row is trained once from each. A verdict needs at least two."""
    together: Maybe[bool] = None
    """Train a row's seeds under one vmap. By default, for the MLP on an accelerator."""
    out: Maybe[Path] = None
    """A folder for the runs, which are skipped once finished, and the table in five formats."""


def run(options: Options) -> None:
    architecture = Architecture(options.model, hidden=options.hidden)
    data = options.source.load(architecture.usual_data)
    changes = given(options.changes)
    identity = table_settings(architecture, data, options.recipe, **changes)
    settings = {name: getattr(options, name) for name in ("seeds", "hidden", "together", "out")}
    with storage.claim(options.out, "table", identity) as folder:
        show(run_table(options.model, data, options.recipe, **settings, **changes), folder)


def table_settings(
    architecture: Architecture, data: Dataset, recipe: str, **changes: Any
) -> dict[str, Any]:
    """What identifies a table. Its seeds do not, since each keeps its runs in its own folders."""
    named = named_recipe(recipe, architecture.model, **changes)
    return {
        "model": architecture.model,
        "hidden": architecture.hidden,
        "recipe": asdict(sized_recipe(named, data, is_own_model=False)),
        "data": identify(data),
    }


def show(table: Table, folder: storage.Folder) -> None:
    """Print a table, and write it in every format."""
    print(text := report.table_markdown(table))
    if folder.path:
        folder.write("table.md", storage.write_text, text)
        folder.write("table.tex", storage.write_text, report.table_latex(table))
        folder.write("table.csv", storage.write_csv, report.table_rows(table))
        folder.write("table.png", report.figure_writer(report.plot_table(table)))
        folder.write_record(**table.record())
        print(f"Wrote {folder.path / 'table.md'}, with LaTeX, CSV and a plot beside it.")
