"""Ridge regression with a free intercept, and what each row would get if it were left out.

A line is one row as [terms, 1, targets]. Its weight counts as so many repeats, all of which are
left out together.
"""

from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
import scipy.linalg

from r3jax.errors import InputError

# In units of a term's mean sum of squares. Below the least, the float32 rounding of the sums
# would decide the result.
PENALTIES = 10.0 ** np.arange(-5, 3)
# Few rows cannot pin down the linear terms, which are far larger than the others.
LINEAR_FACTORS = (1.0, 10.0, 100.0, 1000.0)

_FIRST_TRIED = 2
_LEAST_LEFT_OUT = 5


class Fit(NamedTuple):
    weights: np.ndarray  # [terms + 1, targets], with the intercept last
    left_out: np.ndarray  # [lines, targets]: each line's prediction by the fit without it


class Solver(Protocol):
    unit: float  # a term's mean sum of squares
    linear_factors: tuple[float, ...]

    def solve(self, penalty: float, linear_factor: float) -> Fit:
        """It raises LinAlgError if the system is singular."""


class ByTerms:
    """From the sums of all rows' products. It costs the cube of the terms."""

    linear_factors: tuple[float, ...] = (1.0,)

    def __init__(self, sums: np.ndarray, lines: np.ndarray, weights: np.ndarray, size: int) -> None:
        """Only the upper triangle of `sums` is read. `lines` are among those summed."""
        self.sums, self.lines, self.weights, self.size = sums, lines, weights, size
        squares, totals = sums.diagonal()[:size].sum(), sums[:size, size]
        self.unit = _unit(squares - totals @ totals / sums[size, size], squares, size)

    def solve(self, penalty: float, linear_factor: float) -> Fit:
        known = self.size + 1
        system = self.sums[:known, :known].copy().T
        system[np.diag_indices(self.size)] += penalty
        factor, _ = scipy.linalg.cho_factor(system, True, overwrite_a=True, check_finite=False)
        solution = scipy.linalg.cho_solve((factor, True), self.sums[:known, known:], False, False)
        terms, targets = self.lines[:, :known].astype(float), self.lines[:, known:]
        errors = targets - terms @ solution
        whitened = scipy.linalg.blas.dtrsm(1.0, factor, terms.T, lower=True, overwrite_b=True)
        leverage = self.weights * np.einsum("tl,tl->l", whitened, whitened)
        return Fit(solution, targets - errors / np.maximum(1 - leverage, 1e-9)[:, None])


class ByRows:
    """From the lines themselves, where they are fewer than the terms."""

    def __init__(self, lines: np.ndarray, weights: np.ndarray, size: int, linear: int) -> None:
        self.size, self.linear, self.shares = size, linear, weights / weights.sum()
        self.linear_factors: tuple[float, ...] = LINEAR_FACTORS if linear else (1.0,)
        self.roots, self.targets = np.sqrt(weights)[:, None], lines[:, size + 1 :]
        self.mean = self.shares @ lines
        self.centred = self.roots * (lines - self.mean)
        parts = self.centred[:, :linear], self.centred[:, linear:size]
        self.of_linear, self.of_others = (part @ part.T for part in parts)
        spread = self.of_linear.trace() + self.of_others.trace()
        self.unit = _unit(spread, weights.sum() * self.mean[:size] @ self.mean[:size], size)

    def solve(self, penalty: float, linear_factor: float) -> Fit:
        system = self.of_others + self.of_linear / linear_factor
        # Any value along the direction of the mean leaves the solution as it is.
        system += self.unit * self.roots * self.roots.T / np.square(self.roots).sum()
        system[np.diag_indices(len(system))] += penalty
        factor = scipy.linalg.cholesky(system, lower=True, overwrite_a=True, check_finite=False)
        inverse_factor = scipy.linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        dual = inverse_factor.T @ (inverse_factor @ self.centred[:, self.size + 1 :])
        solution = self.centred[:, : self.size].T @ dual
        solution[: self.linear] /= linear_factor
        intercept = self.mean[self.size + 1 :] - self.mean[: self.size] @ solution
        diagonal = np.square(inverse_factor).sum(0) - self.shares / (self.unit + penalty)
        errors = dual / self.roots / np.maximum(diagonal, 1e-300)[:, None]
        return Fit(np.vstack([solution, intercept]), self.targets - errors)


def best_fit(
    solver: Solver, alpha: float | None, targets: np.ndarray, weights: np.ndarray
) -> tuple[Fit, float]:
    """The fit and its penalty. Without `alpha`, walk downhill on the left-out squared error."""

    @cache
    def attempt(penalty: float, linear_factor: float) -> tuple[float, Fit | None]:
        try:
            fit = solver.solve(penalty, linear_factor)
        except np.linalg.LinAlgError:
            return np.inf, None
        errors = np.square(fit.left_out - targets).sum(1)
        return weights @ errors if len(errors) >= _LEAST_LEFT_OUT else 0.0, fit

    if alpha is None:
        penalties, factors, best = PENALTIES * solver.unit, solver.linear_factors, (_FIRST_TRIED, 0)
    else:
        penalties, factors, best = (
            np.array([max(alpha, PENALTIES[0] * solver.unit)]),
            (1.0,),
            (0, 0),
        )

    def error(at: tuple[int, int]) -> float:
        is_inside = 0 <= at[0] < len(penalties) and 0 <= at[1] < len(factors)
        return attempt(penalties[at[0]], factors[at[1]])[0] if is_inside else np.inf

    while True:
        penalty, factor = best
        near = ((penalty, factor + 1), (penalty - 1, factor), (penalty + 1, factor))
        if (better := next((at for at in near if error(at) < error(best)), None)) is None:
            break
        best = better
    if (fit := attempt(penalties[penalty], factors[factor])[1]) is None:
        raise InputError("the features are too nearly dependent to solve for: raise alpha")
    return fit, float(penalties[penalty])


def _unit(spread: float, squares: float, size: int) -> float:
    if not np.isfinite(spread):
        raise InputError("some rows are too large beside the first ones: clip or drop them")
    return float(max(spread, 1e-9 * squares) / size) or 1.0
