"""The one owner of output folders: one writer at a time, one job, and nobody else's files."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock

from r3jax import devices
from r3jax.errors import InputError
from r3jax.storage import files, records
from r3jax.storage.identity import differences
from r3jax.storage.ledger import Ledger

# What each kind of job writes beside its record, KIND.json.
OUTPUTS = {
    "run": ("metrics.csv", "result.json", "curves.png", "progress.json", "rows.npz"),
    "table": ("table.md", "table.tex", "table.csv", "table.png"),
    "sweep": ("sweep.csv", "sweep.png"),
    "figure1": ("figure1.png", "figure1.pdf"),
    "claims": (),
    "queue": ("queue.png",),
    "certify": ("certify.png", "classifier.npz"),
}
CHECKPOINTS = "checkpoints"

_OTHER_FIXES = {"run": ", or go on with the stored run by `r3jax resume` or `training.resume`"}


class Folder:
    """A claimed folder. Only the main host writes, and without a path nobody does."""

    def __init__(self, path: Path | None, kind: str, settings: Mapping[str, Any] | None) -> None:
        self.path, self.kind, self.settings = path, kind, records.as_plain(settings)
        self.saved: dict[str, Any] | None = None  # the record that an earlier call left
        self._ledger: Ledger | None = None

    def write_record(self, **content: Any) -> None:
        """Write KIND.json, which holds the job's settings."""
        if self._ledger:
            record = self._ledger.folder / f"{self.kind}.json"
            records.write_json(record, self.kind, {"settings": self.settings, **content})

    def write(self, name: str, writer: Callable[..., Any], *arguments: Any) -> None:
        """Put what `writer(path, *arguments)` writes, a file or a new folder, under `name`."""
        if not self._ledger:
            return
        target = self._ledger.folder / name
        with files.scratch_beside(target) as scratch:
            writer(scratch, *arguments)
            _refuse_foreign(self._ledger, name)
            self._ledger.add(name, scratch)
            scratch.replace(target)

    def remove_checkpoints(self, keep: str) -> None:
        """Remove the checkpoints that this job wrote, but for one."""
        if self._ledger:
            for name in list(self._ledger.entries):
                if Path(name).parent == Path(CHECKPOINTS) and name != keep:
                    self._ledger.remove_folder(name)

    def another_job(self, difference: str) -> InputError:
        return InputError(
            f"{self.path} holds a different {self.kind} ({difference}): choose another folder"
            + _OTHER_FIXES.get(self.kind, "")
        )

    def _lock(self, path: Path, held: ExitStack) -> None:
        self._read(path)  # first, so that a folder that is refused stays untouched
        path.mkdir(parents=True, exist_ok=True)
        try:
            # The operating system holds the lock, and drops it when the process dies.
            held.enter_context(filelock.FileLock(path / ".r3jax.lock", blocking=False))
        except filelock.Timeout:
            raise InputError(
                f"another job is writing to {path}: wait for it, or choose another folder"
            ) from None
        self._ledger = self._read(path)
        for name in (f"{self.kind}.json", self._ledger.path.name, *OUTPUTS[self.kind]):
            files.remove_scratch(path / name)
        if self.kind == "run":
            files.remove_scratch(path / CHECKPOINTS / "[0-9]*")
        if not self._ledger.exists:
            self._ledger.save()

    def _read(self, path: Path) -> Ledger:
        """Refuse another job's folder, and other people's files under this job's names."""
        record, ledger = path / f"{self.kind}.json", Ledger(path, self.kind)
        if record.exists():
            self.saved = records.read_json(record, self.kind)
            for found in (
                differences(self.saved["settings"], self.settings) if self.settings else ()
            ):
                raise self.another_job(found)
        checkpoints = _checkpoints(path) if self.kind == "run" else []
        if self.saved and not ledger.exists:  # as written by 0.1.0, or copied without hidden files
            for name in (*OUTPUTS[self.kind], *checkpoints):
                if (path / name).exists():
                    ledger.adopt(name)
        for name in (*OUTPUTS[self.kind], *(() if self.saved else checkpoints)):
            _refuse_foreign(ledger, name)
        return ledger


@contextmanager
def claim(
    path: files.PathLike | None,
    kind: str,
    settings: Mapping[str, Any] | None,
    *,
    all_hosts: bool = True,
) -> Iterator[Folder]:
    """Hold a folder for the job that `settings` identify, or refuse it.

    Args:
        path: With None, the job writes nothing.
        kind: One of `OUTPUTS`.
        settings: With None, the caller adds a file to the job that it has just run there.
        all_hosts: Whether every host makes this call, and needs the stored record.
    """
    place = None if path is None else files.local_path(path)
    folder = Folder(place, kind, settings)
    with ExitStack() as held:
        if place and all_hosts:
            devices.on_main_host(lambda: folder._lock(place, held))
            if not devices.is_main_host() and (record := place / f"{kind}.json").exists():
                folder.saved = records.read_json(record, kind)
            devices.wait_for_hosts(f"read {kind}")
        elif place and devices.is_main_host():
            folder._lock(place, held)
        yield folder


def _checkpoints(path: Path) -> list[str]:
    entries = (path / CHECKPOINTS).glob("*")
    return [f"{CHECKPOINTS}/{entry.name}" for entry in entries if entry.name.isdecimal()]


def _refuse_foreign(ledger: Ledger, name: str) -> None:
    if ledger.is_foreign(name):
        raise InputError(
            f"{ledger.folder} already holds a {name} that r3jax did not write, or that was edited: "
            "move it, or choose another folder"
        )
