"""A sweep's means against one factor. Colour, line style and panels carry the others."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullFormatter

from r3jax.errors import InputError, one_of
from r3jax.report.figures import COLOURS, literal, own_or_new_panels

if TYPE_CHECKING:
    from r3jax.studies import Sweep

Row = dict[str, Any]

_NUMERIC = {"sigma": "noise σ", "depth": "depth", "width": "width n", "input_dim": "inputs m"}
_FACTORS = _NUMERIC | {name: name for name in ("weights", "activation", "noise", "network")}
_STYLES: tuple[Any, ...] = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"))
_BANDS = {0.5: ("q25", "q75"), 0.98: ("q01", "q99")}
_MOST_COLUMNS, _MOST_NAMED_COLOURS = 4, 9


class _Factor(NamedTuple):
    """Some columns of the table, and the combinations of values that they take."""

    names: tuple[str, ...]
    levels: list[tuple[Any, ...]]

    @classmethod
    def of(cls, names: Sequence[str], rows: list[Row]) -> "_Factor":
        levels = list(dict.fromkeys(tuple(row.get(name) for name in names) for row in rows))
        is_numeric = all(isinstance(value, int | float) for level in levels for value in level)
        return cls(tuple(names), sorted(levels) if is_numeric else levels)

    def level_of(self, row: Row) -> int:
        return self.levels.index(tuple(row.get(name) for name in self.names))

    def label(self, index: int) -> str:
        def named(name: str, value: Any) -> str:
            is_number = isinstance(value, int | float)
            return f"{_FACTORS[name]} = {value:.3g}" if is_number else literal(value)

        return ", ".join(map(named, self.names, self.levels[index]))


def plot_sweep(
    sweep: "Sweep",
    quantities: str | Sequence[str] | None = None,
    x: str | None = None,
    *,
    colour: str | None = None,
    band: float | None = None,
    log_x: bool | None = None,
    log_y: bool = False,
    ax: Any = None,
) -> Figure:
    """Means with their 95% intervals, beside the closed forms. Unresolved means are hollow.

    Args:
        sweep: What `sweep` or `load_sweep` returned.
        quantities: Names of quantities or statistics. Each gets its own panels.
        x: A factor of the sweep, by default the first that varies; or "layer" for every block.
        colour: The factor that colour shows, by default the one with most values. One more with up
            to four values gets line styles, and the others get panels.
        band: Shade the middle 0.5 or 0.98 of the samples.
        log_x: By default, sizes that span a factor of 8 get a logarithmic axis.
        log_y: A logarithmic axis for the quantities.
        ax: Matplotlib axes to draw on, one for each panel.
    """
    shown = _quantities(sweep, quantities, ax)
    if band not in (None, *_BANDS):
        raise InputError(f"band must be 0.5 or 0.98, not {band!r}")
    varying = [name for name in _FACTORS if len(_Factor.of([name], sweep.rows).levels) > 1]
    is_deep = any(row["depth"] > 1 for row in sweep.rows)
    usual = "layer" if is_deep else "noise" if sweep.rows[0]["sigma"] is None else "sigma"
    x = one_of("x", x or next(iter(varying), usual), [*_FACTORS, "layer"])
    rows = [row for row in sweep.rows if x == "layer" or row["layer"] == row["depth"]]
    colours, styles, facets = _channels([name for name in varying if name != x], colour, rows)

    count = len(shown) * len(facets.levels)
    columns = min(len(facets.levels), _MOST_COLUMNS) if facets.names else min(count, 2)
    height = -(-count // columns)
    figure, panels = own_or_new_panels(ax, height, columns, (3.6 * columns + 2, 3 * height), count)
    series = defaultdict(list)
    for row in rows:
        if row["quantity"] in shown:
            place = shown.index(row["quantity"]) * len(facets.levels) + facets.level_of(row)
            series[place, colours.level_of(row), styles.level_of(row)].append(row)
    palette = _palette(colours)
    for place, panel in enumerate(panels if ax is None else ()):
        if facet := place % len(facets.levels):
            panel.sharey(panels[place - facet])
    for (place, shade, style), points in series.items():
        _draw(panels[place], points, x, palette[shade], _STYLES[style], band)
    for place, panel in enumerate(panels):
        quantity, facet = divmod(place, len(facets.levels))
        panel.set(xlabel=_FACTORS.get(x, x), ylabel=f"mean {literal(shown[quantity])}")
        own = [row for (at, *_), points in series.items() if at == place for row in points]
        lost = sum(not np.isfinite(row["mean"]) for row in own)
        note = f" ({lost} of the means are not finite)" if lost else ""
        panel.set_title(facets.label(facet) + note, fontsize=9 if lost else 10)
        panel.set_yscale("log" if log_y else "linear")
        _scale_x(panel, x, [row.get(x) for row in rows], log_x)
    drawn = [row for points in series.values() for row in points]
    if keys := _legend(colours, palette, styles, drawn, band):
        owner = figure if ax is None else panels[-1]
        where = "outside right upper" if ax is None else "best"
        owner.legend(list(keys.values()), list(keys), loc=where, frameon=False, fontsize=9)
    return figure


def _quantities(sweep: "Sweep", wanted: str | Sequence[str] | None, ax: Any) -> list[str]:
    present = list(dict.fromkeys(row["quantity"] for row in sweep.rows))
    if not present:
        raise InputError("the sweep has no finished point: run it again to resume it")
    if wanted is None:
        usual = [name for name in ("gain", "contraction", "kappa", "flips") if name in present]
        own = present[present.index("expanded") + 1 :]
        wanted = usual + [name for name in own if name not in (*usual, "log_gain")]
        wanted = wanted if ax is None else wanted[:1]
    return [one_of("quantity", name, present) for name in np.atleast_1d(wanted).tolist()]


def _channels(names: list[str], colour: str | None, rows: list[Row]) -> list[_Factor]:
    """The factors that colour, line style and panels show."""
    names = sorted(names, key=lambda name: -len(_Factor.of([name], rows).levels))
    coloured = names[:1] if colour is None else [one_of("colour", colour, names)]
    others = [name for name in names if name not in coloured]
    styled = [name for name in others[::-1] if len(_Factor.of([name], rows).levels) <= len(_STYLES)]
    left = [name for name in others if name not in styled[:1]]
    return [_Factor.of(each, rows) for each in (coloured, styled[:1], left)]


def _palette(colours: _Factor) -> list[Any]:
    count = len(colours.levels)
    if count > len(COLOURS) or (count > 3 and colours.names[0] in _NUMERIC):
        return list(colormaps["viridis"](np.linspace(0, 0.9, count)))
    return list(COLOURS)


def _draw(
    panel: Any, points: list[Row], x: str, colour: Any, style: tuple[str, str], band: float | None
) -> None:
    is_numeric = all(isinstance(row.get(x), int | float) for row in points)
    points = sorted(points, key=lambda row: row[x]) if is_numeric else points

    def column(name: str) -> np.ndarray:
        values = np.array([row.get(name) for row in points], float)
        return np.where(np.isfinite(values), values, np.nan)

    places = column(x) if is_numeric else np.array([literal(row.get(x)) for row in points])
    mean, (line, marker), unresolved = column("mean"), style, column("resolved") == 0
    dots = {"marker": marker, "markersize": 4, "color": colour, "linestyle": "none"}
    panel.plot(places, mean, linestyle=line if is_numeric else "none", linewidth=1.4, color=colour)
    panel.plot(places[~unresolved], mean[~unresolved], **dots)
    panel.plot(places[unresolved], mean[unresolved], markerfacecolor="white", **dots)
    # Rows of earlier releases have a standard error, and no interval.
    reach = np.where(np.isnan(column("resolved")), 2 * column("stderr"), np.nan)
    low, high = np.fmax(column("low"), mean - reach), np.fmin(column("high"), mean + reach)
    panel.vlines(places, low, high, color=colour, linewidth=1)
    if band:
        edges = map(column, _BANDS[band])
        if is_numeric and len(points) > 1:
            panel.fill_between(places, *edges, color=colour, alpha=0.13, linewidth=0)
        else:
            panel.vlines(places, *edges, color=colour, alpha=0.2, linewidth=8)
    if not np.isnan(form := column("closed_form")).all():
        ticks = {} if is_numeric and len(points) > 1 else {"marker": "_", "linestyle": "none"}
        panel.plot(places, form, color=colour, linewidth=0.5, markersize=14, zorder=1.5, **ticks)


def _scale_x(panel: Any, x: str, values: list[Any], log_x: bool | None) -> None:
    if not all(isinstance(value, int | float) for value in values):
        panel.tick_params(axis="x", rotation=30)
        panel.margins(x=0.2)
    elif log_x or (log_x is None and x != "layer" and max(values) >= 8 * min(values) > 0):
        panel.set_xscale("log", base=10 if x == "sigma" else 2)
        panel.xaxis.set_minor_formatter(NullFormatter())
        if x != "sigma":
            panel.xaxis.set_major_formatter("{x:g}")
    elif x != "sigma":
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _legend(
    colours: _Factor, palette: list[Any], styles: _Factor, drawn: list[Row], band: float | None
) -> dict[str, Any]:
    """A key for each colour and each style, not for each series. A long ramp names a few."""
    keys: dict[str, Any] = {}
    count = len(colours.levels) if colours.names else 0
    is_ramp = count > _MOST_NAMED_COLOURS and colours.names[0] in _NUMERIC
    for at in np.linspace(0, count - 1, _MOST_NAMED_COLOURS if is_ramp else count).astype(int):
        keys[f" {colours.label(at)}"] = Patch(color=palette[at])
    for at, (line, marker) in enumerate(_STYLES[: len(styles.levels) if styles.names else 0]):
        key = Line2D([], [], color="0.4", linestyle=line, marker=marker, markersize=4)
        keys[f" {styles.label(at)}"] = key
    if any(row["closed_form"] is not None for row in drawn):
        keys[" thin: closed form (a wide\n limit past block 1)"] = Line2D(
            [], [], color="0.4", lw=0.5
        )
    if band:
        keys[f" middle {band:.0%} of pairs"] = Patch(color="0.4", alpha=0.2)
    if any(row.get("resolved") is False for row in drawn):
        hollow = Line2D([], [], color="0.4", marker="o", markerfacecolor="white", linestyle="none")
        keys[" unresolved: a few\n samples decide it"] = hollow
    return keys
