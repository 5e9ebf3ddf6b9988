"""Figures in one style, made without pyplot, so that no window opens and no setting changes."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from r3jax import storage
from r3jax.errors import InputError

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# TrueType, since many journals refuse Matplotlib's usual Type 3 fonts.
_FONTS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}


class _ShownInNotebooks(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(_FONTS):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=110)
        return picture.getvalue()


def new_figure(
    rows: int, columns: int, size: tuple[float, float], layout: Any = "constrained", **sharing: Any
) -> tuple[Figure, Any]:
    """A figure of `size` inches, and its axes as a flat array."""
    figure = _ShownInNotebooks(figsize=size, layout=layout)
    panels = figure.subplots(rows, columns, squeeze=False, **sharing).ravel()
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=COLOURS)
    return figure, panels


def own_or_new_panels(
    ax: Any, rows: int, columns: int, size: tuple[float, float], count: int | None = None
) -> tuple[Any, Any]:
    """The user's axes or, with None, the first `count` panels of a new figure."""
    count = count or rows * columns
    if ax is None:
        figure, panels = new_figure(rows, columns, size)
        for panel in panels[count:]:
            panel.remove()
        return figure, panels[:count]
    if np.size(ax) != count:
        raise InputError(f"this plot has {count} panels: give ax that many axes, not {np.size(ax)}")
    return np.ravel(ax)[0].figure, np.ravel(ax)


def literal(text: object) -> str:
    """A user's text, which Matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def save_figure(figure: Figure, *paths: storage.PathLike) -> None:
    """Write the figure whole, in the format of each path's suffix."""
    for path in paths:
        with storage.atomic(path) as scratch, matplotlib.rc_context(_FONTS):
            figure.savefig(scratch, format=Path(path).suffix.lstrip(".") or "png", dpi=200)


def figure_writer(figure: Figure) -> Callable[[Path], None]:
    """What `storage.Folder.write` takes to save a figure."""

    def write(path: Path) -> None:
        save_figure(figure, path)
        figure.set_layout_engine(None)  # a second format keeps the layout, which takes long

    return write
