"""The training loop: epochs, progress, checkpoints and resuming."""

import math
import os
import time
from collections.abc import Generator, Sequence
from dataclasses import asdict, replace
from typing import Any

import jax
import numpy as np
from flax import nnx
from tqdm.auto import tqdm

from r3jax import datasets, devices, storage
from r3jax.errors import InputError, whole_number
from r3jax.training import inspection, steps
from r3jax.training.checkpoints import RunFolder
from r3jax.training.epochs import Epoch, drive
from r3jax.training.models import Architecture
from r3jax.training.recipes import Recipe, named_recipe
from r3jax.training.state import check_fit, take_apart
from r3jax.training.trained import Trained, history_rows

_VALIDATION_SEED = 0  # the same examples for every seed, so that runs can be compared


class DivergedError(FloatingPointError):
    """The loss or the weights stopped being finite."""


def train(
    model: str | Architecture | nnx.Module,
    data: datasets.Dataset | storage.PathLike | Sequence[Any],
    recipe: str | Recipe = "tuned",
    *,
    seed: int = 0,
    out: storage.PathLike | None = None,
    stop_after: int | None = None,
    progress: bool = True,
    **changes: Any,
) -> Trained:
    """Train a classifier, with each batch shared out among all devices and hosts.

    Args:
        model: A poster model's name (all RNL), an `Architecture`, or your own NNX module from a
            batch to logits. Your module gets the trained weights when the run finishes.
        data: A `Dataset`; a source for `datasets.load`; `(x, y)`; or `((x, y), (x_test, y_test))`.
        recipe: `tuned`, `paper`, or a `Recipe`.
        seed: Seeds shuffling and augmentation, and a poster model's weights and dropout.
        out: A folder for checkpoints and results. The same call resumes there.
        stop_after: Pause once this many epochs are done, with the schedule unchanged.
        progress: Show a progress bar.
        **changes: Values of the recipe to change, such as `epochs=5`.
    """
    model = Architecture(model) if isinstance(model, str) else model
    recipe = resolve_recipe(model, recipe, **changes)
    return drive([training_run(model, data, recipe, seed, out, stop_after, progress)])[0]


def training_run(
    model: Architecture | nnx.Module,
    data: Any,
    recipe: Recipe,
    seed: int,
    out: storage.PathLike | None,
    stop_after: int | None,
    progress: bool,
) -> Generator[Epoch, steps.State, Trained]:
    """All of `train` but the steps, which it leaves to `epochs.drive`."""
    seed = whole_number("seed", seed, 0, 2**32 - 1)
    last = recipe.epochs if stop_after is None else whole_number("stop_after", stop_after)
    data = as_dataset(data)
    examples, held_out, held_out_name = data.train, data.test, "test"
    if recipe.validation:
        examples, held_out = examples.hold_out(recipe.validation, _VALIDATION_SEED)
        held_out_name = "validation"
    x = data.scaling.compact(examples.x)
    module = _checked_module(model, data, recipe, seed)
    inspection.check_non_negative(module, x)

    skeleton, arrays = take_apart(module)
    batch_size = min(recipe.batch_size, len(x))
    epoch_steps = math.ceil(len(x) / batch_size)
    in_one_call = isinstance(model, Architecture) or not devices.on_cpu()
    job = steps.Job(skeleton, recipe, recipe.epochs * epoch_steps, in_one_call)
    run = Trained(skeleton, arrays, run_settings(model, data, recipe, seed), _details(data), [])
    state = steps.start(job, arrays)
    feed = steps.Feed(x, examples.y, steps.shuffle(len(x), batch_size, seed, 0), np.uint32(seed))
    steps.one_step.trace(job, state, feed)  # so that a run that cannot start claims no folder
    folder = None if out is None else RunFolder(out)
    if folder:
        folder.claim(run.settings, {"data": run.details})
        if saved := folder.restore():
            state, run = _resumed(saved, state, run, epoch_steps)
            folder.write_metrics(run.history)
    state, feed = devices.replicate((state, feed))

    done, last = len(run.history), min(last, recipe.epochs)
    hidden = not (progress and devices.is_main_host() and done < last)
    with tqdm(total=job.steps, initial=done * epoch_steps, unit="step", disable=hidden) as bar:
        for epoch in range(done + 1, last + 1):
            bar.set_description(f"epoch {epoch}/{recipe.epochs}", refresh=False)
            began = time.perf_counter()
            order = devices.replicate(steps.shuffle(len(x), batch_size, seed, epoch))
            state = yield Epoch(job, state, feed._replace(order=order), bar)
            on_host = jax.tree.map(np.array, state)  # copies, since the next step reuses `state`
            _check_finite(on_host, epoch, folder)
            run = replace(run, arrays=on_host.arrays)
            accuracy = run.score(held_out.x, data.classes[held_out.y])
            metrics = {
                "epoch": epoch,
                "loss": float(on_host.tally.loss) / len(x),
                "training_accuracy": int(on_host.tally.correct) / len(x),
                f"{held_out_name}_accuracy": accuracy,
                "seconds": round(time.perf_counter() - began, 3),
            }
            run = replace(run, history=[*run.history, metrics])
            if folder:
                folder.save(epoch, _checkpoint(on_host, run))
                folder.write_metrics(run.history)
            bar.set_postfix_str(
                f"loss {metrics['loss']:.4f}, {held_out_name} {accuracy:.2%}", refresh=False
            )

    if run.finished:
        run = replace(run, test_accuracy=run.score(data.test.x, data.classes[data.test.y]))
        if folder:
            folder.write_result(_result(run, data))
        if module is model:
            nnx.update(module, nnx.state(run.model))
    devices.wait_for_hosts("run saved")
    return run


def resolve_recipe(model: Any, recipe: str | Recipe, **changes: Any) -> Recipe:
    if isinstance(recipe, Recipe):
        return named_recipe("tuned", **(asdict(recipe) | changes))
    name = model.model if isinstance(model, Architecture) else "mnist-mlp"
    return named_recipe(recipe, name, **changes)


def as_dataset(data: Any) -> datasets.Dataset:
    match data:
        case datasets.Dataset():
            return data
        case (tuple((x, y)), tuple((x_test, y_test))):
            return datasets.from_arrays((x, y), (x_test, y_test))
        case (x, y):
            return datasets.from_arrays((x, y))
        case str() | os.PathLike():
            return datasets.load(data)
    raise InputError("data must be a Dataset, a path, a name, (x, y) or ((x, y), (x_test, y_test))")


def run_settings(model: Any, data: datasets.Dataset, recipe: Recipe, seed: int) -> dict[str, Any]:
    """What identifies a run."""
    split = {"test_share": data.test_share, "split_seed": data.split_seed}
    return {
        "model": asdict(model) if isinstance(model, Architecture) else inspection.describe(model),
        "recipe": asdict(recipe),
        "seed": seed,
        "data": {
            "fingerprint": data.fingerprint,
            "split": {} if data.official_test else split,
            "scaling": storage.fingerprint(*data.scaling),
        },
    }


def _checked_module(model: Any, data: datasets.Dataset, recipe: Recipe, seed: int) -> nnx.Module:
    shape, classes = data.examples.x.shape[1:], len(data.classes)
    if classes < 2:
        raise InputError(f"{data.name} has one class: give examples of at least two")
    if isinstance(model, Architecture):
        return model.build(shape, classes, recipe, seed)
    if not isinstance(model, nnx.Module):
        raise InputError(f"model must be a name, an Architecture or an nnx.Module, not {model!r}")
    inspection.check_output(model, shape, classes)
    return model


def _details(data: datasets.Dataset) -> dict[str, Any]:
    return {
        "name": data.name,
        "shape": data.examples.x.shape[1:],
        "classes": data.classes,
        "columns": data.columns,
        "scaling": data.scaling,
    }


def _check_finite(state: steps.State, epoch: int, folder: RunFolder | None) -> None:
    if state.tally.failed_step:
        problem = f"the loss is not finite at step {state.tally.failed_step}"
    elif not all(np.isfinite(array).all() for array in jax.tree.leaves(state)):
        problem = f"the weights are not finite after step {state.step}"
    else:
        return
    kept = f"; {folder.path} keeps epoch {epoch - 1}" if folder and epoch > 1 else ""
    raise DivergedError(f"{problem}, in epoch {epoch}: lower the learning rate{kept}")


def _checkpoint(state: steps.State, run: Trained) -> dict[str, Any]:
    return {
        "model": state.arrays,
        "optimiser": _numbered(state.optimiser),
        "history": {name: np.array([row[name] for row in run.history]) for name in run.history[0]},
    }


def _numbered(tree: Any) -> dict[str, Any]:
    return {str(index): leaf for index, leaf in enumerate(jax.tree.leaves(tree))}


def _resumed(
    saved: dict[str, Any], fresh: steps.State, run: Trained, epoch_steps: int
) -> tuple[steps.State, Trained]:
    expected = _numbered(fresh.optimiser)
    check_fit(saved["model"] | saved["optimiser"], fresh.arrays | expected)
    leaves = [saved["optimiser"][name] for name in expected]
    optimiser = jax.tree.unflatten(jax.tree.structure(fresh.optimiser), leaves)
    history = history_rows(saved["history"])
    state = steps.State(
        saved["model"], optimiser, np.int32(len(history) * epoch_steps), fresh.tally
    )
    return state, replace(run, arrays=saved["model"], history=history)


def _result(run: Trained, data: datasets.Dataset) -> dict[str, Any]:
    return {
        "test_accuracy": run.test_accuracy,
        "test_examples": len(data.test.y),
        "validation_accuracy": run.history[-1].get("validation_accuracy"),
        "parameters": sum(run.arrays[name].size for name in run.skeleton.trained),
        "seconds": round(sum(row["seconds"] for row in run.history), 3),
        "data": data.name,
        "generator": jax.config.jax_default_prng_impl,
        "settings": run.settings,
    }
