"""`r3jax demo`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from r3jax import datasets, storage
from r3jax.cli import figure1, tables
from r3jax.cli.parsing import Seed
from r3jax.training import Architecture, run_table

_R3NET = """R3Net: does one block shorten the distance between two inputs? Gain is their squared
distance after the block, over that before it. Above the figure's line, it exceeds 1.
"""
_RNL = "\nRandom Neural Layers (RNL), in every mix with fully connected layers (FCL).\n"
_NEXT = """
To try next:
  r3jax claims                  Test each statement of the R3Net paper.
  r3jax study --activation split scaled_relu --sigma-range 0.01 100 9 --out sweep
                                Compare the sign splitter with ReLU, from weak noise to strong.
  r3jax certify                 Train an R3Net that is provably robust, and attack it.
  r3jax tables mnist-mlp --recipe paper
                                Download MNIST, and set this table beside the poster's."""


@dataclass(frozen=True)
class Options:
    """Both papers in about a minute, with no download: Figure 1, and an RNL table on 8×8 digits.

    Example: r3jax demo --out demo
    """

    out: Path = Path("demo")
    """The folder for the figure and the table."""
    seed: Seed = 0


def run(options: Options) -> None:
    print(_R3NET, flush=True)
    figure1.run(figure1.Options(out=options.out, seed=options.seed))
    print(_RNL, flush=True)
    data, model = datasets.load("digits"), Architecture("mnist-mlp", hidden=(128, 128))
    changes: dict[str, Any] = {"batch_size": 32, "epochs": 30}
    identity = tables.table_settings(model, data, "tuned", **changes) | {"seed": options.seed}
    with storage.claim(options.out, "table", identity) as folder:
        table = run_table(model.model, data, seeds=[options.seed], hidden=model.hidden, **changes)
        tables.show(table.without_poster(), folder)
    one_image = 100 / len(data.test.y)
    print(f"\nOne test image is {one_image:.2f} points, so one seed cannot rank these rows.")
    print(_NEXT)
