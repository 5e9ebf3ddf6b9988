"""Files that are written whole or not at all."""

import csv
import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from r3jax.errors import InputError

PathLike = str | os.PathLike[str]

# One slash is enough, since `Path` turns gs://bucket into gs:/bucket. One letter is a drive.
_URL = re.compile(r"[a-z][a-z0-9+]+:/", re.IGNORECASE)
_SCRATCH = re.compile(r".+\.[0-9a-f]{32}\.partial.*")


def local_path(path: PathLike) -> Path:
    """`path` with ~ expanded. A URL is refused, since it would become a folder named gs:."""
    if _URL.match(os.fspath(path)):
        raise InputError(f"{path} is a URL: give a local path, such as a mounted bucket's")
    return Path(path).expanduser()


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """An unused name with the suffix of `path`. What is left under it is removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{path.stem}.{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield scratch
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        _remove(scratch)


def remove_scratch(path: Path) -> None:
    """Remove what killed writers of `path` left behind. The stem may be a glob pattern."""
    for entry in path.parent.glob(f"{path.stem}.*.partial*"):
        if _SCRATCH.fullmatch(entry.name):
            _remove(entry)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is completely written."""
    path = local_path(path)
    with scratch_beside(path) as scratch:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_csv(path: PathLike, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write rows under all their keys. Text that a spreadsheet would run as a formula is quoted."""

    def cell(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.startswith(tuple("=+-@\t\r"))
        return f"'{value}" if is_formula else value

    names = list(dict.fromkeys(name for row in rows for name in row))
    with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(cell, names))
        writer.writerows([cell(row.get(name)) for name in names] for row in rows)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
