"""Figures in one style, made without pyplot, so that no window opens and no setting changes."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from r3jax import storage

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


class _ShownInNotebooks(Figure):
    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=110)
        return picture.getvalue()


def new_figure(
    rows: int, columns: int, size: tuple[float, float], **sharing: Any
) -> tuple[Figure, Any]:
    """A figure of `size` inches, and its axes as a flat array."""
    figure = _ShownInNotebooks(figsize=size, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **sharing).ravel()
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=COLOURS)
    return figure, panels


def literal(text: object) -> str:
    """A user's text, which Matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def save_figure(figure: Figure, *paths: storage.PathLike) -> None:
    """Write the figure whole, in the format of each path's suffix."""
    for path in paths:
        with storage.atomic(path) as scratch:
            figure.savefig(scratch, format=Path(path).suffix.lstrip(".") or "png", dpi=200)


def figure_writer(figure: Figure) -> Callable[[Path], None]:
    """What `storage.Folder.write` takes to save a figure."""
    return lambda path: save_figure(figure, path)
