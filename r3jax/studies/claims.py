"""An experiment for each statement of the R3Net paper, with the criterion that it is judged by.

Sampling can refute a bound but not prove one; docs/mathematics.md has the proofs.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from r3jax import r3net
from r3jax.draws import as_key
from r3jax.errors import whole_number
from r3jax.r3net import TOLERANCE
from r3jax.studies.figure1 import INPUT_DIM, READINGS, SIGMA, WIDTHS
from r3jax.studies.lab import MODERATE, STRONG, WEAK, Lab, exact_delta, gain_in_float64

HOLDS, FAILS = "holds", "fails"
AT_MODERATE_NOISE = "holds at moderate noise, fails in the limit"
NEAR = 0.05  # how we read the paper's "≈" and "close to"

Outcome = tuple[str, str]  # a verdict, and the measurements behind it


class Claim(NamedTuple):
    name: str
    statement: str
    holds: bool
    evidence: str
    verdict: str
    criterion: str
    is_the_papers: bool  # and not an inference of ours
    finding: str  # the name of the claim that it rests on, or its own


class _Experiment(NamedTuple):
    name: str
    statement: str
    criterion: str
    run: Callable[[Lab], Outcome]
    rests_on: str | None = None
    is_the_papers: bool = True


def check_claims(key: jax.Array, samples: float = 10**5) -> Iterator[Claim]:
    """Run every experiment, and yield each verdict as it comes."""
    lab = Lab(as_key(key), whole_number("samples", samples, minimum=1000, maximum=10**7))
    for name, statement, criterion, run, rests_on, is_the_papers in _EXPERIMENTS:
        verdict, evidence = run(lab)
        holds, finding = verdict == HOLDS, rests_on or name
        yield Claim(name, statement, holds, evidence, verdict, criterion, is_the_papers, finding)


def findings(claims: Iterable[Claim]) -> list[str]:
    """What the paper gets wrong. Statements that rest on one assumption count once."""
    return list(dict.fromkeys(c.finding for c in claims if c.is_the_papers and not c.holds))


def _verdict(holds: Any) -> str:
    return HOLDS if holds else FAILS


def _within(lower: Any, ratio: Any, upper: Any) -> Outcome:
    lower, ratio, upper = map(np.asarray, (lower, ratio, upper))
    inside = (ratio >= lower * (1 - TOLERANCE)) & (ratio <= upper * (1 + TOLERANCE))
    return _verdict(inside.all()), (
        f"{np.sum(~inside)} of {ratio.size:,} pairs lie outside the bounds; the ratio runs from "
        f"{ratio.min():.3f} to {ratio.max():.3f}"
    )


def _nonzeros(lab: Lab, activation: str) -> tuple[np.ndarray, int]:
    y = np.asarray(r3net.apply([np.eye(16)], lab.pairs(16)[0], activation=activation))
    return np.count_nonzero(y, axis=-1), y.shape[-1]


def _relu_is_sparse(lab: Lab) -> Outcome:
    counts, size = _nonzeros(lab, "relu")
    evidence = f"{counts.mean():.1f} of {size} outputs are non-zero on average"
    return _verdict(counts.mean() < (1 - NEAR) * size), evidence


def _splitter_is_sparse(lab: Lab) -> Outcome:
    counts, size = _nonzeros(lab, "split")
    return _verdict(counts.max() <= size // 2), f"at most {counts.max()} of {size} are non-zero"


def _relu_never_stretches(lab: Lab) -> Outcome:
    return _within(0, gain_in_float64([np.eye(3)], *lab.pairs(3), splits=False), 1)


def _splitter_is_bounded(lab: Lab) -> Outcome:
    z, dz = lab.pairs(3)
    kappa = np.asarray(r3net.kappa(z, z + dz))
    verdict, evidence = _within(kappa, gain_in_float64([np.eye(3)], z, (z + dz) - z), 1)
    return verdict if kappa.min() > 0 else FAILS, f"{evidence}; the least κ is {kappa.min():.3f}"


def _opposites_halve(lab: Lab) -> Outcome:
    z = lab.pairs(3)[0]
    return _within(0.5, r3net.contraction(z, -z), 0.5)


def _flips_are_near(share: float, sigma: float, lab: Lab) -> Outcome:
    flips = lab.mean(sigma, "flips", 0)
    return _verdict(abs(flips - share) < NEAR), f"{flips:.2%} of units flip at σ = {sigma:g}"


def _weak_noise_passes(quantity: str, block: int, lab: Lab) -> Outcome:
    mean, kappa = lab.mean(WEAK, quantity, block), lab.mean(WEAK, "kappa", block)
    evidence = f"mean {quantity} is {mean:.4f} and mean κ {kappa:.4f}"
    return _verdict(abs(mean - 1) < NEAR and kappa > 1 - NEAR), evidence


def _strong_noise_is_attenuated(quantity: str, block: int, lab: Lab) -> Outcome:
    means = {sigma: lab.mean(sigma, quantity, block) for sigma in (*MODERATE, STRONG)}
    *moderate, in_the_limit = (mean < 1 - NEAR for mean in means.values())
    verdict = FAILS if not all(moderate) else HOLDS if in_the_limit else AT_MODERATE_NOISE
    listed = ", ".join(f"{mean:.3f} at σ = {sigma:g}" for sigma, mean in means.items())
    return verdict, f"mean {quantity} is {listed}"


def _logarithmic_width_suffices(lab: Lab) -> Outcome:
    found = {size: lab.sparse_block(size)[1] for size in (12, 24)}
    listed = " and ".join(f"{delta:.2f} at m = {size}" for size, delta in found.items())
    return _verdict(max(found.values()) < 1), f"δ is {listed}"


def _other_families_serve(lab: Lab) -> Outcome:
    found = {name: lab.sparse_block(24, name) for name in ("gaussian", "rademacher", "bernoulli")}
    ones, p = found["bernoulli"][0] > 0, r3net.Bernoulli().p
    uncentred = r3net.isometry_constant(ones / np.sqrt(len(ones) * p * (1 - p)), 4)
    listed = ", ".join(f"{delta:.2f} for {name}" for name, (_, delta) in found.items())
    holds = all(delta < 1 for _, delta in found.values())
    return _verdict(holds), f"δ is {listed}, and {uncentred:.2f} without centring"


def _bounded_by_isometry(params: Any, deltas: Any, pairs: Any) -> Outcome:
    """Π κ(1 − δ) ≤ gain ≤ Π (1 + δ), for constants δ that no pair has a say in."""
    deltas = np.asarray(deltas)
    kappa = np.asarray(r3net.measure(params, *pairs).kappa).prod(-1)
    gain = gain_in_float64(params, *pairs)
    verdict, evidence = _within(kappa * np.prod(1 - deltas), gain, np.prod(1 + deltas))
    if deltas.any():
        evidence = f"with δ = {' and '.join(f'{each:.2f}' for each in deltas)}, {evidence}"
    return verdict if deltas.max() < 1 else FAILS, evidence


def _sparse_pairs_are_bounded(lab: Lab) -> Outcome:
    w, delta = lab.sparse_block(24)
    return _bounded_by_isometry([w], [delta], lab.pairs(24, nonzeros=2))


def _random_chain_is_bounded(lab: Lab) -> Outcome:
    params = lab.random_chain
    return _bounded_by_isometry(params, [*map(exact_delta, params)], lab.pairs(4))


def _isometries_are_bounded(names: tuple[str, ...], depth: int, lab: Lab) -> Outcome:
    found = {
        name: _bounded_by_isometry(lab.isometries(name)[:depth], [0.0], lab.pairs(16))
        for name in names
    }
    listed = ". ".join(f"{name}: {evidence}" for name, (_, evidence) in found.items())
    return _verdict(all(verdict == HOLDS for verdict, _ in found.values())), listed


def _random_chain_never_stretches(lab: Lab) -> Outcome:
    gain = gain_in_float64(lab.random_chain, *lab.pairs(4))
    share = np.mean(gain > 1 + TOLERANCE)
    return _verdict(share == 0), f"{share:.1%} of pairs move apart, with gains to {gain.max():.2f}"


def _all_lie_below(lab: Lab) -> Outcome:
    split, relu, _ = ([c.share_above for c in lab.clouds if c.reading == r] for r in READINGS)
    rng, count = lab.rng(), min(lab.samples, 10**4)
    x, noise = rng.standard_normal((2, count, INPUT_DIM))
    matrices = rng.standard_normal((20, 1, 16, INPUT_DIM)) / 4
    fixed = [float(np.mean(gain_in_float64(each, x, SIGMA * noise) > 1)) for each in matrices]
    spans = {"the splitter": split, "plain ReLU": relu, "each of 20 fixed W": fixed}
    listed = "; ".join(f"{min(s):.1%} to {max(s):.1%} with {name}" for name, s in spans.items())
    return _verdict(any(min(each) == 0 for each in spans.values())), f"above it lie {listed}"


def _wider_contracts_more(lab: Lab) -> Outcome:
    holds, parts = False, []
    for reading in list(READINGS)[:2]:
        clouds = [cloud for cloud in lab.clouds if cloud.reading == reading]
        for narrow, wide in pairwise(clouds):
            holds |= narrow.mean_gain - wide.mean_gain > 4 * math.hypot(narrow.stderr, wide.stderr)
        means = ", ".join(f"{cloud.mean_gain:.3f}" for cloud in clouds)
        parts.append(f"{means} (± {clouds[0].stderr:.3f}) with {reading.split(', ')[1]}")
    return _verdict(holds), f"mean gain at n = {WIDTHS} is {', and '.join(parts)}"


_BOUNDS = f"no pair passes a bound by more than {TOLERANCE:g} of it"
_EXACT_DELTA = f"each exact isometry constant δ is below 1, and {_BOUNDS}"
_PASSES = f"at σ = {WEAK:g}, the mean ratio and mean κ are within {NEAR} of 1"
_ATTENUATES = (
    f"the mean ratio is below {1 - NEAR} at σ = {MODERATE}, and in the limit, σ = {STRONG:g}"
)
_STRONG_FLIPS = "Assumption 1, strong noise"

_EXPERIMENTS = [
    _Experiment(
        "Property 1",
        "ReLU's output is sparse.",
        f"over {NEAR:.0%} of the outputs are 0",
        _relu_is_sparse,
    ),
    _Experiment(
        "Property 2", "With plain ReLU, 0 ≤ ‖Δy‖² ≤ ‖Δz‖².", _BOUNDS, _relu_never_stretches
    ),
    _Experiment(
        "Proposition 1",
        "With the splitter, 0 < κ‖Δz‖² ≤ ‖Δy‖² ≤ ‖Δz‖².",
        _BOUNDS,
        _splitter_is_bounded,
    ),
    _Experiment(
        "Assumption 1, weak noise",
        "Weak noise flips almost no signs.",
        f"under {NEAR:.0%} of units flip",
        partial(_flips_are_near, 0, WEAK),
    ),
    _Experiment(
        _STRONG_FLIPS,
        "Strong noise flips almost all signs.",
        f"over {1 - NEAR:.0%} of units flip under Gaussian noise",
        partial(_flips_are_near, 1, STRONG),
    ),
    *(
        experiment
        for number, part, quantity, block in (
            (1, "the splitter", "contraction", 0),
            (3, "a block", "gain", 0),
            (4, "a chain", "gain", -1),
        )
        for experiment in (
            _Experiment(
                f"Remark {number}, weak noise",
                f"Weak noise passes {part} almost unhindered.",
                _PASSES,
                partial(_weak_noise_passes, quantity, block),
            ),
            _Experiment(
                f"Remark {number}, strong noise",
                f"Strong noise is attenuated by {part}.",
                _ATTENUATES,
                partial(_strong_noise_is_attenuated, quantity, block),
                rests_on=_STRONG_FLIPS,
            ),
        )
    ),
    _Experiment(
        "Remark 1, example", "z₂ = −z₁ gives ‖Δy‖² = ‖Δz‖² / 2.", _BOUNDS, _opposites_halve
    ),
    _Experiment(
        "Property 3",
        "The splitter's output has at most n non-zeros of 2n.",
        "no output has more",
        _splitter_is_sparse,
    ),
    _Experiment(
        "Assumption 3",
        "n = O(ν log m) random rows are nearly an isometry for ν-sparse inputs.",
        "with ν = 2 and n = 24 ν ln m, the exact isometry constant δ of order 2ν is below 1",
        _logarithmic_width_suffices,
    ),
    _Experiment(
        "Remark 2",
        "Gaussian, Rademacher and Bernoulli weights all serve.",
        "as for Assumption 3, with Bernoulli weights centred",
        _other_families_serve,
    ),
    _Experiment(
        "Proposition 2",
        "For sparse pairs, κ(1 − δ) ≤ gain ≤ 1 + δ.",
        _EXACT_DELTA,
        _sparse_pairs_are_bounded,
    ),
    _Experiment(
        "Equation 13",
        "For one orthonormal block, κ ≤ gain ≤ 1.",
        _BOUNDS,
        partial(_isometries_are_bounded, ("orthonormal",), 1),
    ),
    _Experiment(
        "Theorem 1",
        "For a random chain, Π κ(1 − δ) ≤ gain ≤ Π (1 + δ).",
        _EXACT_DELTA,
        _random_chain_is_bounded,
    ),
    _Experiment(
        "Theorem 2",
        "For an orthonormal chain, Π κ ≤ gain ≤ 1.",
        _BOUNDS,
        partial(_isometries_are_bounded, ("orthonormal",), 2),
    ),
    _Experiment(
        "Figure 1, the line",
        "With Gaussian W, all points lie below the reference line.",
        "no point lies above it, in any one reading, width or fixed W",
        _all_lie_below,
    ),
    _Experiment(
        "Figure 1, the width",
        "A larger W contracts more.",
        "in any reading, doubling the width lowers the mean gain by 4 standard errors",
        _wider_contracts_more,
    ),
    _Experiment(
        "Conclusion",
        "Theorem 2 holds as well for the DCT, Haar and Walsh–Hadamard transforms.",
        _BOUNDS,
        partial(_isometries_are_bounded, ("dct", "haar_wavelet", "hadamard"), 2),
    ),
    _Experiment(
        "Theorem 1 as eq. 1",
        "A random chain is robust in the sense of eq. 1, with B ≤ 1.",
        "no pair moves apart in the chain of Theorem 1",
        _random_chain_never_stretches,
        is_the_papers=False,
    ),
]
