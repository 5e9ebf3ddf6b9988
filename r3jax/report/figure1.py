"""The R3Net paper's Figure 1."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure

from r3jax.report.figures import COLOURS, new_figure

if TYPE_CHECKING:
    from r3jax.studies import Cloud

_RIGHT, _TOP, _CELLS = 3, 4, 120


def plot_figure1(clouds: Sequence["Cloud"]) -> Figure:
    """A column for each reading and a row for each width, with density on a log scale."""
    readings, widths = (
        list(dict.fromkeys(getattr(c, name) for c in clouds)) for name in ("reading", "width")
    )
    figure, panels, colour_bar = _laid_out(len(widths), len(readings))
    grid = panels.reshape(len(widths), len(readings))
    ends, counts = np.array([0, _RIGHT]), [_counts(cloud) for cloud in clouds]
    scale = LogNorm(1, max(2, *(each.max() for each in counts)))
    for cloud, count in zip(clouds, counts, strict=True):
        panel = grid[widths.index(cloud.width), readings.index(cloud.reading)]
        density = panel.imshow(
            np.ma.masked_equal(count, 0),
            extent=(0, _RIGHT, 0, _TOP),
            origin="lower",
            aspect="auto",
            interpolation="none",
            norm=scale,
            cmap=_pale_to_blue(),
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
        panel.set_title(reading, fontsize=11, y=1)
    for panel in grid[-1]:
        panel.set_xlabel(r"input distance $\Vert q_1 - q_2\Vert^2$")
        panel.set(xlim=(0, _RIGHT), ylim=(0, _TOP), xticks=range(_RIGHT + 1))
    for panel in grid[:, 0]:
        panel.set_ylabel(r"output distance $\Vert y_1 - y_2\Vert^2$")
    figure.colorbar(density, colour_bar, label=f"pairs in a cell, of {len(clouds[0].before):,}")
    figure.legend(
        [line, fit],
        ["output = input", "least-squares fit"],
        loc="lower center",
        ncols=2,
        frameon=False,
    )
    return figure


def _laid_out(rows: int, columns: int) -> tuple[Figure, Any, Any]:
    """The figure, its panels and a colour bar. An automatic layout takes a sixth of the command."""
    line = rcParams["font.size"] / 72  # inches
    left, right, bottom, top = 4 * line, 7.5 * line, 6.5 * line, 2.5 * line
    width, height = left + 2.9 * columns + right, bottom + 2.3 * rows + top
    figure, panels = new_figure(rows, columns, (width, height), None, sharex=True, sharey=True)
    edges = left / width, bottom / height, 1 - right / width, 1 - top / height
    figure.subplots_adjust(*edges, wspace=0.1, hspace=0.1)
    return figure, panels, figure.add_axes((1 - 6 * line / width, 0.3, 1.3 * line / width, 0.45))


def _counts(cloud: "Cloud") -> np.ndarray:
    """[rows, columns]: the pairs in each cell of a panel."""
    row, column = (
        (cloud.after / _TOP * _CELLS).astype(int),
        (cloud.before / _RIGHT * _CELLS).astype(int),
    )
    cells = (row * _CELLS + column)[(row < _CELLS) & (column < _CELLS)]
    return np.bincount(cells, minlength=_CELLS**2).reshape(_CELLS, _CELLS)


def _pale_to_blue() -> Any:
    # Plain "Blues" starts at white, where the single points of the tails would vanish.
    return LinearSegmentedColormap.from_list("density", colormaps["Blues"](np.linspace(0.25, 1, 8)))
