"""JSON and .npz files that state their format, its version, and what wrote them."""

import base64
import json
import platform
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from typing import Any

import jax
import numpy as np

from r3jax.errors import InputError, first_line
from r3jax.storage.files import PathLike, atomic, local_path, write_text
from r3jax.storage.migrations import current_version, migrate


def write_json(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    """Write `content` with its format, the format's version, library versions and the device."""
    write_text(path, _record(kind, content) + "\n")


def read_json(path: PathLike, kind: str) -> dict[str, Any]:
    """Read a file that `write_json` wrote as `kind`."""
    with _reading(path, kind):
        content = json.loads(local_path(path).read_text(encoding="utf-8"))
    return _checked(path, kind, content)


def write_arrays(
    path: PathLike, kind: str, content: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """An .npz file, with what `write_json` would write as its entry "record"."""
    if local_path(path).exists() and local_path(path).stat().st_size:
        read_arrays(path, kind)  # refuses to replace anything else, such as a data set
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, record=np.frombuffer(_record(kind, content).encode(), np.uint8), **arrays)


def read_arrays(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The content and the arrays that `write_arrays` wrote as `kind`."""
    with _reading(path, kind), local_path(path).open("rb") as file:
        arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        content = json.loads(arrays.pop("record").tobytes()) if "record" in arrays else None
    # A migration may have to change the arrays too.
    content = _checked(path, kind, isinstance(content, dict) and content | {"arrays": arrays})
    return content, content.pop("arrays")


def _record(kind: str, content: Mapping[str, Any]) -> str:
    header = {"format": f"r3jax-{kind}", "format_version": current_version(kind)}
    return _to_json({**header, **content, **_provenance()})


@contextmanager
def _reading(path: PathLike, kind: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} is missing: give the place of a saved {kind}") from None
    except InputError:
        raise
    except (ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is damaged, or no r3jax {kind} file ({first_line(error)}): restore it, or "
            "choose another place"
        ) from None


def _checked(path: PathLike, kind: str, content: Any) -> dict[str, Any]:
    if not isinstance(content, dict) or content.get("format") != f"r3jax-{kind}":
        raise InputError(f"{path} is not an r3jax {kind} file: choose another place")
    version = content.get("format_version")
    if version not in range(1, current_version(kind) + 1):
        raise InputError(f"{path} has format version {version}: upgrade r3jax to read it")
    return migrate(kind, content)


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


def as_plain(content: Any) -> Any:
    """`content` as it would be read back from a JSON file."""
    return json.loads(_to_json(content))


@cache
def library_versions() -> dict[str, str]:
    libraries = ("r3jax", "jax", "flax", "optax", "numpy")
    versions = {name: metadata.version(name) for name in libraries}
    return {"python": platform.python_version()} | versions


def _provenance() -> dict[str, Any]:
    device = jax.devices()[0]
    return {
        "versions": library_versions(),
        "device": {
            "platform": device.platform,
            "kind": device.device_kind,
            "count": jax.device_count(),
            "hosts": jax.process_count(),
        },
    }


def _to_json(content: Any) -> str:
    return json.dumps(content, indent=1, default=lambda array: np.asarray(array).tolist())
