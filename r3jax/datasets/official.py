"""The official MNIST (IDX) and CIFAR-10 (binary) files: loose, gzipped or in an archive."""

import gzip
import math
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from r3jax.datasets.dataset import Dataset, Examples, assemble
from r3jax.datasets.scaling import PIXELS
from r3jax.errors import InputError, first_line

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")

_IDX_NAME = re.compile(r"(?:[^.].*[-_])?(train|t10k|test)[-_](images|labels)[-_.]idx\d.*", re.I)
_CIFAR_NAME = re.compile(r"(data_batch_[1-5]|test_batch)\.bin(?:\.gz)?", re.I)
_IDX_FILES = ("train-images", "train-labels", "t10k-images", "t10k-labels")
_CIFAR_FILES = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_CIFAR_RECORD = 1 + 3 * 32 * 32
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile)


def read_official(path: Path) -> Dataset:
    """Read an archive, or a folder and the two levels below it."""
    if path.is_file():
        return read_files(path.name, [(path.name, path)])
    found = (file for depth in range(3) for file in sorted(path.glob("*/" * depth + "*")))
    return read_files(path.resolve().name, [(file.name, file) for file in found if file.is_file()])


def read_files(name: str, files: Iterable[tuple[str, Path]]) -> Dataset:
    """Read one data set from files, each given with its official name."""
    contents: dict[str, bytes] = {}
    for filename, path in files:
        try:
            for role, content in _unpack(filename, path):
                content = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
                if contents.setdefault(role, content) != content:
                    raise InputError(f"{name} holds two different {role} files: give one's folder")
        except _DAMAGE as error:
            raise InputError(
                f"{path} is truncated or damaged ({first_line(error)}): download it again"
            ) from None
    is_idx, is_cifar = (any(map(contents.get, roles)) for roles in (_IDX_FILES, _CIFAR_FILES))
    if is_idx == is_cifar:
        raise InputError(
            f"{name} holds {'both' if is_idx else 'neither'} IDX files (train-images-idx3-ubyte) "
            f"{'and' if is_idx else 'nor'} CIFAR-10's (data_batch_1.bin): give one set's folder"
        )
    roles = _IDX_FILES if is_idx else _CIFAR_FILES
    if missing := [role for role in roles if role not in contents]:
        raise InputError(f"{name} lacks the file {missing[0]}: add it")
    if is_idx:
        x, y, x_test, y_test = (_idx(f"{name}/{role}", contents[role]) for role in roles)
        scaling = PIXELS if x.dtype == np.uint8 else None
        return assemble(name, (x, y), (x_test, y_test), scaling=scaling)
    batches = [_cifar_records(f"{name}/{role}.bin", contents[role]) for role in roles]
    return assemble(name, _cifar(batches[:-1]), _cifar(batches[-1:]), scaling=PIXELS)


def _role(filename: str) -> str | None:
    """Which official file this is, if any."""
    base = filename.rsplit("/", 1)[-1].lower()
    if base.endswith((".info", *ARCHIVES)):
        return None
    if match := _IDX_NAME.fullmatch(base):
        return f"{'train' if match[1] == 'train' else 't10k'}-{match[2]}"
    return match[1] if (match := _CIFAR_NAME.fullmatch(base)) else None


def _unpack(filename: str, path: Path) -> Iterator[tuple[str, bytes]]:
    """The official files in `path`. Archives are read in memory, and never extracted."""
    if role := _role(filename):
        yield role, path.read_bytes()
    elif filename.lower().endswith(".zip"):
        with zipfile.ZipFile(path) as zipped:
            for member in zipped.namelist():
                if role := _role(member):
                    yield role, zipped.read(member)
    elif filename.lower().endswith(ARCHIVES):
        with tarfile.open(path) as tar:
            for entry in tar:
                if (role := _role(entry.name)) and (stream := tar.extractfile(entry)):
                    yield role, stream.read()


def _idx(name: str, content: bytes) -> np.ndarray:
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _IDX_TYPES:
        raise InputError(f"{name} is not an IDX file: download it again")
    dtype, start = np.dtype(_IDX_TYPES[content[2]]), 4 + 4 * content[3]
    shape = [int.from_bytes(content[at : at + 4], "big") for at in range(4, start, 4)]
    if len(content) != (size := start + math.prod(shape) * dtype.itemsize):
        raise InputError(
            f"{name} is truncated or damaged ({len(content)} bytes, not {size}): download it again"
        )
    values = np.frombuffer(content, dtype, offset=start).reshape(shape)
    return values.astype(dtype.newbyteorder("="), copy=False)


def _cifar_records(name: str, content: bytes) -> np.ndarray:
    if not content or len(content) % _CIFAR_RECORD:
        raise InputError(f"{name} is truncated inside an image: download it again")
    return np.frombuffer(content, np.uint8).reshape(-1, _CIFAR_RECORD)


def _cifar(batches: list[np.ndarray]) -> Examples:
    records = np.concatenate(batches)
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(images), records[:, 0]
