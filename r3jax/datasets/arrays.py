"""NumPy's files: one .npz archive, or an .npy file for each array."""

import math
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from r3jax.datasets.reading import Content, Examples, Request
from r3jax.datasets.sources import File, check_size, zip_members
from r3jax.errors import InputError, first_line

_PAIRS = (
    ("x", "y"),
    ("images", "labels"),
    ("features", "labels"),
    ("data", "target"),
    ("data", "labels"),
)


def read_npy(files: Sequence[File], request: Request) -> Content | None:
    """Read `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`, in any letter case."""
    arrays: dict[str, File] = {}
    for file in (file for file in files if file.plain_name.suffix == ".npy"):
        if (first := arrays.setdefault(file.plain_name.stem.replace("-", "_"), file)) is not file:
            raise InputError(f"{first.place} and {file.place} have one name: keep one of them")

    def pair(*patterns: str) -> Examples | None:
        for x, y in (map(pattern.format, names) for pattern in patterns for names in _PAIRS):
            if x in arrays and y in arrays:
                return _array(arrays[x]), _array(arrays[y])
        return None

    train, test = pair("{}_train", "train_{}", "{}"), pair("{}_test", "test_{}")
    if train is None or (test is None and any("test" in name for name in arrays)):
        return None
    return Content(train, test)


def read_npz(files: Sequence[File], request: Request) -> Content | None:
    archives = [file for file in files if file.plain_name.suffix == ".npz"]
    if len(archives) != 1:
        return None
    with ExitStack() as opened:
        members = zip_members(archives[0], opened)
        if content := read_npy(members, request):
            return content
    raise InputError(
        f"{archives[0].place} holds {[file.name.stem for file in members]}: name the arrays x and "
        "y, or x_train, y_train, x_test and y_test"
    )


def _array(file: File) -> np.ndarray:
    npy = np.lib.format
    try:
        with file.open() as stream:
            is_first = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, _, dtype = read_header(stream)
        check_size(file.place, math.prod(shape) * dtype.itemsize)
        if dtype.hasobject:
            raise InputError(
                f"{file.place} holds objects: save arrays of numbers or str, since pickles are "
                "never loaded"
            )
        with file.open() as stream:
            return npy.read_array(stream, allow_pickle=False)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"{file.place} is truncated or damaged ({first_line(error)}): save it again"
        ) from None
