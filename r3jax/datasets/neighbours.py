"""How noisy a small data set's labels are, as its nearest neighbours tell."""

import numpy as np

_COUNTS = (1, 2, 4, 8, 16, 32, 64)
_MANY = 16
_MOST_QUERIES, _MOST_ROWS = 1000, 10_000


def has_noisy_labels(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the average over many near rows predicts a row's label better than that over few.

    `x` is standardised, and `y` holds classes' positions or real targets.
    """
    rows = np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS]
    x, y = x[rows].reshape(len(rows), -1).astype(np.float32), y[rows]
    queries = np.arange(min(len(x), _MOST_QUERIES))
    distances = np.square(x).sum(1)[None] - 2 * x[queries] @ x.T
    distances[queries, queries] = np.inf
    counts = [count for count in _COUNTS if count < len(x)] or [1]
    nearest = np.argsort(distances, axis=1)

    def error(count: int) -> float:
        votes, own = y[nearest[:, :count]], y[queries][:, None]
        if y.dtype.kind == "f":
            return float(np.square((votes - own).mean(1)).mean())
        # The Brier score of the votes' shares, without an array over all classes.
        agreement = np.mean(votes[:, :, None] == votes[:, None, :])
        return float(agreement - 2 * np.mean(votes == own))

    return min(counts, key=error) >= _MANY
