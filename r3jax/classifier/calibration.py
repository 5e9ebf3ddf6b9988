"""From scores to probabilities: a softmax with one fitted sharpness, so the winner stays."""

import numpy as np
import scipy.optimize
import scipy.special


def probabilities(scores: np.ndarray, sharpness: float) -> np.ndarray:
    found = scipy.special.softmax(sharpness * scores.astype(float), axis=1)
    # A lead too small to survive rounding must still show.
    winners = np.arange(len(scores)), scores.argmax(1)
    is_lost = found.argmax(1) != winners[1]
    found[winners] = np.where(is_lost, np.nextafter(found.max(1), 1), found[winners])
    return found


def fit_sharpness(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The most likely one. As in Platt's scaling, 1 label in rows + 2 is taken to be wrong."""
    classes, wrong_share = scores.shape[1], 1 / (len(scores) + 2)
    gaps = scores - scores.max(1, keepdims=True)
    if not (unit := -np.average(gaps.mean(1), weights=weights)) > 0:
        return 1.0
    gaps = gaps / unit
    own = gaps[np.arange(len(gaps)), labels]
    aimed_at = (1 - wrong_share) * own + wrong_share * (gaps.sum(1) - own) / (classes - 1)

    def slope(log_sharpness: float) -> float:
        expected = (scipy.special.softmax(np.exp(log_sharpness) * gaps, axis=1) * gaps).sum(1)
        return weights @ (expected - aimed_at)

    low, high = -7.0, 10.0
    if slope(low) >= 0 or slope(high) <= 0:
        return float(np.exp(low if slope(low) >= 0 else high) / unit)
    return float(np.exp(scipy.optimize.brentq(slope, low, high)) / unit)
