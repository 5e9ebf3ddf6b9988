"""`r3jax figure1`."""

from dataclasses import dataclass
from pathlib import Path

from r3jax import report, storage
from r3jax.cli.parsing import Count, key_of
from r3jax.draws import describe_key
from r3jax.studies import figure1


@dataclass(frozen=True)
class Options:
    """Draw the R3Net paper's Figure 1, beside plain ReLU and orthonormal weights.

    Example: r3jax figure1 --out figures
    """

    out: Path = Path("figure1")
    """The folder for figure1.png, figure1.pdf and figure1.json."""
    samples: Count = 100_000
    """Pairs in each panel."""
    seed: int = 0


def run(options: Options) -> None:
    key = key_of(options.seed)
    options.out.mkdir(parents=True, exist_ok=True)
    clouds = figure1(key, options.samples)
    rows = [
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
    print(report.markdown(rows))
    path = options.out / "figure1.png"
    report.save_figure(report.plot_figure1(clouds), path, path.with_suffix(".pdf"))
    settings = {"seed": options.seed, **describe_key(key), "samples": len(clouds[0].before)}
    content = {"settings": settings, "panels": [cloud.numbers() for cloud in clouds]}
    storage.write_json(path.with_suffix(".json"), "figure1", content)
    print(f"\nWrote {path}, with a PDF and the numbers beside it.")
