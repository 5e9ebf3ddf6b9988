"""Plots of perturbation studies: Figure 1, sweeps and histograms."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from r3jax.errors import InputError, one_of
from r3jax.report.figures import COLOURS, literal, new_figure

if TYPE_CHECKING:
    from r3jax.montecarlo import Summary
    from r3jax.studies import Cloud, Sweep

_AXES = {
    "sigma": "noise σ",
    "depth": "depth",
    "width": "width n",
    "layer": "layer",
    "weights": "weights",
}


def plot_figure1(clouds: Sequence["Cloud"]) -> Figure:
    """A column for each reading and a row for each width, with density on a log scale."""
    readings, widths = (
        list(dict.fromkeys(getattr(c, name) for c in clouds)) for name in ("reading", "width")
    )
    size = (3.1 * len(readings) + 0.9, 2.5 * len(widths) + 0.5)
    figure, panels = new_figure(len(widths), len(readings), size, sharex=True, sharey=True)
    grid = panels.reshape(len(widths), len(readings))
    edges, ends = (np.linspace(0, 3, 121), np.linspace(0, 4, 121)), np.array([0, 3])
    counts = [np.histogram2d(cloud.before, cloud.after, edges)[0].T for cloud in clouds]
    scale = LogNorm(1, max(2, *(each.max() for each in counts)))
    for cloud, count in zip(clouds, counts, strict=True):
        panel = grid[widths.index(cloud.width), readings.index(cloud.reading)]
        density = panel.pcolormesh(
            *edges, np.ma.masked_equal(count, 0), norm=scale, cmap=_pale_to_blue(), rasterized=True
        )
        (line,) = panel.plot(ends, ends, color="black", linewidth=1)
        (fit,) = panel.plot(
            ends, cloud.slope * ends + cloud.intercept, "--", color=COLOURS[1], linewidth=1.6
        )
        facts = f"$n$ = {cloud.width}\n{cloud.share_above:.1%} above\nslope {cloud.slope:.3f}"
        panel.text(
            0.04,
            0.97,
            facts,
            transform=panel.transAxes,
            va="top",
            fontsize=9,
        )
    for panel in panels:
        if not panel.has_data():
            panel.set_axis_off()
            panel.text(
                0.5,
                0.5,
                "no isometry\nexists for $n < m$",
                transform=panel.transAxes,
                ha="center",
                va="center",
                color="0.4",
            )
    for panel, reading in zip(grid[0], readings, strict=True):
        panel.set_title(reading, fontsize=11)
    for panel in grid[-1]:
        panel.set(xlabel=r"input distance $\Vert q_1 - q_2\Vert^2$", xlim=(0, 3), ylim=(0, 4))
    for panel in grid[:, 0]:
        panel.set_ylabel(r"output distance $\Vert y_1 - y_2\Vert^2$")
    figure.colorbar(
        density, ax=panels, shrink=0.5, label=f"pairs in a cell, of {len(clouds[0].before):,}"
    )
    figure.legend(
        [line, fit],
        ["output = input", "least-squares fit"],
        loc="outside lower center",
        ncols=2,
        frameon=False,
    )
    return figure


def plot_sweep(
    sweep: "Sweep", quantities: str | Sequence[str] | None = None, x: str | None = None
) -> Figure:
    """Means with bars of two standard errors, and the closed forms as dashed lines.

    `x` is sigma, depth, width, layer or weights: by default the first of them that varies. Each
    combination of the others is a series. Unless `x` is layer, the last layer is shown.
    """
    present = list(dict.fromkeys(row["quantity"] for row in sweep.rows))
    if not present:
        raise InputError("the sweep has no finished point: run it again to resume it")
    if quantities is None:
        quantities = [name for name in ("gain", "contraction", "kappa", "flips") if name in present]
    quantities = [one_of("quantity", name, present) for name in np.atleast_1d(quantities).tolist()]
    varying = [
        name for name in (*_AXES, "activation") if len({row[name] for row in sweep.rows}) > 1
    ]
    x = one_of("x", x or next((name for name in varying if name in _AXES), "sigma"), _AXES)
    others = [name for name in varying if name not in (x, "layer")]
    columns = min(len(quantities), 2)
    rows = -(-len(quantities) // columns)
    figure, panels = new_figure(rows, columns, (4.2 * columns + 1.5, 3.1 * rows))
    legend: dict[str, Any] = {}
    for panel, quantity in zip(panels, quantities, strict=False):
        series = defaultdict(list)
        for row in sweep.rows:
            if row["quantity"] == quantity and (x == "layer" or row["layer"] == row["depth"]):
                series[", ".join(_label(name, row[name]) for name in others) or "estimate"].append(
                    row
                )
        for at, (label, points) in enumerate(series.items()):
            many = len(series) > len(COLOURS)
            colour = colormaps["viridis"](at / len(series)) if many else COLOURS[at]
            legend |= _plot_series(panel, sorted(points, key=lambda row: row[x]), x, colour, label)
        panel.set(xlabel=_AXES[x], ylabel=f"mean {quantity}")
        _scale(panel, x, [row[x] for row in sweep.rows])
    for panel in panels[len(quantities) :]:
        panel.set_axis_off()
    labels = sorted(legend, key=lambda label: label.startswith("closed form"))
    figure.legend(
        [legend[label] for label in labels],
        labels,
        loc="outside right upper",
        frameon=False,
        fontsize=9,
    )
    return figure


def plot_histogram(summaries: Mapping[str, "Summary"]) -> Figure:
    """The distribution of each named summary, in a panel of its own."""
    figure, panels = new_figure(1, len(summaries), (3.2 * len(summaries), 2.8))
    for panel, (name, summary) in zip(panels, summaries.items(), strict=True):
        counts, edges = summary.histogram(60)
        if len(counts) and edges[-1] > edges[0]:
            panel.stairs(
                counts / counts.sum() / np.maximum(np.diff(edges), np.ptp(edges) / 500),
                edges,
                fill=True,
                alpha=0.7,
            )
        panel.axvline(float(summary.mean), color=COLOURS[1], label=f"mean {summary.mean:.4g}")
        panel.set(xlabel=literal(name), ylabel="density")
        panel.legend(frameon=False)
    return figure


def _pale_to_blue() -> Any:
    # Plain "Blues" starts at white, where the single points of the tails would vanish.
    return LinearSegmentedColormap.from_list("density", colormaps["Blues"](np.linspace(0.25, 1, 8)))


def _label(name: str, value: Any) -> str:
    return (
        literal(value)
        if isinstance(value, str)
        else f"{'σ' if name == 'sigma' else name} {value:g}"
    )


def _plot_series(
    panel: Any, points: list[dict[str, Any]], x: str, colour: Any, label: str
) -> dict[str, Any]:
    def column(name: str) -> np.ndarray:
        return np.array([row[name] for row in points], float)

    places = [literal(row[x]) for row in points] if x == "weights" else column(x)
    has_form = not np.isnan(column("closed_form")).all()
    joined = "" if has_form or x == "weights" else "-"
    errors = np.nan_to_num(2 * column("stderr"), posinf=0)
    drawn = {
        label: panel.errorbar(
            places,
            column("mean"),
            errors,
            fmt=f"o{joined}",
            markersize=3.5,
            linewidth=1,
            color=colour,
        )
    }
    if has_form:
        style = {"marker": "_", "markersize": 14} if len(points) == 1 or x == "weights" else {}
        panel.plot(
            places,
            column("closed_form"),
            "" if x == "weights" else "--",
            color=colour,
            linewidth=0 if x == "weights" else 1,
            **style,
        )
        drawn["closed form\n(wide limit past\nthe first block)"] = panel.plot(
            [], [], "--", color="0.3", linewidth=1
        )[0]
    return drawn


def _scale(panel: Any, x: str, values: list[Any]) -> None:
    if x == "weights":
        panel.tick_params(axis="x", rotation=30)
    elif x in ("sigma", "width") and None not in values and max(values) >= 8 * min(values):
        panel.set_xscale("log", base=10 if x == "sigma" else 2)
    elif x != "sigma":
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
