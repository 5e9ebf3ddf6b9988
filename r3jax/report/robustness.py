"""Accuracy against the radius of a perturbation."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from r3jax.report.figures import COLOURS, own_or_new_panels


def plot_robustness(rows: Sequence[Mapping[str, float]], *, ax: Any = None) -> Figure:
    """Clean, attacked and certified accuracy, from the `rows` of a `classifier.Trial`."""
    figure, (panel,) = own_or_new_panels(ax, 1, 1, (6, 3.8))
    rows = sorted(rows, key=lambda row: row["radius"])
    radii = [row["radius"] for row in rows]
    curves = {
        name: [100 * row[name] for row in rows] for name in ("clean", "attacked", "certified")
    }
    for (name, values), style in zip(curves.items(), (":", "o-", "s-"), strict=True):
        panel.plot(radii, values, style, markersize=4, label=name)
    between = curves["certified"], curves["attacked"]
    panel.fill_between(radii, *between, color=COLOURS[2], alpha=0.12, label="true robust accuracy")
    panel.set(xlabel="ℓ₂ radius", ylabel="accuracy (%)", ylim=(0, 102))
    panel.legend(frameon=False)
    return figure
