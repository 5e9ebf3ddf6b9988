"""An experiment for each statement of the R3Net paper. A statement in two parts gets two.

Each experiment returns whether the statement survived it, and the measurements that say so.
Sampling can refute a bound but not prove one; docs/mathematics.md has the proofs.
"""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from r3jax import r3net
from r3jax.draws import as_key
from r3jax.errors import whole_number
from r3jax.r3net import TOLERANCE
from r3jax.studies.figure1 import INPUT_DIM, READINGS, SIGMA, WIDTHS, figure1
from r3jax.studies.levels import Study, sample, study
from r3jax.studies.perturbations import Sparse

WEAK, STRONG = 1e-3, 100.0  # σ, for inputs of size 1
NEAR = 0.05  # how we read the paper's "≈" and "close to"
CHAIN = (16, 32, 64)

Finding = tuple[bool, str]


class Claim(NamedTuple):
    name: str
    statement: str
    holds: bool
    evidence: str


class _Lab:
    """The measurements that the experiments share."""

    def __init__(self, key: jax.Array, samples: int) -> None:
        self.key, self.samples = key, samples
        self.run = cache(self._run)

    def _run(self, sigma: float, weights: str = "orthonormal", activation: str = "split") -> Study:
        return study(
            self.key,
            sigma=sigma,
            samples=self.samples,
            input_dim=16,
            widths=CHAIN,
            weights=weights,
            activation=activation,
        )

    def pairs(self, size: int, nonzeros: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Inputs, and differences from weak to strong. Sparse ones are of two sparse inputs."""
        rng, count = (
            np.random.default_rng(jax.random.key_data(self.key).tolist()),
            min(self.samples, 10**4),
        )
        x, other = rng.standard_normal((2, count, size), np.float32)
        if nonzeros is None:
            return x, other * np.geomspace(WEAK, STRONG, count, dtype=np.float32)[:, None]
        x, other = (each * (rng.random(each.shape).argsort() < nonzeros) for each in (x, other))
        return x, other - x

    @cached_property
    def clouds(self) -> dict[tuple[str, int], dict]:
        return {(c.reading, c.width): c.numbers() for c in figure1(self.key, self.samples)}

    @cached_property
    def sparse_block(self) -> tuple[r3net.Params, float]:
        """A Gaussian block for 2-sparse inputs, and its exact isometry constant of order 4."""
        params = r3net.init(self.key, 48, [r3net.width_rule(2, 48, constant=24)])
        return params, float(r3net.isometry_constant(params[0], 4))


_EXPERIMENTS: list[tuple[str, str, Callable[[_Lab], Finding]]] = []


def _claim(name: str, statement: str) -> Callable[[Callable[[_Lab], Finding]], None]:
    return lambda experiment: _EXPERIMENTS.append((name, statement, experiment))


def check_claims(key: jax.Array, samples: float = 10**5) -> Iterator[Claim]:
    """Run every experiment, and yield each verdict as it comes."""
    lab = _Lab(as_key(key), whole_number("samples", samples, minimum=1000, maximum=10**7))
    for name, statement, experiment in _EXPERIMENTS:
        holds, evidence = experiment(lab)
        yield Claim(name, statement, bool(holds), evidence)


def _violations(
    lower: jax.typing.ArrayLike, gain: jax.Array, upper: jax.typing.ArrayLike
) -> Finding:
    value = np.asarray(gain)
    inside = (value >= np.asarray(lower) * (1 - TOLERANCE)) & (
        value <= np.asarray(upper) * (1 + TOLERANCE)
    )
    return inside.all(), (
        f"{np.sum(~inside)} of {value.size:,} pairs lie outside the bounds; the ratio runs from "
        f"{value.min():.3f} to {value.max():.3f}"
    )


def _nonzeros(lab: _Lab, activation: str) -> tuple[np.ndarray, int]:
    params = r3net.init(lab.key, 16, [32])
    y = np.asarray(r3net.apply(params, lab.pairs(16)[0], activation=activation))
    return np.count_nonzero(y, axis=-1), y.shape[-1]


def _falls_with_noise(means: dict[float, float], name: str) -> Finding:
    """Attenuated means clearly below 1, at a moderate σ and at a strong one alike."""
    listed = ", ".join(f"{mean:.3f} at σ = {sigma:g}" for sigma, mean in means.items())
    return max(means.values()) < 1 - NEAR, f"mean {name} is {listed}"


def _near_one(mean: jax.Array, kappa: jax.Array, name: str) -> Finding:
    evidence = f"at σ = {WEAK:g}, mean {name} is {mean:.4f} and mean kappa {kappa:.4f}"
    return bool(abs(mean - 1) < NEAR and kappa > 1 - NEAR), evidence


def _theorem(lab: _Lab, weights: str) -> Finding:
    params, pairs = r3net.init(lab.key, 16, CHAIN, weights), lab.pairs(16)
    lower, upper = r3net.pair_bounds(params, *pairs)
    gain = r3net.gain(pairs[1], r3net.apply_pair(params, *pairs)[1])
    return _violations(lower, gain, 1 if r3net.FAMILIES[weights].is_isometry else upper)


@_claim("Property 1", "ReLU's output is sparse: ‖y‖₀ ≤ dim y.")
def _(lab: _Lab) -> Finding:
    counts, size = _nonzeros(lab, "relu")
    return (
        counts.mean() < size,
        f"{counts.mean():.1f} of {size} outputs are non-zero on average, at most {counts.max()}",
    )


@_claim("Property 2", "With plain ReLU, 0 ≤ ‖Δy‖² ≤ ‖Δz‖².")
def _(lab: _Lab) -> Finding:
    ratio = r3net.measure([np.eye(3)], *lab.pairs(3), activation="relu").contraction
    return _violations(0, ratio, 1)


@_claim("Proposition 1", "With the splitter, 0 < κ‖Δz‖² ≤ ‖Δy‖² ≤ ‖Δz‖².")
def _(lab: _Lab) -> Finding:
    z, dz = lab.pairs(3)
    kappa = r3net.kappa(z, z + dz)
    holds, evidence = _violations(kappa, r3net.gain(dz, r3net.apply_pair([np.eye(3)], z, dz)[1]), 1)
    return holds and bool(kappa.min() > 0), f"{evidence}; the least κ is {kappa.min():.3f}"


@_claim("Assumption 1, weak noise", "Weak noise flips almost no signs.")
def _(lab: _Lab) -> Finding:
    flips = lab.run(WEAK).layers[0].flips.mean
    return bool(flips < NEAR), f"{flips:.3%} of units flip at σ = {WEAK:g}"


@_claim("Assumption 1, strong noise", "Strong noise flips almost all signs.")
def _(lab: _Lab) -> Finding:
    flips = lab.run(STRONG).layers[0].flips.mean
    return bool(flips > 1 - NEAR), f"{flips:.1%} of units flip at σ = {STRONG:g}"


@_claim("Remark 1, weak noise", "Weak noise passes the splitter almost unhindered, with κ ≈ 1.")
def _(lab: _Lab) -> Finding:
    block = lab.run(WEAK).layers[0]
    return _near_one(block.contraction.mean, block.kappa.mean, "contraction")


@_claim("Remark 1, strong noise", "The splitter attenuates strong noise.")
def _(lab: _Lab) -> Finding:
    means = {s: float(lab.run(s).layers[0].contraction.mean) for s in (1.6, 4, STRONG)}
    return _falls_with_noise(means, "contraction")


@_claim("Remark 1, example", "z₂ = −z₁ gives ‖Δy‖² = ‖Δz‖² / 2.")
def _(lab: _Lab) -> Finding:
    z = lab.pairs(16)[0]
    return _violations(0.5, r3net.contraction(z, -z), 0.5)


@_claim("Property 3", "The splitter's output has at most n non-zeros of 2n.")
def _(lab: _Lab) -> Finding:
    counts, size = _nonzeros(lab, "split")
    return (
        counts.max() <= size // 2,
        f"{counts.min()} to {counts.max()} of {size} outputs are non-zero",
    )


@_claim("Assumption 2", "A block's input is sparse if it is another block's output.")
def _(lab: _Lab) -> Finding:
    counts, size = _nonzeros(lab, "split")
    return counts.max() < size, (
        f"ν is {counts.max()} of {size}, for which the width rule asks for "
        f"{r3net.width_rule(counts.max(), size, constant=1)} units even at constant 1: widths grow"
    )


@_claim(
    "Assumption 3", "n = O(ν log m) random rows have an isometry constant δ < 1 for ν-sparse pairs."
)
def _(lab: _Lab) -> Finding:
    found = {}
    for size in (12, 24, 48):
        w = r3net.init(lab.key, size, [r3net.width_rule(2, size, constant=24)])[0]
        found[size] = float(r3net.isometry_constant(w, 4))
    listed = ", ".join(f"{delta:.2f} at m = {size}" for size, delta in found.items())
    return max(
        found.values()
    ) < 1, f"with ν = 2 and n = 24 ν ln m, the exact δ of order 2ν is {listed}"


@_claim(
    "Remark 2", "Gaussian, Rademacher and Bernoulli weights all serve (Bernoulli once centred)."
)
def _(lab: _Lab) -> Finding:
    n = lab.sparse_block[0][0].shape[0]
    matrices = {
        name: r3net.init(lab.key, 24, [n], name)[0]
        for name in ("gaussian", "rademacher", "bernoulli")
    }
    found = {name: float(r3net.isometry_constant(w, 4)) for name, w in matrices.items()}
    ones, p = matrices["bernoulli"] > 0, r3net.Bernoulli().p
    uncentred = r3net.isometry_constant(ones / np.sqrt(n * p * (1 - p)), 4)
    listed = ", ".join(f"{delta:.2f} for {name}" for name, delta in found.items())
    return (
        max(found.values()) < 1,
        f"the exact δ of order 4 at {n} × 24 is {listed}, and {uncentred:.2f} without centring",
    )


@_claim("Proposition 2", "For sparse pairs, κ(1 − δ) ≤ gain ≤ 1 + δ.")
def _(lab: _Lab) -> Finding:
    params, delta = lab.sparse_block
    block = r3net.measure(params, *lab.pairs(48, nonzeros=2))
    holds, evidence = _violations(block.kappa * (1 - delta), block.gain, 1 + delta)
    return holds, f"with the exact δ = {delta:.2f}, {evidence}"


@_claim("Equation 13", "For one orthonormal block, κ ≤ gain ≤ 1.")
def _(lab: _Lab) -> Finding:
    block = r3net.measure(r3net.init(lab.key, 16, [32], "orthonormal"), *lab.pairs(16))
    return _violations(block.kappa, block.gain, 1)


@_claim("Remark 3, weak noise", "Weak noise passes a block almost unhindered, with κ ≈ 1.")
def _(lab: _Lab) -> Finding:
    block = lab.run(WEAK).layers[0]
    return _near_one(block.gain.mean, block.kappa.mean, "gain")


@_claim("Remark 3, strong noise", "A block attenuates strong noise.")
def _(lab: _Lab) -> Finding:
    return _falls_with_noise(
        {s: float(lab.run(s).layers[0].gain.mean) for s in (1.6, 4, STRONG)}, "gain"
    )


@_claim("Theorem 1", "For a random chain, Π κ(1 − δ) ≤ gain ≤ Π (1 + δ).")
def _(lab: _Lab) -> Finding:
    return _theorem(lab, "gaussian")


@_claim("Theorem 1 as eq. 1", "That makes the chain robust in the sense of eq. 1, with B ≤ 1.")
def _(lab: _Lab) -> Finding:
    inputs: dict[str, Any] = {"inputs": Sparse(2), "noise": Sparse(2)}
    result = study(
        lab.key, sigma=SIGMA, samples=lab.samples, input_dim=16, widths=(128, 256), **inputs
    )
    share = result.expanded.mean
    return bool(
        share == 0
    ), f"{share:.1%} of sparse pairs move apart, with gains up to {result.gain.max:.2f}"


@_claim("Theorem 2", "For an orthonormal chain, Π κ ≤ gain ≤ 1.")
def _(lab: _Lab) -> Finding:
    holds, evidence = _theorem(lab, "orthonormal")
    expanded = max(float(lab.run(sigma).expanded.mean) for sigma in (1e-12, WEAK, 1.6, STRONG))
    return (
        holds and expanded == 0,
        f"{evidence}; with new weights, {expanded:.1%} move apart at σ from 1e-12 to {STRONG:g}",
    )


@_claim("Remark 4, weak noise", "Weak noise passes a chain almost unhindered.")
def _(lab: _Lab) -> Finding:
    result = lab.run(WEAK)
    return _near_one(result.gain.mean, result.layers[-1].kappa.mean, "gain")


@_claim("Remark 4, strong noise", "A chain attenuates strong noise.")
def _(lab: _Lab) -> Finding:
    return _falls_with_noise({s: float(lab.run(s).gain.mean) for s in (1.6, 4, STRONG)}, "gain")


@_claim("Figure 1, the line", "With Gaussian W, all points lie below the reference line.")
def _(lab: _Lab) -> Finding:
    split, relu, _ = (
        [c["share_above"] for (r, _), c in lab.clouds.items() if r == name] for name in READINGS
    )
    indices = np.arange(min(lab.samples, 10**4))
    networks = (r3net.init(key, INPUT_DIM, [16]) for key in jax.random.split(lab.key, 20))
    fixed = [
        float(np.mean(sample(lab.key, indices, sigma=SIGMA, network=each).gain > 1))
        for each in networks
    ]
    spans = {
        "the splitter": split,
        "plain ReLU": relu,
        "the splitter and each of 20 fixed W": fixed,
    }
    listed = "; ".join(
        f"{min(each):.1%} to {max(each):.1%} with {name}" for name, each in spans.items()
    )
    return any(max(each) == 0 for each in spans.values()), f"above it lie {listed}"


@_claim("Figure 1, the width", "A larger W contracts more.")
def _(lab: _Lab) -> Finding:
    holds, parts = False, []
    for reading in list(READINGS)[:2]:
        clouds = [lab.clouds[reading, width] for width in WIDTHS]
        # m = 2n and m = n are the first two widths; n = 2m is the last.
        for narrow, wide in pairwise(clouds):
            holds |= narrow["mean_gain"] - wide["mean_gain"] > 4 * np.hypot(
                narrow["stderr"], wide["stderr"]
            )
        means = ", ".join(f"{cloud['mean_gain']:.3f}" for cloud in clouds)
        parts.append(f"{means} (± {clouds[0]['stderr']:.3f}) with {reading.split(', ')[1]}")
    return holds, f"mean gain at n = 8, 16, 32 is {', and '.join(parts)}"


@_claim("Conclusion", "Theorem 2 holds as well for the DCT, Haar and Walsh–Hadamard transforms.")
def _(lab: _Lab) -> Finding:
    found = {name: _theorem(lab, name) for name in ("dct", "haar_wavelet", "hadamard")}
    listed = "; ".join(f"{name}: {evidence.split(';')[0]}" for name, (_, evidence) in found.items())
    return all(holds for holds, _ in found.values()), listed
