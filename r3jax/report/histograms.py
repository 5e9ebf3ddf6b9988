"""The distributions of a study's quantities."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from r3jax.report.figures import COLOURS, literal, own_or_new_panels

if TYPE_CHECKING:
    from r3jax.montecarlo import Summary


def plot_histogram(
    summaries: Mapping[str, "Summary"],
    *,
    overlay: bool = False,
    log_x: bool = False,
    log_y: bool = False,
    ax: Any = None,
) -> Figure:
    """The density of each named summary, with its mean.

    Args:
        summaries: Such as `{"gain": result.gain}`.
        overlay: Draw all in one panel, as a single `ax` also does.
        log_x: A logarithmic axis for the positive values, with the density for each decade.
        log_y: A logarithmic axis for the density, which shows the tails.
        ax: Matplotlib axes to draw on, one or one for each summary.
    """
    overlay = overlay or (ax is not None and np.size(ax) == 1)
    count = 1 if overlay else len(summaries)
    figure, panels = own_or_new_panels(ax, 1, count, (5, 3.2) if overlay else (3.2 * count, 2.8))
    for at, (name, summary) in enumerate(summaries.items()):
        panel = panels[0 if overlay else at]
        colour = COLOURS[at % len(COLOURS) if overlay else 0]
        counts, edges = summary.histogram(60, log=log_x)
        if len(counts) and edges[-1] > edges[0]:
            places = np.log10(edges) if log_x else edges
            density = counts / summary.count / np.maximum(np.diff(places), np.ptp(places) / 500)
            panel.stairs(density, edges, fill=True, alpha=0.35 if overlay else 0.6, color=colour)
        label = f"{literal(name)}: {_mean(summary)}" if overlay else _mean(summary)
        style = "-" if summary.resolved else ":"
        line = panel.axvline(float(summary.mean), color=colour, linestyle=style)
        line.set_label(f" {label}")  # a legend leaves out labels that start with an underscore
        panel.set(xlabel="value" if overlay else literal(name), ylabel="density")
        panel.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
        panel.legend(frameon=False, fontsize=9)
    return figure


def _mean(summary: "Summary") -> str:
    if summary.failures:
        return f"{summary.failures:,} samples failed"
    return f"mean {summary.mean:.4g}" + ("" if summary.resolved else " (unresolved)")
