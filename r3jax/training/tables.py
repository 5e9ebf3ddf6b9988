"""The poster's three tables: its figures, our runs of them, and a verdict on its conclusion."""

import math
import statistics
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from r3jax import devices, storage, tuning
from r3jax.datasets import Dataset
from r3jax.errors import InputError, one_of
from r3jax.training import checkpoints
from r3jax.training.architecture import Architecture
from r3jax.training.data_of_run import as_dataset
from r3jax.training.loop import Session, run_epochs
from r3jax.training.preparation import OwnParts, prepare
from r3jax.training.recipes import Recipe
from r3jax.training.runs import resolve_recipe
from r3jax.training.sizing import sized_recipe

# Test accuracy in percent, as Hardy, Le Merrer, Rubino and Sericola print it.
POSTER = {
    "mnist-mlp": {
        "rnl rnl rnl": 96.39,
        "rnl rnl fcl": 97.16,
        "rnl fcl rnl": 97.22,
        "rnl fcl fcl": 97.31,
        "fcl rnl rnl": 94.78,
        "fcl rnl fcl": 98.06,
        "fcl fcl rnl": 98.35,
        "fcl fcl fcl": 98.31,
    },
    "mnist-cnn": {"rnl rnl": 98.12, "rnl fcl": 98.68, "fcl rnl": 98.96, "fcl fcl": 99.03},
    "cifar10-cnn": {"rnl rnl": 75.57, "rnl fcl": 50.83, "fcl rnl": 83.92, "fcl fcl": 81.17},
}

# The poster says "similar" without a figure. This is ours, in points of accuracy.
SIMILAR_WITHIN = 0.3


class Row(NamedTuple):
    layers: tuple[str, ...]
    accuracies: tuple[float, ...]  # percent, one for each seed
    poster: float | None

    @property
    def name(self) -> str:
        return "-".join(self.layers).upper()

    @property
    def mean(self) -> float:
        return statistics.fmean(self.accuracies)

    @property
    def sd(self) -> float | None:
        return statistics.stdev(self.accuracies) if len(self.accuracies) > 1 else None


@dataclass(frozen=True)
class Table:
    """Test accuracy after the last epoch, for each RNL/FCL mix of one model."""

    model: str
    data: str
    recipe_name: str
    recipe: Recipe
    hidden: tuple[int, ...]
    seeds: tuple[int, ...]
    rows: tuple[Row, ...]

    @property
    def poster_setting(self) -> str | None:
        """What the poster's figures are for, if the rows have them."""
        if self.rows[0].poster is None:
            return None
        architecture = Architecture(self.model)
        return f"{architecture.usual_data}, {resolve_recipe(architecture, 'paper').epochs} epochs"

    def without_poster(self) -> "Table":
        """Our figures alone, for data on which the poster's would mislead."""
        return replace(self, rows=tuple(row._replace(poster=None) for row in self.rows))

    def verdicts(self) -> list[str]:
        """Judge the poster's conclusion: mixes do as well or better, above all with an RNL last.

        A statement holds, or fails, only by a margin of two standard errors over the seeds.
        """
        if self.poster_setting is None:
            return []
        plain = next(row for row in self.rows if "rnl" not in row.layers)
        mixes = [row for row in self.rows if len(set(row.layers)) == 2]
        ends_in_rnl, ends_in_fcl = (
            _best([row for row in mixes if row.layers[-1] == kind]) for kind in ("rnl", "fcl")
        )
        similar = f"A mix is within {SIMILAR_WITHIN} points of all-FCL, or above it"
        return [
            _verdict(similar, _best(mixes), plain, allowance=SIMILAR_WITHIN),
            _verdict("A mix does better", _best(mixes), plain),
            _verdict("The best mix has the RNL last", ends_in_rnl, ends_in_fcl),
        ]

    def record(self) -> dict[str, Any]:
        """The table as plain values, to be saved."""
        rows = [row._asdict() for row in self.rows]
        return asdict(self) | {"rows": rows, "verdicts": self.verdicts()}


def run_table(
    model: str,
    data: Any = None,
    recipe: str | Recipe = "tuned",
    *,
    seeds: Sequence[int] = (0, 1, 2),
    hidden: Sequence[int] | None = None,
    out: storage.PathLike | None = None,
    together: bool | None = None,
    progress: bool = True,
    **changes: Any,
) -> Table:
    """Train every row of one of the poster's tables from every seed.

    The arguments are those of `train`; `data` defaults to the poster's. Each run has a folder
    under `out`, where a finished run is skipped and an unfinished one resumed. With `together`, a
    row's seeds train under one `vmap`: by default, for the MLP on an accelerator.
    """
    figures = POSTER[one_of("model", model, POSTER)]
    architectures = [Architecture(model, layers, hidden) for layers in figures]
    resolved = resolve_recipe(architectures[0], recipe, **changes)
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError(f"seeds must be one or more different numbers, not {list(seeds)}")
    data = as_dataset(architectures[0].usual_data if data is None else data)
    if data.task != "classification":
        raise InputError("the poster's tables are of accuracy: for regression, use train")
    if together is None:  # `vmap` would make a convolution a grouped one
        together = tuning.seeds_gain_from_vmap() and model == "mnist-mlp"

    resolved = sized_recipe(resolved, data, is_own_model=False)
    groups = [list(seeds)] if together else [[seed] for seed in seeds]

    def accuracies(architecture: Architecture) -> tuple[float, ...]:
        found: dict[int, float] = {}
        for group in groups:
            found |= _test_accuracies(architecture, data, resolved, group, out, progress)
        return tuple(round(100 * found[seed], 8) for seed in seeds)

    rows = tuple(
        Row(each.layers, accuracies(each), poster)
        for each, poster in zip(architectures, figures.values(), strict=True)
    )
    name = recipe if isinstance(recipe, str) else "own"
    return Table(model, data.name, name, resolved, architectures[0].hidden, tuple(seeds), rows)


def _test_accuracies(
    architecture: Architecture,
    data: Dataset,
    recipe: Recipe,
    seeds: Sequence[int],
    out: storage.PathLike | None,
    progress: bool,
) -> dict[int, float]:
    """Train the seeds together, but for those whose folders hold a result."""
    name = "-".join(architecture.layers)
    found: dict[int, Any] = {}
    sessions = {}
    with ExitStack() as claims:
        for seed in seeds:
            prepared = prepare(architecture, data, recipe, seed, OwnParts())
            path = None if out is None else storage.local_path(out) / name / f"seed-{seed}"
            folder = claims.enter_context(storage.claim(path, "run", prepared.run.settings))
            if path and (metrics := checkpoints.read_test_metrics(path)):
                found[seed] = metrics["accuracy"]
            else:
                sessions[seed] = Session(prepared, folder)
        if sessions:
            if progress and devices.is_main_host():
                title = f"{architecture.model} {name}, seed {', '.join(map(str, sessions))}"
                tqdm.write(title, file=sys.stderr)
            runs = run_epochs(list(sessions.values()), None, progress)
            found |= {seed: run.test_accuracy for seed, run in zip(sessions, runs, strict=True)}
    return found


def _best(rows: list[Row]) -> Row:
    return max(rows, key=lambda row: row.mean)


def _verdict(statement: str, row: Row, rival: Row, allowance: float = 0) -> str:
    """Whether `row`, with `allowance` points added, is above `rival`."""
    lead = row.mean - rival.mean
    evidence = f"{row.name} is {lead:+.2f} points from {rival.name}"
    if row.sd is None or rival.sd is None:
        return f"{statement}: not shown. {evidence}, and one seed gives no standard error."
    noise = 2 * math.hypot(row.sd, rival.sd) / math.sqrt(len(row.accuracies))
    margin = lead + allowance
    verdict = "holds" if margin > noise else "fails" if margin < -noise else "not shown"
    return f"{statement}: {verdict}. {evidence}, and two standard errors are {noise:.2f}."
