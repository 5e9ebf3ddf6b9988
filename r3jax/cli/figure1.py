"""`r3jax figure1`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from r3jax import storage
from r3jax.cli.imports import importing_meanwhile
from r3jax.cli.parsing import Count, Seed, key_of
from r3jax.draws import describe_key
from r3jax.errors import whole_number
from r3jax.studies import Cloud, figure1


@dataclass(frozen=True)
class Options:
    """Draw the R3Net paper's Figure 1, beside plain ReLU and orthonormal weights.

    Example: r3jax figure1 --out figures
    """

    out: Path = Path("figure1")
    """The folder for figure1.png, figure1.pdf and figure1.json."""
    samples: Count = 100_000
    """Pairs in each panel."""
    seed: Seed = 0


def run(options: Options) -> None:
    key, samples = key_of(options.seed), whole_number("samples", options.samples)
    settings = {"seed": options.seed, **describe_key(key), "samples": samples}
    with storage.claim(options.out, "figure1", settings) as folder:
        with importing_meanwhile("r3jax.report"):
            clouds = figure1(key, samples)
        from r3jax import report

        print(report.markdown(_rows(clouds)))
        figure = report.figure_writer(report.plot_figure1(clouds))
        folder.write("figure1.png", figure)
        folder.write("figure1.pdf", figure)
        folder.write_record(panels=[cloud.numbers() for cloud in clouds])
    print(f"\nWrote {options.out / 'figure1.png'}, with a PDF and the numbers beside it.")


def _rows(clouds: list[Cloud]) -> list[dict[str, Any]]:
    return [
        {
            "Reading": cloud.reading,
            "n": cloud.width,
            "Above the line": f"{cloud.share_above:.1%}",
            "Mean gain": f"{cloud.mean_gain:.4f} ± {cloud.stderr:.4f}",
            "Closed form": f"{cloud.closed_form:.4f}",
            "Fitted slope": f"{cloud.slope:.3f}",
        }
        for cloud in clouds
    ]
