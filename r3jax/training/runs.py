"""Starting a run, going on with a stored one, and loading one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import jax
from flax import nnx

from r3jax import datasets, storage
from r3jax.errors import InputError, whole_number
from r3jax.training import checkpoints, data_of_run, identity
from r3jax.training.architecture import Architecture
from r3jax.training.design import Design
from r3jax.training.loop import Callback, Session, run_epochs
from r3jax.training.preparation import OwnParts, prepare
from r3jax.training.recipes import Recipe, named_recipe
from r3jax.training.state import check_fit, take_apart
from r3jax.training.tasks import Measure, task_of
from r3jax.training.trained import Trained

_OPTIMISER_SETTINGS = ("learning_rate", "momentum", "weight_decay", "schedule", "decay")


def train(
    model: str | Architecture | nnx.Module,
    data: datasets.Dataset | storage.PathLike | Sequence[Any],
    recipe: str | Recipe = "tuned",
    *,
    task: str | None = None,
    loss: Measure | None = None,
    metrics: Mapping[str, Measure] | None = None,
    optimiser: Any = None,
    callbacks: Sequence[Callback] = (),
    seed: int = 0,
    out: storage.PathLike | None = None,
    stop_after: int | None = None,
    progress: bool = True,
    **changes: Any,
) -> Trained:
    """Train a model, with each batch shared out among all devices and hosts.

    Args:
        model: A poster model's name (all RNL), an `Architecture`, or your own NNX module from a
            batch to its outputs. Your module gets the trained weights when the run finishes.
        data: A `Dataset`; a source for `datasets.load`; `(x, y)`; or `((x, y), (x_test, y_test))`.
        recipe: `tuned`, `paper`, or a `Recipe`. It supplies every part that you do not.
        task: "regression" for real-valued y, as [examples] or [examples, targets].
        loss: `f(model, x, y)`, with one value for each example. y holds the classes' positions,
            or targets that are scaled to mean 0 and variance 1.
        metrics: More such functions by name, whose means join the history. For regression they
            see the model's outputs and y in y's own units.
        optimiser: Any Optax transformation, or the name of one of the recipes'.
        callbacks: Each is called with the run after every epoch, on the main host, and stops the
            run by returning True.
        seed: Seeds shuffling and augmentation, and a poster model's weights and dropout.
        out: A folder for checkpoints and results. The same call resumes there.
        stop_after: Pause once this many epochs are done, with the schedule unchanged.
        progress: Show a progress bar.
        **changes: Values of the recipe to change, such as `epochs=5`.
    """
    if isinstance(optimiser, str):
        optimiser, changes = None, changes | {"optimiser": optimiser}
    for name in _OPTIMISER_SETTINGS:
        if optimiser is not None and name in changes:
            raise InputError(f"{name} has no effect beside your own optimiser: set it there")
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise InputError("callbacks must be a list of functions of the run, as in callbacks=[log]")
    last = None if stop_after is None else whole_number("stop_after", stop_after)
    model = Architecture(model) if isinstance(model, str) else model
    recipe = resolve_recipe(model, recipe, **changes)
    if isinstance(model, Architecture):  # a keyword of this call outranks the architecture's own
        design = {name: changes[name] for name in changes.keys() & asdict(Design())}
        model = Architecture(model.model, model.layers, model.hidden, **dict(model.design) | design)

    own = OwnParts(loss, metrics, optimiser)
    prepared = prepare(model, data_of_run.as_dataset(data, task), recipe, seed, own)
    if out is not None:
        prepared = replace(prepared, run=prepared.run.identified())
    with storage.claim(out, "run", prepared.run.settings) as folder:
        (run,) = run_epochs([Session(prepared, folder, callbacks)], last, progress)
    if run.finished and isinstance(model, nnx.Module):
        nnx.update(model, nnx.state(run.skeleton.join(jax.device_put(run.arrays)), nnx.Variable))
    return run


def resume(
    folder: storage.PathLike,
    data: Any,
    model: nnx.Module | None = None,
    *,
    reading: Mapping[str, Any] | None = None,
    **options: Any,
) -> Trained:
    """Go on with a run under the settings that it stores, whatever today's defaults are.

    Args:
        folder: The run's `out`.
        data: The data that it was started on.
        model: Your own model, built as it was then.
        reading: For a file, `label`, `header` or `test` as for `datasets.load`.
        **options: Your own `loss`, `metrics` and `optimiser` again, and `callbacks`, `stop_after`
            or `progress`.
    """
    stored = _stored_run(folder, model)
    settings = stored.settings
    if stored.own_model and model is not None:
        identity.set_real_options(model, stored.own_model["options"])
    return train(
        model if stored.own_model and model is not None else Architecture(**settings["model"]),
        data_of_run.as_in_run(stored, data, **reading or {})[1],
        Recipe(**settings["recipe"]),
        seed=settings["seed"],
        out=folder,
        **options,
    )


def load(folder: storage.PathLike, model: nnx.Module | None = None) -> Trained:
    """Load the newest checkpoint of a run.

    For a model of your own, pass one that is built the same way, from any seed.
    """
    run = _stored_run(folder, model)
    if (saved := checkpoints.read_progress(storage.local_path(folder))) is None:
        raise InputError(f"{folder} has no finished epoch: run its training command again")
    check_fit(saved["arrays"], run.arrays)
    return replace(run, **saved)


def resolve_recipe(model: Any, recipe: str | Recipe, **changes: Any) -> Recipe:
    if isinstance(recipe, Recipe):
        return named_recipe("tuned", **(asdict(recipe) | changes))
    name = model.model if isinstance(model, Architecture) else "mnist-mlp"
    return named_recipe(recipe, name, **changes)


def _stored_run(folder: storage.PathLike, model: nnx.Module | None) -> Trained:
    """A run as its record describes it, with untrained weights."""
    path = storage.local_path(folder)
    record = storage.read_json(path / "run.json", "run")
    settings, details, own = record["settings"], record["data"], record["own_model"]
    if own and model is None:
        raise InputError(
            f"{folder} holds a {own['name']} of your own: in Python, pass one that is built the "
            "same way, as in load(folder, model)"
        )
    if own and model is not None:
        model = nnx.clone(model)
        identity.set_real_options(model, own["options"])
    elif model is None:
        architecture = Architecture(**settings["model"])
        model = architecture.build(details["shape"], task_of(details).outputs, Design())
    skeleton, arrays = take_apart(model, object() if own else None)
    rows = checkpoints.read_known_rows(path)
    return Trained(skeleton, arrays, [], settings, details, own, rows, [])
