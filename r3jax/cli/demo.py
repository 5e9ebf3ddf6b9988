"""`r3jax demo`."""

from dataclasses import dataclass
from pathlib import Path

from r3jax.cli import figure1, tables
from r3jax.training import run_table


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
    table = run_table(
        "mnist-mlp", "digits", seeds=[options.seed], hidden=(128, 128), batch_size=32, epochs=30
    )
    tables.show(table, options.out)
