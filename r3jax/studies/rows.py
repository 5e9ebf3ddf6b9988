"""A sweep's result: a tidy table with one row for each point, layer and quantity."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from r3jax import storage
from r3jax.montecarlo import Summary

if TYPE_CHECKING:
    import pandas

_QUANTILES = {"q01": 0.01, "q25": 0.25, "median": 0.5, "q75": 0.75, "q99": 0.99}
_STATISTICS = ("mean", "stderr", "sd", "min", *_QUANTILES, "max")


@dataclass(frozen=True)
class Sweep:
    """What `sweep` and `load_sweep` return. `r3jax.report.plot_sweep` draws it."""

    rows: list[dict[str, Any]] = field(repr=False)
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
    return Sweep([row for point in record["points"] for row in point], record["settings"])


def rows_of(
    summaries: dict[str, Any], depth: int, closed_forms: dict[str, list[float]]
) -> Iterator[dict[str, Any]]:
    """The rows of one point. Layers count from 1; a function's only layer is 0."""
    named = summaries["blocks"]._asdict() if depth else {"gain": summaries["gain"]}
    for quantity, summary in (named | {"expanded": summaries["expanded"]}).items():
        counts, values = summary.count.reshape(-1).tolist(), _statistics(summary).tolist()
        layers = range(depth + 1 - len(counts), depth + 1)
        forms = closed_forms.get(quantity, [None] * len(counts))
        for layer, count, cells, form in zip(layers, counts, values, forms, strict=True):
            statistics = dict(zip(_STATISTICS, cells, strict=True))
            yield {
                "layer": layer,
                "quantity": quantity,
                "count": count,
                **statistics,
                "closed_form": form,
            }


@jax.jit
def _statistics(summary: Summary) -> jax.Array:
    quantiles = jnp.unstack(summary.quantile(list(_QUANTILES.values())), axis=-1)
    cells = [summary.mean, summary.stderr, summary.sd, summary.min, *quantiles, summary.max]
    return jnp.stack(cells, -1).reshape(-1, len(cells))
