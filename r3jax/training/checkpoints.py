"""A run's folder: its settings, its Orbax checkpoints and its results."""

import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np

from r3jax import devices, storage
from r3jax.errors import InputError, first_line

_OUTPUTS = ("checkpoints", "metrics.csv", "result.json", "curves.png")


class RunFolder:
    """Every host reads the folder. Only the main host writes."""

    def __init__(self, path: storage.PathLike) -> None:
        self.path = Path(path).expanduser().resolve()  # Orbax refuses relative paths
        self.record = self.path / "run.json"
        self.checkpoints = self.path / "checkpoints"

    def claim(self, settings: dict[str, Any], details: dict[str, Any]) -> None:
        """Take the folder for the run that `settings` identify, unless another run has it."""
        is_new = storage.read_if_same(self.record, "run", settings, _OUTPUTS) is None
        devices.wait_for_hosts("read run")
        if is_new and devices.is_main_host():
            storage.write_json(self.record, "run", {"settings": settings, **details})

    def restore(self) -> dict[str, Any] | None:
        """The newest checkpoint as NumPy arrays, whatever devices wrote it."""
        saved = [entry for entry in self.checkpoints.glob("*") if entry.name.isdecimal()]
        if not saved:
            return None
        newest = max(saved, key=lambda entry: int(entry.name))
        try:
            with _checkpointer() as checkpointer:
                return checkpointer.restore(newest)
        except Exception as error:  # Orbax and TensorStore raise many types
            raise InputError(
                f"{newest} is damaged ({first_line(error):.120}): restore it, or use a new folder"
            ) from error

    def save(self, epoch: int, content: dict[str, Any]) -> None:
        """Orbax writes under another name and renames. Only then are older checkpoints removed."""
        if not devices.is_main_host():
            return
        with _checkpointer() as checkpointer:
            checkpointer.save(self.checkpoints / str(epoch), jax.tree.map(np.asarray, content))
        for entry in self.checkpoints.iterdir():
            if entry.name != str(epoch) and entry.name.split(".")[0].isdecimal():
                shutil.rmtree(entry)

    def write_metrics(self, history: list[dict[str, Any]]) -> None:
        if devices.is_main_host() and history:
            storage.write_csv(self.path / "metrics.csv", history)

    def write_result(self, result: dict[str, Any]) -> None:
        """Written once, so that it keeps the versions and the device that finished the run."""
        if devices.is_main_host() and not (self.path / "result.json").exists():
            storage.write_json(self.path / "result.json", "result", result)


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # slow to import, and runs without a folder never need it

    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=me, active_processes={me}, barrier_sync_key_prefix=f"host{me}"
    )
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
