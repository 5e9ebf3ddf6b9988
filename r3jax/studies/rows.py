"""A sweep's result: a tidy table with one row for each point, layer and quantity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from r3jax import storage
from r3jax.montecarlo import Summary
from r3jax.studies.results import Study

if TYPE_CHECKING:
    import pandas

_QUANTILES = {"q01": 0.01, "q25": 0.25, "median": 0.5, "q75": 0.75, "q99": 0.99}

Row = dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    """What `sweep` and `load_sweep` return. `r3jax.report.plot_sweep` draws it."""

    rows: list[Row] = field(repr=False)
    settings: dict[str, Any]

    @property
    def frame(self) -> "pandas.DataFrame":
        import pandas  # slow to import

        return pandas.DataFrame(self.rows)

    def to_csv(self, path: storage.PathLike) -> None:
        storage.write_csv(path, self.rows)

    def _repr_html_(self) -> str:
        return self.frame.to_html(max_rows=30, notebook=True)


def load_sweep(folder: storage.PathLike) -> Sweep:
    """The finished points of the sweep saved in `folder`."""
    record = storage.read_json(storage.local_path(folder) / "sweep.json", "sweep")
    return Sweep(all_rows(record["points"]), record["settings"])


def all_rows(points: Sequence[list[Row] | None]) -> list[Row]:
    """Where an older release began the sweep, its rows get empty cells in the newer columns."""
    rows = [row for point in points for row in point or ()]
    empty = dict.fromkeys(max(rows, key=len, default=()))
    return [empty | row for row in rows]


def rows_of(
    result: Study, depths: Sequence[int], closed_forms: dict[str, list[float]]
) -> Iterator[list[Row]]:
    """The rows of the point of each depth. Layers count from 1; a function's only layer is 0."""
    catalogue = result.catalogue
    stacks = [_cells(stack) for stack in jax.device_get(result.stacks)]

    def row(name: str, layer: int, column: int) -> Row:
        stack, place = catalogue.places[name, column]
        cells = {heading: values[place] for heading, values in stacks[stack].items()}
        form = closed_forms[name][layer - 1] if name in closed_forms else None
        return {"layer": layer, "quantity": name, **cells, "closed_form": form}

    for depth in depths:
        columns = dict(catalogue.columns)[depth]
        layers = list(enumerate(columns, start=min(depth, 1)))
        of_blocks = [row(name, *layer) for name in catalogue.of_blocks for layer in layers]
        yield of_blocks + [row(name, *layers[-1]) for name in catalogue.at_output]


def _cells(stack: Summary) -> dict[str, list[Any]]:
    """Each column of the table, for the summaries of one stack."""
    low, high = stack.interval()
    quantiles = np.full((len(stack.min), len(_QUANTILES)), None)
    if stack.bins:
        quantiles = np.asarray(stack.quantile(list(_QUANTILES.values())))
    columns: dict[str, Any] = {"count": stack.count, "failures": stack.failures}
    columns |= {"mean": stack.mean, "stderr": stack.stderr, "resolved": stack.resolved}
    columns |= {"low": low, "high": high, "sd": stack.sd, "min": stack.min}
    columns |= dict(zip(_QUANTILES, quantiles.T, strict=True)) | {"max": stack.max}
    return {heading: values.tolist() for heading, values in columns.items()}
