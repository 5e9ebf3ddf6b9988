"""Run a compiled function over many rows, in few shapes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np


def in_batches(
    function: Callable[..., Any],
    *arrays: np.ndarray,
    batch_size: int,
    least: int = 1,
    threads: int = 1,
) -> np.ndarray:
    """Join `function(*batches)` over the arrays' rows, of which there is at least one.

    A short batch is filled with repeats, to `batch_size` or a smaller power of two from `least`.
    """
    count = len(arrays[0])
    size = min(batch_size, max(1 << (count - 1).bit_length(), least))

    def batch(array: np.ndarray, first: int) -> np.ndarray:
        rows = array[first : first + size]
        return rows if len(rows) == size else np.resize(rows, (size, *rows.shape[1:]))

    def part(first: int) -> Any:
        return function(*(batch(each, first) for each in arrays))

    firsts = range(0, count, size)
    if threads == 1 or len(firsts) == 1:
        return np.concatenate([part(first) for first in firsts])[:count]
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(lambda first: np.asarray(part(first)), firsts)))[:count]
