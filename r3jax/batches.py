"""Run a compiled function over many rows, in few shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np


def in_batches(function: Callable[..., Any], *arrays: np.ndarray, batch_size: int) -> np.ndarray:
    """Join `function(*batches)` over the arrays' rows, of which there is at least one.

    A short batch is filled with repeats, to `batch_size` or a smaller power of two.
    """
    count = len(arrays[0])
    size = min(batch_size, 1 << (count - 1).bit_length())

    def batch(array: np.ndarray, first: int) -> np.ndarray:
        rows = array[first : first + size]
        return rows if len(rows) == size else np.resize(rows, (size, *rows.shape[1:]))

    parts = [function(*(batch(each, first) for each in arrays)) for first in range(0, count, size)]
    return np.concatenate(parts)[:count]
