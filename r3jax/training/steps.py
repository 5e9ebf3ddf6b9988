"""The compiled core of training: pure steps over data that stays on the devices."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from r3jax import devices, tuning
from r3jax.draws import is_key
from r3jax.training.bfloat16 import compute_in_bfloat16
from r3jax.training.images import Augmentation, as_float
from r3jax.training.state import Arrays, Skeleton, modules_with, take_apart
from r3jax.training.tasks import Measure, OfOutputs


class State(NamedTuple):
    arrays: Arrays
    optimiser: list[Any]  # the leaves of its state, with random keys as plain arrays
    step: Any
    sums: Any  # of the loss and of each metric, over the epoch so far
    failed_step: Any  # the first whose loss was not finite, counted from 1


class EpochData(NamedTuple):
    x: Any
    y: Any
    order: Any  # [steps, batch]: the epoch's examples, with -1 to fill the last batch
    seed: Any


@dataclass(frozen=True)
class Job:
    """What a compiled step depends on."""

    skeleton: Skeleton
    loss: Measure
    metrics: tuple[Measure, ...]
    optimiser: optax.GradientTransformation
    augment: Augmentation
    dtype: str
    # A compiled loop saves the launches on an accelerator, and the page faults of fresh scratch
    # memory on a CPU. But there it makes the gradient of `nnx.Conv` many times slower.
    in_one_call: bool = True

    def model(self, arrays: Arrays) -> Any:
        """The model in the modes in which it was built, so a frozen BatchNorm stays frozen."""
        model = self.skeleton.join(arrays)
        for layer in modules_with("rely_on_constraints", model):
            layer.rely_on_constraints()
        if self.dtype == "bfloat16":
            compute_in_bfloat16(model)
        return model


def shuffle(examples: int, batch_size: int, seed: int, epoch: int) -> np.ndarray:
    """Each example once, in batches. It depends on the seed and the epoch alone."""
    order = np.random.default_rng([seed, epoch]).permutation(examples).astype(np.int32)
    return np.pad(order, (0, -examples % batch_size), constant_values=-1).reshape(-1, batch_size)


@partial(jax.jit, static_argnums=0)
def start_optimiser(job: Job, arrays: Arrays) -> list[jax.Array]:
    return _plain_leaves(job.optimiser.init(job.skeleton.weights(arrays)))


def epoch_start(job: Job, arrays: Arrays, optimiser: list[Any], step: int) -> State:
    sums = np.zeros(1 + len(job.metrics), np.float32)
    return State(arrays, optimiser, np.int32(step), sums, np.int32(0))


def advance(job: Job, state: State, data: EpochData, steps: int) -> State:
    """Take `steps` steps, without waiting for the devices."""
    compiled = partial(tuning.outermost_jit, static_argnums=0, donate_argnums=1)
    if job.in_one_call:
        return compiled(_many_steps)(job, state, data, steps)
    for _ in range(steps):
        state = compiled(one_step)(job, state, data)
    return state


def _many_steps(job: Job, state: State, data: EpochData, steps: int) -> State:
    step: Any = partial(one_step, job)
    if state.step.ndim:  # several seeds, which share the data
        step = jax.vmap(step, (0, EpochData(x=None, y=None, order=0, seed=0)))
    return jax.lax.fori_loop(0, steps, lambda _, state: step(state, data), state)


@partial(jax.jit, static_argnums=0)
def one_step(job: Job, state: State, data: EpochData) -> State:
    rows = devices.split_rows(data.order[state.step % len(data.order)])
    counted = rows >= 0
    # Filler repeats real examples, so that batch statistics stay sensible.
    rows = jnp.where(counted, rows, data.order[0])
    key = jax.random.fold_in(jax.random.key(data.seed), ~state.step)
    x, y = devices.split_rows((job.augment(key, data.x[rows], state.step), data.y[rows]))

    def mean_loss(weights: Arrays) -> tuple[jax.Array, tuple[Arrays, Any]]:
        model = job.model(state.arrays | weights)
        losses, outputs = _apply(job.loss, model, x, y, None)
        return losses.mean(where=counted), (take_apart(model)[1], outputs)

    weights = job.skeleton.weights(state.arrays)
    (loss, (changed, outputs)), gradient = jax.value_and_grad(mean_loss, has_aux=True)(weights)
    weights, optimiser = _updated(job, weights, gradient, state.optimiser, loss, mean_loss)
    changed |= weights
    # What a model adds to itself, such as sown values, is not kept.
    arrays = {name: changed[name] for name in state.arrays}
    sums = [loss * counted.sum()]
    for metric in job.metrics:
        # From the state that the loss had, so that XLA can merge their forward passes.
        values, outputs = _apply(metric, job.model(state.arrays), x, y, outputs)
        sums.append(values.sum(where=counted))
    step = state.step + 1
    is_first_failure = (state.failed_step == 0) & ~jnp.isfinite(loss)
    failed_step = jnp.where(is_first_failure, step, state.failed_step)
    after = State(arrays, optimiser, step, state.sums + jnp.stack(sums), failed_step)
    return devices.keep_whole(jax.tree.map(lambda new, old: new.astype(old.dtype), after, state))


@partial(jax.jit, static_argnums=0)
def measure(job: Job, arrays: Arrays, x: jax.Array, y: jax.Array) -> jax.Array:
    """[examples, 1 + metrics]: the loss and each metric, with dropout off."""
    columns, outputs = [], None
    for each in (job.loss, *job.metrics):
        values, outputs = _apply(each, job.skeleton.for_inference(arrays), as_float(x), y, outputs)
        columns.append(values)
    return jnp.stack(columns, 1)


def _apply(measure: Measure, model: Any, x: Any, y: Any, outputs: Any) -> tuple[jax.Array, Any]:
    """The measure's values, and the model's outputs if they are known by now."""
    if not isinstance(measure, OfOutputs):
        return measure(model, x, y).astype(jnp.float32), outputs
    outputs = model(x) if outputs is None else outputs
    return measure.of_outputs(outputs, y), outputs


def _updated(
    job: Job, weights: Arrays, gradient: Arrays, leaves: list[Any], loss: Any, mean_loss: Any
) -> tuple[Arrays, list[Any]]:
    fresh, tree = jax.tree.flatten(job.optimiser.init(weights))
    leaves = [
        jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(like)) if is_key(like) else leaf
        for leaf, like in zip(leaves, fresh, strict=True)
    ]
    extra = {"value": loss, "value_fn": lambda weights: mean_loss(weights)[0]}
    updates, state = job.optimiser.update(
        gradient, jax.tree.unflatten(tree, leaves), weights, **extra
    )
    weights = dict(optax.apply_updates(weights, updates))
    weights |= {name: constrain(weights[name]) for name, constrain in job.skeleton.constraints}
    return weights, _plain_leaves(state)


def _plain_leaves(tree: Any) -> list[jax.Array]:
    leaves = jax.tree.leaves(tree)
    return [jax.random.key_data(leaf) if is_key(leaf) else jnp.asarray(leaf) for leaf in leaves]
