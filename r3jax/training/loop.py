"""The training loop: epochs, progress, callbacks, checkpoints and resuming."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from r3jax import devices, storage
from r3jax.batches import in_batches
from r3jax.errors import InputError, first_line
from r3jax.training import checkpoints, steps
from r3jax.training.preparation import Prepared
from r3jax.training.state import check_fit
from r3jax.training.trained import BATCH_SIZE, Trained

Callback = Callable[[Trained], Any]

_STEPS_BETWEEN_CHECKS = 50
_ACCURACY_WITHIN = 0.005  # devices round differently, which turns a few predictions


class DivergedError(FloatingPointError):
    """The loss or the weights stopped being finite."""


def run_epochs(sessions: Sequence["Session"], last: int | None, progress: bool) -> list[Trained]:
    """Train up to epoch `last`. Several sessions differ in their seeds, and run under `vmap`."""
    prepared = sessions[0].prepared
    epochs, epoch_steps = prepared.run.settings["recipe"]["epochs"], prepared.epoch_steps
    done, last = min(session.epoch for session in sessions), min(last or epochs, epochs)
    has_work = done < last and not all(session.has_stopped for session in sessions)
    examples = devices.replicate(prepared.examples) if has_work else None
    hidden = not (progress and has_work and devices.is_main_host())
    total, initial = epochs * epoch_steps, done * epoch_steps
    with tqdm(total=total, initial=initial, unit="step", disable=hidden) as bar:
        for epoch in range(done + 1, last + 1):
            due = [each for each in sessions if each.epoch < epoch and not each.has_stopped]
            if not due:
                break
            bar.set_description(f"epoch {epoch}/{epochs}", refresh=False)
            began = time.perf_counter()
            states = _run_one_epoch(due, examples, bar)
            # A failure cuts the others' epoch short, so it must raise before they save theirs.
            for session, state in zip(due, states, strict=True):
                session.check_finite(state)
            for session, state in zip(due, states, strict=True):
                session.end_epoch(state, began)
            bar.set_postfix_str(_summary(due[0].run.history[-1]), refresh=False)
    runs = [session.result() for session in sessions]
    devices.wait_for_hosts("run saved")
    return runs


class Session:
    """One run in progress, with its folder and its callbacks."""

    def __init__(
        self, prepared: Prepared, folder: storage.Folder, callbacks: Sequence[Callback] = ()
    ) -> None:
        self.prepared, self.folder, self.callbacks = prepared, folder, callbacks
        self.run, self.has_stopped = prepared.run, False
        self.state: steps.State | None = None  # on the devices, from the first new epoch on
        checkpoints.write_start(folder, self.run)
        if folder.path and folder.saved and (saved := checkpoints.read_progress(folder.path)):
            self._resume(saved, folder.saved)
            is_due = checkpoints.read_callbacks_due(folder.path) == self.epoch
            devices.wait_for_hosts("run read")
            if callbacks and is_due and not self.has_stopped:
                self._call_back()

    @property
    def epoch(self) -> int:
        return len(self.run.history)

    def start_epoch(self) -> tuple[steps.State, jax.Array, jax.Array]:
        """The state, the order of the examples and the seed, on the devices."""
        run, step = self.run, self.epoch * self.prepared.epoch_steps
        state = steps.epoch_start(self.prepared.job, run.arrays, run.optimiser_state, step)
        if self.state is None:
            # Copies, since the steps overwrite their state, and a CPU shares NumPy's memory.
            state = devices.replicate(jax.tree.map(np.array, state))
        else:
            state = self.state._replace(sums=devices.replicate(state.sums))
        data = self.prepared.epoch_data(self.epoch + 1)
        return state, devices.replicate(data.order), devices.replicate(data.seed)

    def check_finite(self, state: steps.State) -> None:
        before = self.run.arrays
        # A value that was infinite from the start, as in a mask, is the model's own business.
        stayed_finite = (
            np.isfinite(after).all() or np.all(np.isfinite(after) | (after == before[name]))
            for name, after in self.run.skeleton.weights(state.arrays).items()
        )
        if state.failed_step:
            problem = f"the loss is not finite at step {state.failed_step}"
        elif not all(stayed_finite):
            problem = f"the weights are not finite after step {state.step}"
        else:
            return
        raise DivergedError(
            f"{problem}, in epoch {self.epoch + 1}: lower the learning rate{self._kept()}"
        )

    def end_epoch(self, state: steps.State, began: float) -> None:
        self.run = run = replace(self.run, arrays=state.arrays, optimiser_state=state.optimiser)
        training = self._report(state.sums.astype(float) / len(self.prepared.examples.y))
        held_out = next(iter(self.prepared.held_out))
        row = {
            "epoch": self.epoch + 1,
            "loss": training.pop("loss"),
            **{f"training_{name}": value for name, value in training.items()},
            **{f"{held_out}_{name}": value for name, value in self._measure(held_out).items()},
            "seconds": round(time.perf_counter() - began, 3),
        }
        self.run = replace(run, history=[*run.history, row])
        if self.callbacks:
            checkpoints.write_callbacks_due(self.folder, self.epoch)
        checkpoints.write_epoch(self.folder, self.run)
        if self.callbacks:
            self._call_back()

    def result(self) -> Trained:
        """The run so far, with its test metrics if it has ended."""
        if (self.has_stopped or self.run.finished) and self.run.test_metrics is None:
            last = self.run.history[-1].items()
            known = {k.removeprefix("test_"): v for k, v in last if k.startswith("test_")}
            is_whole = len(known) == 1 + len(self.prepared.metric_names)
            self.run = replace(self.run, test_metrics=known if is_whole else self._measure("test"))
            count = len(self.prepared.held_out["test"].y)
            checkpoints.write_result(self.folder, self.run, test_examples=count)
        return self.run

    def _resume(self, saved: dict[str, Any], record: dict[str, Any]) -> None:
        def named(arrays: Any, optimiser_state: Any, **_: Any) -> dict[str, Any]:
            return arrays | {f"optimiser.{at}": leaf for at, leaf in enumerate(optimiser_state)}

        check_fit(named(**saved), named(self.run.arrays, self.run.optimiser_state))
        self.run = replace(self.run, **saved)
        self.has_stopped = self.run.test_metrics is not None
        if self.run.own_model:
            self._check_same_model(record)
        checkpoints.write_metrics(self.folder, self.run)

    def _check_same_model(self, record: dict[str, Any]) -> None:
        """Where no program can be compared, the options and the last accuracy still can."""
        options, stored = (self.run.own_model or {})["options"], record["own_model"]["options"]
        changed = [name for name in stored if options.get(name, stored[name]) != stored[name]]
        problem = changed and f"{changed[0]} is {stored[changed[0]]} there"
        held_out = next(iter(self.prepared.held_out))
        if not problem and record["settings"]["model"]["computation"] == storage.NOT_RECORDED:
            gap = self._measure(held_out)["accuracy"] - self.run.history[-1][f"{held_out}_accuracy"]
            problem = abs(gap) > _ACCURACY_WITHIN and "model computes something else"
        if problem:
            raise self.folder.another_job(problem)

    def _call_back(self) -> None:
        def wants_to_stop() -> bool:
            answers = [self._answer_of(callback) for callback in self.callbacks]
            return any(map(_is_true, answers))

        self.has_stopped = devices.on_main_host(wants_to_stop)
        if not self.has_stopped:
            checkpoints.write_callbacks_due(self.folder, None)

    def _answer_of(self, callback: Callback) -> Any:
        try:
            return callback(self.run)
        except Exception as error:
            name = getattr(callback, "__name__", type(callback).__name__)
            failure = InputError(
                f"the callback {name} failed after epoch {self.epoch} ({type(error).__name__}: "
                f"{first_line(error)}): mend it{self._kept()}"
            )
            failure.run = self.run  # type: ignore[attr-defined]
            raise failure from error

    def _measure(self, held_out: str) -> dict[str, float]:
        run, (x, y) = self.run, self.prepared.held_out[held_out]
        if not len(y):  # an estimator trains on all its rows
            return {}
        # This host's copy, so that no other host has to take part.
        arrays = jax.device_put(run.arrays)

        def on_batch(x: np.ndarray, y: np.ndarray) -> jax.Array:
            return steps.measure(self.prepared.job, arrays, run.encode(x), run.task.encode(y))

        size = min(8 * self.prepared.batch_size, BATCH_SIZE)
        return self._report(in_batches(on_batch, x, y, batch_size=size).mean(0, dtype=float))

    def _report(self, means: np.ndarray) -> dict[str, float]:
        names = ("loss", *self.prepared.metric_names)
        return self.run.task.report(dict(zip(names, means.tolist(), strict=True)))

    def _kept(self) -> str:
        path = self.folder.path
        return f"; {path} keeps epoch {self.epoch}" if path and self.epoch else ""


def _run_one_epoch(sessions: Sequence[Session], examples: Any, bar: tqdm) -> list[steps.State]:
    """Each session's state after one more epoch, on the host."""
    starts = [session.start_epoch() for session in sessions]
    together = len(starts) > 1
    stacked = jax.tree.map(lambda *each: jnp.stack(each), *starts) if together else starts[0]
    state, order, seed = stacked
    job, count = sessions[0].prepared.job, sessions[0].prepared.epoch_steps
    data = steps.EpochData(examples.x, examples.y, order, seed)
    for first in range(0, count, _STEPS_BETWEEN_CHECKS):
        taken = min(_STEPS_BETWEEN_CHECKS, count - first)
        state = steps.advance(job, state, data, taken)
        if np.any(np.asarray(state.failed_step)):
            break
        bar.update(taken)
    for at, session in enumerate(sessions):
        session.state = jax.tree.map(lambda array, at=at: array[at], state) if together else state
    return [jax.tree.map(np.array, session.state) for session in sessions]


def _is_true(answer: Any) -> bool:
    """Only True stops a run. A logger may well return the number of bytes that it wrote."""
    is_array = isinstance(answer, np.generic | np.ndarray | jax.Array)
    return (answer.tolist() if is_array else answer) is True


def _summary(row: dict[str, Any]) -> str:
    """The training loss, and the first held-out metric."""
    held_out = [name for name in row if name.startswith(("validation_", "test_"))]
    shown = ["loss", *held_out[:2][-1:]]
    return ", ".join(f"{name.replace('_', ' ')} {row[name]:.4g}" for name in shown)
