"""`r3jax demo`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from r3jax import datasets, storage
from r3jax.cli import figure1, tables
from r3jax.training import Architecture, run_table


@dataclass(frozen=True)
class Options:
    """Both papers in about a minute, with no download: Figure 1, and an RNL table on 8×8 digits.

    Example: r3jax demo --out demo
    """

    out: Path = Path("demo")
    """The folder for the figure and the table."""
    seed: int = 0


def run(options: Options) -> None:
    print("R3Net: does one block shorten the distance between two inputs?\n", flush=True)
    figure1.run(figure1.Options(out=options.out, seed=options.seed))
    print("\nRandom Neural Layers: every mix with fully connected layers.\n", flush=True)
    data, model = datasets.load("digits"), Architecture("mnist-mlp", hidden=(128, 128))
    changes: dict[str, Any] = {"batch_size": 32, "epochs": 30}
    identity = tables.table_settings(model, data, "tuned", **changes) | {"seed": options.seed}
    with storage.claim(options.out, "table", identity) as folder:
        table = run_table(model.model, data, seeds=[options.seed], hidden=model.hidden, **changes)
        tables.show(table, folder)
