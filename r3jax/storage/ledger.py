"""The list of what a job wrote into its folder, so that nothing else is replaced or deleted."""

import os
from contextlib import suppress
from pathlib import Path

from r3jax.storage.files import sha256
from r3jax.storage.records import read_json, write_json


class Ledger:
    """For a file it holds the hashes of its last two contents, and for a folder the files in it."""

    def __init__(self, folder: Path, kind: str) -> None:
        self.folder, self.path = folder, folder / f".{kind}-files.json"
        self.exists = self.path.exists()
        self.entries = read_json(self.path, "files")["files"] if self.exists else {}

    def is_foreign(self, name: str) -> bool:
        """Whether something stands under `name` that r3jax did not write, or that was edited."""
        path = self.folder / name
        if path.is_file() and not path.is_symlink():
            return _marks(path)[0] not in self.entries.get(name, ())
        return os.path.lexists(path) and not (path.is_dir() and name in self.entries)

    def adopt(self, name: str) -> None:
        self.entries[name] = _marks(self.folder / name)

    def add(self, name: str, written: Path) -> None:
        """Call it before `written` takes the name, so that a kill leaves no file unlisted."""
        path = self.folder / name
        self.entries[name] = _marks(written) + (_marks(path) if path.is_file() else [])
        self.save()

    def remove_folder(self, name: str) -> None:
        """Delete the files that were written under `name`, and the folders that this empties."""
        root = self.folder / name
        for file in self.entries.pop(name, ()):
            if ".." not in Path(file).parts and not Path(file).is_absolute():
                (root / file).unlink(missing_ok=True)
        for folder, _, _ in os.walk(root, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()
        self.save()

    def save(self) -> None:
        write_json(self.path, "files", {"files": self.entries})


def _marks(path: Path) -> list[str]:
    if path.is_dir():
        return [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
    return [sha256(path)[:16]]
