"""The compiled core of training: pure steps over data that stays on the devices."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from r3jax import devices
from r3jax.training.images import as_float, augment
from r3jax.training.layers import RNL
from r3jax.training.models import ConvStage
from r3jax.training.recipes import Recipe
from r3jax.training.state import Arrays, Skeleton, take_apart


class Tally(NamedTuple):
    """Sums over the epoch so far."""

    loss: Any = np.float32(0)
    correct: Any = np.int32(0)
    failed_step: Any = np.int32(0)  # the first whose loss was not finite, counted from 1


class State(NamedTuple):
    arrays: Arrays
    optimiser: Any
    step: Any
    tally: Tally


class Feed(NamedTuple):
    x: Any
    y: Any
    order: Any  # [steps, batch]: the epoch's examples, with -1 to fill the last batch
    seed: Any


@dataclass(frozen=True)
class Job:
    """What a compiled step depends on."""

    skeleton: Skeleton
    recipe: Recipe
    steps: int
    # A compiled loop saves the launches on an accelerator, and the page faults of fresh scratch
    # memory on a CPU. But there it makes the gradient of `nnx.Conv` many times slower.
    in_one_call: bool = True

    @property
    def optimiser(self) -> optax.GradientTransformation:
        return self.recipe.make_optimiser(self.steps)

    def weights(self, arrays: Arrays) -> Arrays:
        return {name: arrays[name] for name in self.skeleton.trained}


def shuffle(examples: int, batch_size: int, seed: int, epoch: int) -> np.ndarray:
    """Each example once, in batches. It depends on the seed and the epoch alone."""
    order = np.random.default_rng([seed, epoch]).permutation(examples).astype(np.int32)
    return np.pad(order, (0, -examples % batch_size), constant_values=-1).reshape(-1, batch_size)


@partial(jax.jit, static_argnums=0)
def start(job: Job, arrays: Arrays) -> State:
    return State(arrays, job.optimiser.init(job.weights(arrays)), jnp.int32(0), Tally())


def advance(job: Job, state: State, feed: Feed, steps: int) -> State:
    """Take `steps` steps, without waiting for the devices."""
    compiled = partial(devices.outermost_jit, static_argnums=0, donate_argnums=1)
    if job.in_one_call:
        return compiled(_many_steps)(job, state, feed, steps)
    for _ in range(steps):
        state = compiled(one_step)(job, state, feed)
    return state


def _many_steps(job: Job, state: State, feed: Feed, steps: int) -> State:
    step: Any = partial(one_step, job)
    if state.step.ndim:  # several seeds, which share the data
        step = jax.vmap(step, (0, Feed(x=None, y=None, order=0, seed=0)))
    return jax.lax.fori_loop(0, steps, lambda _, state: step(state, feed), state)


@partial(jax.jit, static_argnums=0)
def one_step(job: Job, state: State, feed: Feed) -> State:
    recipe = job.recipe
    rows = devices.split_rows(feed.order[state.step % len(feed.order)])
    counted = rows >= 0
    # Filler repeats real examples, so that batch statistics stay sensible.
    rows = jnp.where(counted, rows, feed.order[0])
    key = jax.random.fold_in(jax.random.key(feed.seed), ~state.step)
    x = feed.x[rows]
    moving = state.step < (1 - recipe.still_share) * job.steps
    x = as_float(augment(key, x, flip=recipe.flip, shift=recipe.shift, moving=moving))
    x, y = devices.split_rows((x, feed.y[rows]))

    def mean_loss(weights: Arrays) -> tuple[jax.Array, tuple[jax.Array, Arrays]]:
        # A copy, so that the model's random state may change under this trace.
        model = nnx.clone(job.skeleton.join(state.arrays | weights))
        _set_for_training(model, recipe.dtype)
        logits = model(x).astype(jnp.float32)
        targets = optax.smooth_labels(jax.nn.one_hot(y, logits.shape[-1]), recipe.label_smoothing)
        loss = optax.softmax_cross_entropy(logits, targets).mean(where=counted)
        return loss, (jnp.sum(counted & (logits.argmax(-1) == y)), take_apart(model)[1])

    weights = job.weights(state.arrays)
    (loss, (correct, arrays)), gradient = jax.value_and_grad(mean_loss, has_aux=True)(weights)
    updates, optimiser = job.optimiser.update(gradient, state.optimiser, weights)
    weights = dict(optax.apply_updates(weights, updates))
    weights |= {name: jnp.maximum(weights[name], 0) for name in job.skeleton.rates}
    step, tally = state.step + 1, state.tally
    first_failure = (tally.failed_step == 0) & ~jnp.isfinite(loss)
    tally = Tally(
        tally.loss + loss * counted.sum(),
        tally.correct + correct.astype(jnp.int32),
        jnp.where(first_failure, step, tally.failed_step),
    )
    return devices.keep_whole(State(arrays | weights, optimiser, step, tally))


def _set_for_training(model: nnx.Module, dtype: str) -> None:
    model.train()
    if dtype != "float32":
        model.set_attributes(
            nnx.Linear, nnx.Conv, RNL, ConvStage, dtype=dtype, raise_if_not_found=False
        )
