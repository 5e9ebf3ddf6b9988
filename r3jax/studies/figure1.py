"""The experiment of the R3Net paper's Figure 1, under each reading of its text."""

from typing import NamedTuple

import jax
import numpy as np

from r3jax import r3net
from r3jax.draws import as_key
from r3jax.errors import whole_number
from r3jax.studies.levels import sample

INPUT_DIM, SIGMA = 16, 0.25
# The text has m = n and m = 2n, but calls the second W the larger one. So 8, 16 and 32 are run.
WIDTHS = (8, 16, 32)
READINGS = {
    "Gaussian W, sign splitter": {"weights": "gaussian"},
    "Gaussian W, plain ReLU": {"weights": "gaussian", "activation": "relu"},
    "Orthonormal W, sign splitter": {"weights": "orthonormal"},
}


class Cloud(NamedTuple):
    """The points of one reading at one width."""

    reading: str
    width: int
    before: np.ndarray  # ‖Δq‖²
    after: np.ndarray  # ‖Δy‖²
    mean_gain: float
    stderr: float
    closed_form: float
    share_above: float  # of the reference line, by more than `r3net.TOLERANCE`
    slope: float  # of the least-squares line
    intercept: float

    def numbers(self) -> dict[str, str | float]:
        """All but the points."""
        return {name: value for name, value in self._asdict().items() if not np.ndim(value)}


def figure1(key: jax.Array, samples: float = 10**5) -> list[Cloud]:
    """One block with m = 16 and σ = 0.25, and a new W for each sample."""
    key, samples = as_key(key), whole_number("samples", samples, minimum=2, maximum=10**7)
    return [
        _cloud(key, samples, reading, width)
        for reading, setting in READINGS.items()
        for width in WIDTHS
        if width >= INPUT_DIM or not r3net.FAMILIES[setting["weights"]].is_isometry
    ]


def _cloud(key: jax.Array, samples: int, reading: str, width: int) -> Cloud:
    setting = READINGS[reading]
    points = sample(
        key, np.arange(samples), sigma=SIGMA, input_dim=INPUT_DIM, widths=[width], **setting
    )
    gain = np.asarray(points.gain, np.float64)
    before = np.square(np.asarray(points.delta)).sum(-1, dtype=np.float64)
    slope, intercept = np.polyfit(before, gain * before, 1).tolist()
    expected = r3net.mean_gain(INPUT_DIM, SIGMA, activation=setting.get("activation", "split"))
    return Cloud(
        reading,
        width,
        before,
        gain * before,
        mean_gain=float(gain.mean()),
        stderr=float(gain.std(ddof=1) / samples**0.5),
        closed_form=expected.item(),
        share_above=float(np.mean(gain > 1 + r3net.TOLERANCE)),
        slope=slope,
        intercept=intercept,
    )
