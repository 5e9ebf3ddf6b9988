"""Runs the epochs that training runs ask for: of one run, or of several seeds under `vmap`."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from r3jax import devices
from r3jax.training import steps

T = TypeVar("T")

_STEPS_BETWEEN_CHECKS = 50


class Epoch(NamedTuple):
    job: steps.Job
    state: steps.State
    feed: steps.Feed
    bar: Any


def drive(runs: Sequence[Generator[Epoch, steps.State, T]]) -> list[T]:
    """Give each run its state after every epoch that it yields, until all have returned.

    The runs differ in their seeds alone.
    """
    results: dict[int, T] = {}
    states: dict[int, Any] = dict.fromkeys(range(len(runs)))
    while True:
        waiting = {}
        for at, state in states.items():
            try:
                waiting[at] = runs[at].send(state)
            except StopIteration as end:
                results[at] = end.value
        if not waiting:
            return [results[at] for at in range(len(runs))]
        states = dict(zip(waiting, _run_epochs(list(waiting.values())), strict=True))
        # A failure cuts the others' epoch short, so it must raise before they save theirs.
        states = dict(sorted(states.items(), key=lambda each: not each[1].tally.failed_step))


def _run_epochs(epochs: list[Epoch]) -> list[steps.State]:
    job, _, feed, _ = epochs[0]
    states = [each.state._replace(tally=devices.replicate(steps.Tally())) for each in epochs]
    state, count = states[0], len(feed.order)
    if together := len(epochs) > 1:
        own = [(s, each.feed.order, each.feed.seed) for s, each in zip(states, epochs, strict=True)]
        state, order, seed = jax.tree.map(lambda *each: jnp.stack(each), *own)
        feed = feed._replace(order=order, seed=seed)
    for first in range(0, count, _STEPS_BETWEEN_CHECKS):
        taken = min(_STEPS_BETWEEN_CHECKS, count - first)
        state = steps.advance(job, state, feed, taken)
        if np.any(np.asarray(state.tally.failed_step)):
            break
        for each in epochs:
            each.bar.update(taken)
    if not together:
        return [state]
    return [jax.tree.map(lambda a, at=at: a[at], state) for at in range(len(epochs))]
