"""The experiment of the R3Net paper's Figure 1, under each reading of its text."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from r3jax import draws, montecarlo, r3net
from r3jax.draws import as_key
from r3jax.errors import whole_number
from r3jax.r3net.vectors import squared_norm

INPUT_DIM, SIGMA = 16, 0.25
# The text has m = n and m = 2n, but calls the second W the larger one. So 8, 16 and 32 are run.
WIDTHS = (8, 16, 32)
READINGS: dict[str, tuple[Any, r3net.Activation]] = {
    "Gaussian W, sign splitter": (r3net.Gaussian(), r3net.SignSplit()),
    "Gaussian W, plain ReLU": (r3net.Gaussian(), r3net.ACTIVATIONS["relu"]),
    "Orthonormal W, sign splitter": (r3net.Orthonormal(), r3net.SignSplit()),
}
_PANELS = [
    (reading, width)
    for reading, (family, _) in READINGS.items()
    for width in WIDTHS
    if width >= INPUT_DIM or not family.is_isometry
]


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
    distances = montecarlo.draw(_squared_distances, key, np.arange(samples))
    before, *afters = np.asarray(distances).T.astype(float, order="C")
    return [_cloud(*panel, before, after) for panel, after in zip(_PANELS, afters, strict=True)]


def _squared_distances(key: jax.Array) -> jax.Array:
    """‖Δq‖², and then ‖Δy‖² in each panel, for the pair that a study has at this key.

    The panels share one program and their draws, since a narrow block's are the start of a wide's.
    """
    keys = draws.split(key, 3)
    u, v = jax.vmap(draws.normal_pair, (0, None))(keys, max(WIDTHS))
    x, noise = jnp.hstack([u[:2, : INPUT_DIM // 2], v[:2, : INPUT_DIM // 2]])
    delta, found = SIGMA * noise, []
    for reading, width in _PANELS:
        family, activation = READINGS[reading]
        z, dz = family.pair_from_normals(u[2, :width], v[2, :width], x, delta)
        found.append(sum(map(jnp.square, activation.changes(z, dz)), 0 * z).sum())
    return jnp.stack([squared_norm(delta), *found])


def _cloud(reading: str, width: int, before: np.ndarray, after: np.ndarray) -> Cloud:
    gain, centred = after / before, before - before.mean()
    slope = float((centred * after).sum() / np.square(centred).sum())
    return Cloud(
        reading,
        width,
        before,
        after,
        mean_gain=float(gain.mean()),
        stderr=float(gain.std(ddof=1) / len(gain) ** 0.5),
        closed_form=r3net.mean_gain(INPUT_DIM, SIGMA, activation=READINGS[reading][1]).item(),
        share_above=float(np.mean(gain > 1 + r3net.TOLERANCE)),
        slope=slope,
        intercept=float(after.mean() - slope * before.mean()),
    )
