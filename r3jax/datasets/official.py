"""The official MNIST (IDX) and CIFAR-10 (binary) files."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from r3jax.datasets.reading import Content, Examples, Request
from r3jax.datasets.scaling import PIXELS
from r3jax.datasets.sources import File, check_size, unpacked
from r3jax.errors import InputError

_IDX_NAME = re.compile(r"(?:.*[-_])?(train|t10k|test)[-_](images|labels)[-_.]idx\d.*(?<!\.info)")
_IDX_FILES = ("train-images", "train-labels", "t10k-images", "t10k-labels")
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_CIFAR_FILES = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
_CIFAR_RECORD = 1 + 3 * 32 * 32


def read_official(files: Sequence[File], request: Request) -> Content | None:
    """Read the files of one set, which may each be compressed or lie in an archive."""
    found: dict[str, np.ndarray] = {}
    with ExitStack() as opened:
        members = [member for file in files for member in unpacked(file, opened)]
        for role, file in _roles(members):
            array = _idx(file) if role in _IDX_FILES else _cifar_records(file)
            if not np.array_equal(found.setdefault(role, array), array):
                raise InputError(f"{file.place} is a second {role} file: give one set's folder")
    if not found:
        for file in (file for file in members if file.name.name in _CIFAR_FILES):
            raise InputError(
                f"{file.place} is CIFAR-10's Python version, whose files are pickles and are never "
                "loaded: give the name cifar10, or the binary version, cifar-10-binary.tar.gz"
            )
        return None
    roles = _IDX_FILES if found.keys() & set(_IDX_FILES) else _CIFAR_FILES
    if found.keys() - set(roles):
        raise InputError("there are both IDX and CIFAR-10 files: give one set's folder")
    if missing := [role for role in roles if role not in found]:
        raise InputError(f"the data set lacks the file {missing[0]}: add it")
    arrays = [found[role] for role in roles]
    if roles == _CIFAR_FILES:
        return Content(_cifar(arrays[:-1]), _cifar(arrays[-1:]), PIXELS)
    x, y, x_test, y_test = arrays
    return Content((x, y), (x_test, y_test), PIXELS if x.dtype == np.uint8 else None)


def _roles(files: Sequence[File]) -> Iterator[tuple[str, File]]:
    for file in files:
        name = file.plain_name
        if match := _IDX_NAME.fullmatch(str(name)):
            yield f"{'train' if match[1] == 'train' else 't10k'}-{match[2]}", file
        elif name.suffix == ".bin" and name.stem in _CIFAR_FILES:
            yield name.stem, file


def _idx(file: File) -> np.ndarray:
    with file.open() as stream:
        magic = stream.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _IDX_TYPES:
            raise InputError(f"{file.place} is not an IDX file: download it again")
        dtype = np.dtype(_IDX_TYPES[magic[2]])
        shape = [int.from_bytes(stream.read(4), "big") for _ in range(magic[3])]
        check_size(file.place, size := math.prod(shape) * dtype.itemsize)
        content = stream.read(size + 1)
    if len(content) != size:
        raise InputError(
            f"{file.place} is truncated or damaged (it should hold {size} bytes): download it again"
        )
    values = np.frombuffer(content, dtype).reshape(shape)
    return values.astype(dtype.newbyteorder("="), copy=False)


def _cifar_records(file: File) -> np.ndarray:
    with file.open() as stream:
        content = stream.read()
    if not content or len(content) % _CIFAR_RECORD:
        raise InputError(f"{file.place} is truncated inside an image: download it again")
    return np.frombuffer(content, np.uint8).reshape(-1, _CIFAR_RECORD)


def _cifar(batches: list[np.ndarray]) -> Examples:
    records = np.concatenate(batches)
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(images), records[:, 0]
