"""Hashes of a run's examples, by which its training rows are known in any file and any order."""

from typing import NamedTuple

import numpy as np

from r3jax.datasets.scaling import Scaling

_VALUES_AT_ONCE = 2**18
_MOSTLY = 0.5


class KnownRows(NamedTuple):
    training: np.ndarray  # the different hashes of the training rows' features
    test: np.ndarray  # the hash of each test row's features …
    test_labels: np.ndarray  # … and of its label

    def is_unseen(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Which of these hashed rows may count as test rows.

        A row that is in both of the run's sets counts as often as it is in the test set.
        """
        seen = np.isin(features, self.training)
        # With few possible rows, as with some yes-or-no columns, new examples repeat old ones.
        repeats_are_usual = np.isin(self.test, self.training).mean() > _MOSTLY
        if repeats_are_usual and not np.isin(self.training, features).all():
            return np.ones(len(features), bool)
        rows, allowed = features + labels, np.sort(self.test + self.test_labels)
        quota = np.searchsorted(allowed, rows, "right") - np.searchsorted(allowed, rows)
        order = np.argsort(rows, kind="stable")
        earlier_copies = np.empty(len(rows), int)
        earlier_copies[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
        return ~seen | (earlier_copies < quota)


def hash_rows(x: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
    """64 bits for each row. They depend on its float32 values, and not on its type or shape."""
    size = max(x[:1].size, 1)
    # Unlike NumPy's generators, RandomState promises the same numbers in every version.
    factors = np.frombuffer(np.random.RandomState(size).bytes(8 * size), "<u8") | np.uint64(1)
    hashes, step = np.empty(len(x), np.uint64), max(_VALUES_AT_ONCE // size, 1)
    for first in range(0, len(x), step):
        values = Scaling(offset).apply(x[first : first + step]) + np.float32(0)  # makes −0 into 0
        bits = np.ascontiguousarray(values).reshape(-1, size).view(np.uint32)
        hashes[first : first + step] = bits.astype(np.uint64) @ factors
    return hashes
