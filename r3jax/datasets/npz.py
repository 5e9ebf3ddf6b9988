"""A user's NumPy archive."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from r3jax.datasets.dataset import Dataset, Examples, assemble
from r3jax.errors import InputError, first_line

_PAIRS = (("x", "y"), ("images", "labels"), ("features", "labels"), ("data", "target"))


def read_npz(path: Path) -> Dataset:
    """Read `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`, in any letter case."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name.lower(): archive[name] for name in archive}
    except ValueError as error:
        raise InputError(
            f"{path} cannot be read ({first_line(error)}): save arrays of numbers or str, "
            "since pickles are never loaded"
        ) from None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(f"{path} is truncated or no .npz file: save it again") from None

    def pair(*patterns: str) -> Examples | None:
        for x, y in (map(pattern.format, names) for pattern in patterns for names in _PAIRS):
            if x in arrays and y in arrays:
                return arrays[x], arrays[y]
        return None

    train, test = pair("{}_train", "train_{}", "{}"), pair("{}_test", "test_{}")
    if train is None or (test is None and any("test" in name for name in arrays)):
        raise InputError(
            f"{path} holds {list(arrays)}: name the arrays x and y, or x_train, y_train, "
            "x_test and y_test"
        )
    return assemble(path.name, train, test)
