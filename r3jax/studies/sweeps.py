"""The eager loop around studies: a grid of points, progress, stopping, saving and resuming."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import count
from typing import Any, NamedTuple

import jax
from jax.tree_util import Partial
from tqdm.auto import tqdm

from r3jax import devices, montecarlo, storage
from r3jax.draws import as_key, describe_key
from r3jax.errors import one_of, real_number, whole_number
from r3jax.r3net import Quantities
from r3jax.studies import grid, limits
from r3jax.studies.levels import as_study
from r3jax.studies.rows import Sweep, rows_of
from r3jax.studies.sampler import Plan, statistics

QUANTITIES = (*Quantities._fields, "expanded")

_SECONDS_BETWEEN_SAVES = 2.0
_CALLS_A_ROUND = 16


def sweep(
    key: jax.Array,
    *,
    sigma: Any,
    samples: int,
    stderr: float | None = None,
    quantity: str = "gain",
    min_samples: int = 10_000,
    out: storage.PathLike | None = None,
    progress: bool = True,
    chunk_size: int | None = None,
    **setting: Any,
) -> Sweep:
    """Run a study at every combination of σ, width, depth, weights and activation.

    Each point is `study` with the same key, so neighbouring points share their randomness.

    Args:
        key: A JAX key.
        sigma: One σ or several. They share one compilation.
        samples: The samples at each point; with `stderr`, the most.
        stderr: Stop a point once `quantity` at the last layer has this standard error. That is
            tested at `min_samples`, and whenever the count has grown by √2. An event not yet seen
            counts as seen once, so no point stops before 1 / stderr samples.
        quantity: One of the five quantities, or "expanded".
        min_samples: No point stops earlier.
        out: A folder for sweep.json and sweep.csv. The same call resumes there.
        progress: Show a progress bar.
        chunk_size: As in `study`.
        **setting: As in `Setting`. `weights` and `activation` may be lists. In place of `widths`,
            give `width` and `depth`, or lists of them: that many blocks of that width, which
            doubles at each block for the orthonormal families.
    """
    key, rule = as_key(key), _Rule(samples, stderr, quantity, min_samples)
    settings, sigmas = grid.settings_of(setting), grid.as_axis("sigma", sigma)
    plans = [each.plan(key) for each in settings]
    points: list[_Point] = []
    for each, plan in zip(settings, plans, strict=True):
        one_of("quantity", quantity, ("gain", "expanded") if plan.is_function else QUANTITIES)
        pace, columns = limits.pace(plan, chunk_size), grid.columns(each, plan)
        points += [
            _Point(plan, limits.checked_sigma(plan, key, s), pace, columns | {"sigma": float(s)})
            for s in sigmas
        ]
    largest = max(point.sigma for point in points)
    networks = {
        str(at): grid.identity(*pair, key, largest)
        for at, pair in enumerate(zip(settings, plans, strict=True))
    }
    identity = describe_key(key) | asdict(rule) | {"sigma": list(map(float, sigmas))}
    identity |= {"x64": bool(jax.config.jax_enable_x64), "networks": networks}
    with storage.claim(out, "sweep", identity) as folder:
        journal = _Journal(folder)
        _run_all(points, key, rule, journal, progress)
        devices.wait_for_hosts("sweep saved")
    return Sweep(journal.rows, identity)


class _Point(NamedTuple):
    plan: Plan
    sigma: jax.Array
    pace: limits.Pace
    columns: dict[str, Any]


@dataclass
class _Rule:
    """When a point stops. It depends on counts alone, never on chunks, devices or time."""

    samples: int
    stderr: float | None
    quantity: str
    min_samples: int

    def __post_init__(self) -> None:
        self.samples = whole_number("samples", self.samples, maximum=montecarlo.MAX_SAMPLES)
        self.min_samples = whole_number("min_samples", self.min_samples, minimum=2)
        if self.stderr is not None:
            self.stderr = real_number("stderr", self.stderr, minimum=1 / montecarlo.MAX_SAMPLES)

    def tests(self) -> Iterator[int]:
        """The counts at which a point may stop."""
        for step in count():
            at = math.ceil(self.min_samples * 2 ** (step / 2))
            if self.stderr is None or at >= self.samples:
                break
            if at * self.stderr >= 1:
                yield at
        yield self.samples

    def is_met(self, summaries: dict[str, Any]) -> bool:
        result = as_study(summaries)
        summary = getattr(
            result if hasattr(result, self.quantity) else result.layers[-1], self.quantity
        )
        return bool(summary.stderr <= self.stderr)


class _Journal:
    """The finished points and the running one, kept in one file that is replaced whole."""

    def __init__(self, folder: storage.Folder) -> None:
        self.folder = folder
        saved = folder.saved or {"points": [], "done": 0, "summaries": None}
        # One tuple, so that Ctrl-C cannot come between a count and its summaries.
        self.state = self._saved = (saved["points"], saved["done"], saved["summaries"])
        self._saved_at = time.monotonic()
        if not self.points and not self.done:
            self._write()  # claims the folder, and shows at once that it can be written

    @property
    def points(self) -> list[list[dict[str, Any]]]:
        return self.state[0]

    @property
    def done(self) -> int:
        return self.state[1]

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [row for point in self.points for row in point]

    def record(self, points: list[list[dict[str, Any]]], done: int, summaries: Any) -> None:
        self.state = (points, done, summaries)
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self.state is not self._saved:
            self._write()
        if self.points:
            self.folder.write("sweep.csv", storage.write_csv, self.rows)
        self._saved, self._saved_at = self.state, time.monotonic()

    def _write(self) -> None:
        points, done, summaries = self.state
        if self.folder.path:
            packed = summaries if isinstance(summaries, list) else storage.pack(summaries)
            self.folder.write_record(points=points, done=done, summaries=packed)


def _run_all(
    points: list[_Point], key: jax.Array, rule: _Rule, journal: _Journal, progress: bool
) -> None:
    hidden = not (progress and devices.is_main_host() and len(journal.points) < len(points))
    total = len(points) * rule.samples
    with tqdm(total=total, unit=" samples", unit_scale=True, disable=hidden) as bar:
        bar.update(len(journal.points) * rule.samples + journal.done)
        try:
            for point in points[len(journal.points) :]:
                bar.set_description(f"point {len(journal.points) + 1}/{len(points)}", refresh=False)
                _run(point, key, rule, journal, bar)
        finally:
            journal.save()


def _run(point: _Point, key: jax.Array, rule: _Rule, journal: _Journal, bar: tqdm) -> None:
    sampler = Partial(statistics, point.plan, point.sigma)
    _, done, summaries = journal.state
    empty = montecarlo.empty(sampler, key)
    summaries = storage.unpack(summaries, empty) if done else empty
    round_size = _CALLS_A_ROUND * math.prod(point.pace) * max(jax.device_count(), devices.cores())
    for test in rule.tests():
        while done < test:
            size = min(round_size, test - done)
            more = montecarlo.estimate_eagerly(
                sampler, key, size, start=done, **point.pace._asdict()
            )
            summaries, done = montecarlo.merge(summaries, more), done + size
            journal.record(journal.points, done, summaries)
            bar.update(size)
        if done == test < rule.samples and rule.is_met(summaries):
            break
    forms = grid.closed_forms(point.plan, point.columns["sigma"])
    cells = point.columns | {"samples": done}
    rows = [cells | row for row in rows_of(summaries, len(point.plan.blocks), forms)]
    journal.record([*journal.points, rows], 0, None)
    bar.update(rule.samples - done)
