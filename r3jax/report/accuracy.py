"""Learning curves, and the classification tables beside the poster's."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from r3jax.report.figures import COLOURS, literal, new_figure
from r3jax.report.text import latex, markdown, markdown_text

if TYPE_CHECKING:
    from r3jax.training import Table

History = Sequence[Mapping[str, Any]]

_PARTS = ("training", "validation", "test")
_ACCURACY = ("_accuracy", "accuracy (%)", 100)


def plot_curves(histories: History | Mapping[str, History]) -> Figure:
    """Loss, and accuracy or RMSE, by epoch, from one run's `history`, or from several by name."""
    figure, (loss, accuracy) = new_figure(1, 2, (9, 3.4))
    named = histories if isinstance(histories, Mapping) else {"": histories}
    columns = {column for history in named.values() for column in history[0]}
    metric, title, factor = ("_rmse", "RMSE", 1) if "training_rmse" in columns else _ACCURACY
    for at, (name, history) in enumerate(named.items()):
        epochs = [row["epoch"] for row in history]
        style: dict[str, Any] = {"color": COLOURS[at % len(COLOURS)], "marker": "."}
        loss.plot(epochs, [row["loss"] for row in history], **style)
        for part in (part for part in _PARTS if part + metric in history[0]):
            label = f"{part} ({literal(name)})" if name else part
            values = [factor * row[part + metric] for row in history]
            accuracy.plot(
                epochs, values, linestyle=":" if part == "training" else "-", label=label, **style
            )
    loss.set(xlabel="epoch", ylabel="training loss")
    accuracy.set(xlabel="epoch", ylabel=title)
    if accuracy.lines:
        accuracy.legend(frameon=False)
    for panel in (loss, accuracy):
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def table_rows(table: "Table") -> list[dict[str, Any]]:
    """The table's numbers, for a CSV file or a data frame. Accuracies are in percent."""
    return [
        {
            "layers": row.name,
            "mean": round(row.mean, 6),
            "sd": row.sd and round(row.sd, 6),
            "seeds": len(table.seeds),
            "poster": row.poster,
            **{
                f"seed_{seed}": value
                for seed, value in zip(table.seeds, row.accuracies, strict=True)
            },
        }
        for row in table.rows
    ]


def table_markdown(table: "Table") -> str:
    verdicts = "\n".join(f"- {verdict}" for verdict in table.verdicts())
    parts = markdown_text(_caption(table)), markdown(_cells(table)), verdicts
    return "\n\n".join(filter(None, parts)) + "\n"


def table_latex(table: "Table") -> str:
    return latex(_cells(table), _caption(table)) + "\n"


def plot_table(table: "Table") -> Figure:
    """Each row's seeds, mean and spread, beside the poster's figure."""
    figure, (panel,) = new_figure(1, 1, (7, 1.6 + 0.35 * len(table.rows)))
    places = range(len(table.rows))
    means, spreads = [row.mean for row in table.rows], [row.sd or 0 for row in table.rows]
    label = (
        f"measured: mean ± sd of {len(table.seeds)} seeds"
        if len(table.seeds) > 1
        else "measured: 1 seed"
    )
    panel.errorbar(means, places, xerr=spreads, fmt="o", capsize=3, label=label)
    panel.plot([row.accuracies for row in table.rows], places, "|", color=COLOURS[0], alpha=0.5)
    if table.poster_setting:
        posters = [row.poster for row in table.rows]
        label = f"the poster's ({table.poster_setting})"
        panel.plot(posters, places, "D", color=COLOURS[1], fillstyle="none", label=label)
    panel.set_yticks(places, [row.name for row in table.rows])
    panel.set(
        xlabel="test accuracy (%)", title=literal(_setting(table)), ylim=(len(places) - 0.5, -0.5)
    )
    panel.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _setting(table: "Table") -> str:
    return (
        f"{table.model} on {table.data}, {table.recipe_name} recipe, {table.recipe.epochs} epochs"
    )


def _caption(table: "Table") -> str:
    ours = f"Test accuracy (%) of {_setting(table)}."
    if table.poster_setting is None:
        return ours
    return f"{ours} The poster's figures are for {table.poster_setting}."


def _cells(table: "Table") -> list[dict[str, Any]]:
    return [
        {
            "Layers": row.name,
            "Measured": f"{row.mean:.2f}" + ("" if row.sd is None else f" ± {row.sd:.2f}"),
            "Seeds": len(table.seeds),
            **({} if row.poster is None else {"Poster's": f"{row.poster:.2f}"}),
        }
        for row in table.rows
    ]
