"""The eager loop around studies: a grid of points, progress, stopping, saving and resuming."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import count
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial
from tqdm.auto import tqdm

from r3jax import devices, montecarlo, storage, tuning
from r3jax.draws import as_key, describe_key
from r3jax.errors import one_of, real_number, whole_number
from r3jax.studies import grid, limits
from r3jax.studies.catalogue import Catalogue, stacked_values
from r3jax.studies.closed_forms import closed_forms
from r3jax.studies.journal import Journal, Progress
from r3jax.studies.results import Study
from r3jax.studies.rows import Row, Sweep, all_rows, rows_of
from r3jax.studies.sampler import Plan
from r3jax.studies.setting import Setting

_CALLS_A_ROUND = 16


def sweep(
    key: jax.Array,
    *,
    samples: int,
    sigma: Any = None,
    stderr: float | None = None,
    quantity: str = "gain",
    min_samples: int = 10_000,
    out: storage.PathLike | None = None,
    progress: bool = True,
    histograms: bool | None = None,
    chunk_size: int | None = None,
    **setting: Any,
) -> Sweep:
    """Run a study at every combination of the values that you list.

    Each point is `study` with the same key, so neighbouring points share their randomness.

    Args:
        key: A JAX key.
        samples: The samples at each point; with `stderr`, the most.
        sigma: One σ or several. They share one compilation.
        stderr: Stop a point once `quantity` at the last layer has this standard error. That is
            tested at `min_samples`, and whenever the count has grown by √2. An event not yet seen
            counts as seen once, so no point stops before 1 / stderr samples. Nor does one whose
            mean a few samples decide.
        quantity: A quantity, "expanded", or the name of a statistic of yours.
        min_samples: No point stops earlier.
        out: A folder for sweep.json and sweep.csv. The same call resumes there.
        progress: Show a progress bar.
        histograms: As in `study`. Without one, a row has no quantiles.
        chunk_size: As in `study`.
        **setting: As in `Setting`. `weights`, `activation`, `noise`, `pairs`, `input_dim` and
            `network` may be lists, or dicts that name their values. In place of `widths`, give
            `width` and `depth`, or lists of them: that many blocks of that width, which doubles
            after each splitter for the orthonormal families.
    """
    key, rule = as_key(key), _Rule(samples, stderr, quantity, min_samples)
    sigmas = list(grid.as_axis("sigma", sigma).values())
    settings: list[Setting] = []
    jobs = []
    for series in grid.all_series(setting):
        for together, plan in _plans(series.settings, key):
            catalogue = limits.checked_catalogue(Catalogue.of(plan, histograms))
            one_of("quantity", quantity, (*catalogue.of_blocks, *catalogue.at_output))
            pace = limits.pace(plan, chunk_size, rule.samples)
            for at, size in enumerate(sigmas):
                first = len(settings) * len(sigmas) + at
                points = {
                    first + number * len(sigmas): _columns(each, plan, series.names, size)
                    for number, each in enumerate(together)
                }
                jobs.append(
                    _Job(plan, catalogue, limits.checked_sigma(plan, key, size), pace, points)
                )
            settings += together
    identity = describe_key(key) | asdict(rule) | {"sigma": [_plain(each) for each in sigmas]}
    identity["x64"] = bool(jax.config.jax_enable_x64)
    if out is not None:
        largest = max(job.sigma for job in jobs)
        identity["networks"] = {
            str(at): grid.identity(each, each.plan(key), key, largest)
            for at, each in enumerate(settings)
        }
        identity |= {} if histograms is None else {"histograms": histograms}
    with storage.claim(out, "sweep", identity) as folder:
        journal = Journal(folder, {at: cells for job in jobs for at, cells in job.points.items()})
        _run_all(jobs, key, rule, journal, progress)
        devices.wait_for_hosts("sweep saved")
    return Sweep(all_rows(journal.progress.points), identity)


class _Job(NamedTuple):
    """The points of one σ that differ in depth alone, and so come from one run."""

    plan: Plan
    catalogue: Catalogue
    sigma: jax.Array
    pace: limits.Pace
    points: dict[int, Row]  # from each one's place in the sweep to the cells that name it


def _plans(settings: list[Setting], key: jax.Array) -> Iterator[tuple[list[Setting], Plan]]:
    """One plan for all depths, if the shallower networks are the first blocks of the deepest."""
    if len(settings) > 1 and not settings[0].fixed:
        depths = [len(each.widths or ()) for each in settings]
        plan = settings[depths.index(max(depths))].plan(key, depths)
        if not plan.source.searches:
            yield settings, plan
            return
    for each in settings:
        yield [each], each.plan(key)


def _columns(setting: Setting, plan: Plan, names: dict[str, str], sigma: Any) -> Row:
    depth = len(plan.subject.widths) if setting.widths is None else np.size(setting.widths)
    cells = grid.network_columns(setting, plan, depth) | {"network": None}
    cells |= {"noise": plan.source.label, "sigma": _plain(sigma)}
    return cells | {"noise" if name == "pairs" else name: label for name, label in names.items()}


def _plain(sigma: Any) -> float | None:
    return None if sigma is None else float(sigma)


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

    def is_met(self, result: Study, depth: int) -> bool:
        summary = result.summary(self.quantity, dict(result.catalogue.columns)[depth][-1])
        # Flips are at most 1, so those not yet seen cannot hide a large mean.
        is_trusted = summary.resolved or self.quantity == "flips"
        return bool(is_trusted and summary.stderr <= (self.stderr or 0))


def _run_all(
    jobs: list[_Job], key: jax.Array, rule: _Rule, journal: Journal, progress: bool
) -> None:
    due = [job for job in jobs if any(journal.progress.points[at] is None for at in job.points)]
    hidden = not (progress and due and devices.is_main_host())
    ended = len(jobs) - len(due)
    total, initial = len(jobs) * rule.samples, ended * rule.samples + journal.progress.done
    with tqdm(
        total=total, initial=initial, unit=" samples", unit_scale=True, disable=hidden
    ) as bar:
        try:
            for number, job in enumerate(due, start=ended + 1):
                bar.set_description(f"run {number}/{len(jobs)}", refresh=False)
                _run(job, key, rule, journal, bar)
        finally:
            journal.save()


def _run(job: _Job, key: jax.Array, rule: _Rule, journal: Journal, bar: tqdm) -> None:
    sampler = Partial(stacked_values, job.plan, job.catalogue, job.sigma)
    points, done, stacks = journal.progress
    if done:
        stacks = storage.unpack(stacks, montecarlo.empty.eval_shape(sampler, key))
    forms = closed_forms(job.plan, key, job.sigma, rule.samples)
    round_size = _CALLS_A_ROUND * math.prod(job.pace) * jax.device_count() * tuning.threads()
    for test in rule.tests():
        while done < test:
            size = min(round_size, test - done)
            more = montecarlo.estimate_eagerly(sampler, key, size, start=done, **job.pace._asdict())
            stacks, done = montecarlo.merge(stacks, more) if done else more, done + size
            journal.record(Progress(points, done, stacks))
            bar.update(size)
        if done > test:
            continue
        result, points = Study(stacks, job.catalogue), list(points)
        depths = {at: cells["depth"] for at, cells in job.points.items() if points[at] is None}
        ending = {
            at: d for at, d in depths.items() if done == rule.samples or rule.is_met(result, d)
        }
        if ending:
            for at, rows in zip(ending, rows_of(result, [*ending.values()], forms), strict=True):
                points[at] = [job.points[at] | {"samples": done} | row for row in rows]
        if len(ending) == len(depths):
            break
        journal.record(Progress(points, done, stacks))
    journal.record(Progress(points))
    bar.update(rule.samples - done)
    result.warn_of_failures()
