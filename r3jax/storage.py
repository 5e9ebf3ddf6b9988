"""Atomic, versioned files with provenance."""

import base64
import csv
import hashlib
import json
import os
import platform
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

from r3jax.errors import InputError, first_line

# Raise a version only together with a migration in `_checked` and a test of the old file.
FORMAT_VERSIONS = dict.fromkeys(
    ("run", "result", "table", "sweep", "figure1", "claims", "queue", "classifier", "certify"), 1
)

PathLike = str | os.PathLike[str]


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is completely written."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_csv(path: PathLike, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write rows of equal keys. Text that a spreadsheet would run as a formula is quoted."""

    def cell(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.startswith(tuple("=+-@\t\r"))
        return f"'{value}" if is_formula else value

    with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(rows[0])
        writer.writerows(map(cell, row.values()) for row in rows)


def write_json(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    """Write `content` with its format, the format's version, library versions and the device."""
    write_text(path, _record(kind, content) + "\n")


def read_json(path: PathLike, kind: str) -> dict[str, Any]:
    """Read a file that `write_json` wrote as `kind`."""
    with _reading(path, kind):
        content = json.loads(Path(path).read_text(encoding="utf-8"))
    return _checked(path, kind, content)


def write_arrays(
    path: PathLike, kind: str, content: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """An .npz file, with what `write_json` would write as its entry "record"."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, record=np.frombuffer(_record(kind, content).encode(), np.uint8), **arrays)


def read_arrays(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The content and the arrays that `write_arrays` wrote as `kind`."""
    with _reading(path, kind), Path(path).open("rb") as file:
        arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        content = json.loads(arrays.pop("record").tobytes()) if "record" in arrays else None
    return _checked(path, kind, content), arrays


def _record(kind: str, content: Mapping[str, Any]) -> str:
    header = {"format": f"r3jax-{kind}", "format_version": FORMAT_VERSIONS[kind]}
    return _to_json({**header, **content, **provenance()})


@contextmanager
def _reading(path: PathLike, kind: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} is missing: give the place of a saved {kind}") from None
    except (ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}): restore it") from None


def _checked(path: PathLike, kind: str, content: Any) -> dict[str, Any]:
    if not isinstance(content, dict) or content.get("format") != f"r3jax-{kind}":
        raise InputError(f"{path} is not an r3jax {kind} file: choose another")
    if (version := content.get("format_version")) != FORMAT_VERSIONS[kind]:
        raise InputError(f"{path} has format version {version}: upgrade r3jax to read it")
    return content


def read_if_same(
    path: Path, kind: str, settings: Mapping[str, Any], outputs: Iterable[str]
) -> dict[str, Any] | None:
    """Return the job recorded at `path`, or None if there is none and its folder is free.

    Refuses a folder that holds a job with other settings, or a stranger's files under the names
    in `outputs`, so that nothing is overwritten or resumed by mistake.
    """
    if not path.exists():
        for name in outputs:
            if (path.parent / name).exists():
                raise InputError(f"{path.parent} already holds {name}: choose another folder")
        return None
    saved = read_json(path, kind)
    for name, old, new in _differences(saved["settings"], json.loads(_to_json(settings))):
        raise InputError(
            f"{path.parent} holds a different {kind} ({name} is {old!s:.60} there and "
            f"{new!s:.60} here): choose another folder"
        )
    return saved


def pack(tree: Any) -> list[str]:
    """The arrays of a pytree as compressed text, bit for bit, to be held in a JSON file."""
    contents = (np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree))
    return [base64.b64encode(zlib.compress(content, 1)).decode() for content in contents]


def unpack(texts: Sequence[str], like: Any) -> Any:
    """Undo `pack`, given a pytree with the same shapes and types."""
    leaves, structure = jax.tree.flatten(like)
    arrays = (
        np.frombuffer(zlib.decompress(base64.b64decode(text)), leaf.dtype).reshape(leaf.shape)
        for text, leaf in zip(texts, leaves, strict=True)
    )
    return jax.tree.unflatten(structure, list(arrays))


def fingerprint(*arrays: Any) -> str:
    """A short hash of the arrays' shapes, types and values."""
    digest = hashlib.sha256()
    for array in map(np.ascontiguousarray, arrays):
        digest.update(f"{array.shape}{array.dtype}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:16]


def provenance() -> dict[str, Any]:
    libraries = ("r3jax", "jax", "flax", "optax", "numpy")
    device = jax.devices()[0]
    return {
        "versions": {"python": platform.python_version()}
        | {name: metadata.version(name) for name in libraries},
        "device": {
            "platform": device.platform,
            "kind": device.device_kind,
            "count": jax.device_count(),
            "hosts": jax.process_count(),
        },
    }


def _to_json(content: Any) -> str:
    return json.dumps(content, indent=1, default=lambda array: np.asarray(array).tolist())


def _differences(old: Any, new: Any, name: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield name, old, new
