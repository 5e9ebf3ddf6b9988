"""From what a user gives `train` to a checked job, before any step is taken or file written."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from r3jax import storage, tuning
from r3jax.datasets import Dataset, Split
from r3jax.datasets.extent import Extent
from r3jax.errors import InputError, whole_number
from r3jax.training import data_of_run, identity, inspection, steps
from r3jax.training.architecture import Architecture
from r3jax.training.design import values_of
from r3jax.training.images import Augmentation
from r3jax.training.optimisers import over_named_arrays
from r3jax.training.recipes import Recipe, Regimen
from r3jax.training.sizing import sized_recipe
from r3jax.training.state import modules_with, take_apart
from r3jax.training.tasks import Measure, Task, task_of
from r3jax.training.trained import Trained

MAX_STEPS = 2**31 - 1

_VALIDATION_SEED = 0  # the same examples for every seed, so that runs can be compared
_TRIAL_BATCH = 7  # unlike the usual numbers of classes, so that a sum over the wrong axis shows


class OwnParts(NamedTuple):
    """What a user gives in place of the recipe's parts, or beside them."""

    loss: Measure | None = None
    metrics: Mapping[str, Measure] | None = None
    optimiser: Any = None


@dataclass(frozen=True)
class Prepared:
    job: steps.Job
    run: Trained  # before its first epoch
    metric_names: tuple[str, ...]
    examples: Split  # as the devices take them
    held_out: dict[str, Split]  # in the data's own units; the first is scored after each epoch
    batch_size: int

    @property
    def epoch_steps(self) -> int:
        return math.ceil(len(self.examples.y) / self.batch_size)

    def epoch_data(self, epoch: int) -> steps.EpochData:
        seed = self.run.settings["seed"]
        order = steps.shuffle(len(self.examples.y), self.batch_size, seed, epoch)
        return steps.EpochData(*self.examples, order, np.uint32(seed))


def prepare(model: Any, data: Dataset, recipe: Recipe, seed: int, own: OwnParts) -> Prepared:
    is_own_model = not isinstance(model, Architecture)
    if is_own_model and not issubclass(type(model), nnx.Module):
        raise InputError(f"model must be a name, an Architecture or an nnx.Module, not {model!r}")
    seed = whole_number("seed", seed, 0, 2**32 - 1)
    recipe = sized_recipe(recipe, data, is_own_model)
    details = storage.as_plain(data_of_run.describe(data, may_be_tokens=is_own_model))
    task = task_of(details)
    rows = data_of_run.known_rows(data)
    kept, held_out = data.train, {"test": data.test}
    if recipe.validation:
        kept, validation = kept.hold_out(recipe.validation, _VALIDATION_SEED)
        held_out = {"validation": validation} | held_out
    extent = cache(partial(Extent.of, kept.x, data.scaling))

    module = model if is_own_model else model.build(details["shape"], task.outputs, recipe, seed)
    for layer in () if is_own_model else modules_with("fit_inputs", module):
        layer.fit_inputs(extent())
    has_own_code = is_own_model or any(part is not None for part in own)
    skeleton, arrays = take_apart(module, object() if has_own_code else None)
    if not skeleton.trained:
        raise InputError("the model has nothing to train: give it an nnx.Param")
    run = Trained(skeleton, arrays, [], {}, details, None, rows, [])
    examples = Split(run.encode(kept.x), task.encode(kept.y))
    batch_size = min(recipe.batch_size or 1, len(kept.y))
    if (count := (recipe.epochs or 1) * math.ceil(len(kept.y) / batch_size)) > MAX_STEPS:
        raise InputError(f"the run has {count:,} steps, over the limit of 2³¹: lower epochs")

    trial = tuple(each[np.arange(_TRIAL_BATCH) % len(each)] for each in examples)
    loss, metrics = _measures(module, task, recipe, own, trial, checked=has_own_code)
    inspection.check_non_negative(module, examples.x)
    optimiser = recipe.make_optimiser(count)
    if own.optimiser is not None:
        optimiser = over_named_arrays(own.optimiser, module)
    augment = Augmentation(recipe.flip, recipe.shift or 0, (1 - recipe.still_share) * count)
    if recipe.noise:
        _, spread, distance, box = extent()
        sigmas = np.ravel(recipe.noise * distance * spread)
        augment = replace(augment, noise=tuple(sigmas.tolist()), box=box)
    job = steps.Job(skeleton, loss, tuple(metrics.values()), optimiser, augment, recipe.dtype)

    settings = {"task": data.task, "recipe": values_of(recipe, Regimen), "seed": seed}
    settings["data"] = data_of_run.identify(data)
    if is_own_model:
        options = identity.real_options(module)
        run = replace(run, own_model={"name": type(module).__name__, "options": options})
    else:
        settings["model"] = model.settings(recipe)
    describe = cache(partial(_own_settings, job, arrays, own, trial, is_own_model))
    run = replace(run, settings=storage.as_plain(settings), describe_own_code=describe)
    run = run if has_own_code else run.identified()
    run = replace(run, optimiser_state=steps.start_optimiser(job, arrays))
    prepared = Prepared(job, run, tuple(metrics), examples, held_out, batch_size)

    # Traced here, so that a run that cannot start claims no folder.
    state = steps.epoch_start(job, arrays, run.optimiser_state, 0)
    step = steps.one_step.trace(job, state, prepared.epoch_data(0))
    if is_own_model and tuning.is_slow_in_a_loop(step.jaxpr):
        return replace(prepared, job=replace(job, in_one_call=False))
    return prepared


def _measures(
    module: nnx.Module, task: Task, recipe: Recipe, own: OwnParts, trial: Any, checked: bool
) -> tuple[Measure, dict[str, Measure]]:
    """The loss and the metrics. The task's own are left out where they cannot read the model."""
    problem = inspection.output_problem(module, trial[0], task.outputs) if checked else None
    if problem and own.loss is None:
        raise InputError(problem)
    if not isinstance(own.metrics or {}, Mapping):
        raise InputError('metrics must have names, as in metrics={"hinge": f}')
    for name in own.metrics or {}:
        if not isinstance(name, str) or name in ("loss", *task.metrics):
            raise InputError(f"a metric cannot be named {name!r}: give it another name")
    added = {name: task.in_own_units(_Unique(each)) for name, each in (own.metrics or {}).items()}
    given = {f"the metric {name!r}": each for name, each in added.items()}
    given |= {} if own.loss is None else {"the loss": own.loss}
    inspection.check_measures(module, given, *trial)
    loss = task.loss(recipe.label_smoothing) if own.loss is None else _Unique(own.loss)
    return loss, ({} if problem else task.metrics) | added


def _own_settings(
    job: steps.Job, arrays: Any, own: OwnParts, trial: Any, is_own_model: bool
) -> dict[str, Any]:
    def describe(measure: Measure) -> dict[str, Any]:
        return identity.describe_measure(job.skeleton, arrays, measure, *trial)

    optimiser = None
    if own.optimiser is not None:
        optimiser = identity.describe_optimiser(job.optimiser, job.skeleton.weights(arrays))
    settings = {
        "loss": None if own.loss is None else describe(own.loss),
        "metrics": {name: describe(metric) for name, metric in (own.metrics or {}).items()},
        "optimiser": optimiser,
    }
    if is_own_model:
        settings["model"] = identity.describe_model(job.skeleton, arrays, job.loss, *trial)
    return settings


@dataclass(frozen=True, eq=False)
class _Unique:
    """A user's function, which may be of a type that `jit` cannot hash."""

    function: Measure

    def __call__(self, model: Any, x: jax.Array, y: jax.Array) -> Any:
        return self.function(model, x, y)
