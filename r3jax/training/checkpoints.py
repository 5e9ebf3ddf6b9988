"""A run's files: its record, its Orbax checkpoints and its results."""

import io
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from r3jax import storage
from r3jax.datasets.known_rows import KnownRows
from r3jax.errors import InputError, first_line
from r3jax.storage.folders import CHECKPOINTS

if TYPE_CHECKING:
    from r3jax.training.trained import Trained

_COLUMN_ORDER = ("epoch", "loss", "training", "validation", "test", "seconds")
_SECONDS_FOR_STRAGGLERS = 0.5


def write_start(folder: storage.Folder, run: "Trained") -> None:
    """Record a new run. A run that is already there keeps its record."""
    if folder.saved is None:
        if run.known_rows:
            folder.write("rows.npz", storage.write_arrays, "rows", {}, run.known_rows._asdict())
        folder.write_record(data=run.details, own_model=run.own_model)


def write_epoch(folder: storage.Folder, run: "Trained") -> None:
    """Older checkpoints are removed only once the new one is whole."""
    if folder.path is None:
        return
    names = {name for row in run.history for name in row}
    content = {
        "model": run.arrays,
        "optimiser": {str(at): leaf for at, leaf in enumerate(run.optimiser_state)},
        "history": {
            name: np.array([row.get(name, math.nan) for row in run.history]) for name in names
        },
    }
    name = f"{CHECKPOINTS}/{len(run.history)}"
    folder.write(name, _save, content)
    folder.remove_checkpoints(keep=name)
    write_metrics(folder, run)


def write_metrics(folder: storage.Folder, run: "Trained") -> None:
    rows = [{name: row[name] for name in sorted(row, key=_column_rank)} for row in run.history]
    folder.write("metrics.csv", storage.write_csv, rows)


def write_result(folder: storage.Folder, run: "Trained", **more: Any) -> None:
    result = {
        "test_accuracy": run.test_accuracy,
        "test_metrics": run.test_metrics,
        "validation_accuracy": run.history[-1].get("validation_accuracy"),
        "epochs": len(run.history),
        "parameters": sum(np.size(run.arrays[name]) for name in run.skeleton.trained),
        "seconds": round(sum(row["seconds"] for row in run.history), 3),
        "data": run.details["name"],
        "generator": jax.config.jax_default_prng_impl,
        "settings": run.settings,
    }
    folder.write("result.json", storage.write_json, "result", result | more)


def write_snapshot(folder: storage.Folder, run: "Trained") -> None:
    """All of a run, in a folder other than the one that it trains in."""
    path = folder.path or Path()
    if not (path / CHECKPOINTS / str(len(run.history))).exists():
        if read_test_metrics(path):
            raise InputError(f"{path} holds the finished run: save this epoch in another folder")
        write_start(folder, run)
        write_epoch(folder, run)
    if run.test_metrics and not read_test_metrics(path):
        write_result(folder, run)


def read_progress(path: Path) -> dict[str, Any] | None:
    """The fields of `Trained` that the newest checkpoint holds, whatever devices wrote it."""
    saved = [entry for entry in (path / CHECKPOINTS).glob("*") if entry.name.isdecimal()]
    for checkpoint in sorted(saved, key=lambda entry: -int(entry.name)):
        content = _restore(checkpoint)
        history, leaves = _rows(content["history"]), content.get("optimiser") or {}
        if str(len(history)) == checkpoint.name:  # and not a user's copy under another number
            return {
                "arrays": content["model"],
                "optimiser_state": [leaves[str(at)] for at in range(len(leaves))],
                "history": history,
                "test_metrics": read_test_metrics(path),
            }
    return None


def read_test_metrics(path: Path) -> dict[str, float] | None:
    result = path / "result.json"
    return storage.read_json(result, "result")["test_metrics"] if result.exists() else None


def read_known_rows(path: Path) -> KnownRows | None:
    rows = path / "rows.npz"
    return KnownRows(**storage.read_arrays(rows, "rows")[1]) if rows.exists() else None


def write_callbacks_due(folder: storage.Folder, epoch: int | None) -> None:
    """Note the epoch that callbacks have yet to see, so that a kill cannot hide it from them."""
    folder.write("progress.json", storage.write_json, "progress", {"callbacks_due": epoch})


def read_callbacks_due(path: Path) -> int | None:
    progress = path / "progress.json"
    return storage.read_json(progress, "progress")["callbacks_due"] if progress.exists() else None


def _column_rank(name: str) -> tuple[int, bool, str]:
    """A checkpoint keeps no order of columns, so it comes from the names: each loss first."""
    group, _, measure = name.partition("_")
    return _COLUMN_ORDER.index(group), measure != "loss", measure


def _rows(columns: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    names = sorted(columns, key=_column_rank)
    cells = zip(*(columns[name].tolist() for name in names), strict=True)
    return [dict(zip(names, row, strict=True)) for row in cells]


def _save(path: Path, content: dict[str, Any]) -> None:
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(path.resolve(), jax.tree.map(np.asarray, content))
    except Exception as error:  # Orbax and TensorStore raise many types
        cause = first_line(error).partition(" [")[0].rpartition(": ")[2]  # the system's own words
        raise OSError(
            f"cannot write a checkpoint in {path.parent} ({cause:.200}): "
            "make room, and run the same command again"
        ) from error


def _restore(path: Path) -> dict[str, Any]:
    try:
        with _checkpointer() as checkpointer:
            return checkpointer.restore(path.resolve())
    except Exception as error:
        raise InputError(
            f"{path} is damaged ({first_line(error):.120}): restore it, or use a new folder"
        ) from error


@contextmanager
def _checkpointer() -> Iterator[Any]:
    import orbax.checkpoint as ocp  # slow to import, and runs without a folder never need it

    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=me, active_processes={me}, barrier_sync_key_prefix=f"host{me}"
    )
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    with _quiet(), ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
        yield checkpointer


@contextmanager
def _quiet() -> Iterator[None]:
    """Beside the error that Orbax raises, each array that fails prints a traceback of its own."""
    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    with redirect_stderr(io.StringIO()):
        try:
            yield
        except Exception:
            time.sleep(_SECONDS_FOR_STRAGGLERS)
            raise
        finally:
            logger.setLevel(level)
