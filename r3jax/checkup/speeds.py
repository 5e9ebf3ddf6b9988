"""Studies beside plain `jit(vmap)`, and `train` beside a plain Flax loop, without compilation."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import nnx

from r3jax import devices, studies
from r3jax.checkup.baselines import flax_step, gain_with_whole_matrices
from r3jax.training import RNL, train

_STUDIES = {"Study, 16 → 32": (16, (32,)), "Study, 256 → 4 × 256": (256, (256,) * 4)}
_SIGMA = 0.25
_BATCH_SIZE, _STEPS_A_SECOND = 128, 200


class Race(NamedTuple):
    """Samples or examples a second."""

    name: str
    ours: float
    plain: float


def races(key: jax.Array, seconds: float = 1.0) -> Iterator[Race]:
    """Each timing takes about `seconds` on a CPU."""
    for name, (input_dim, widths) in _STUDIES.items():
        yield Race(name, *_study_rates(key, input_dim, widths, seconds))
    yield Race("Training three RNLs", *_training_rates(max(round(_STEPS_A_SECOND * seconds), 1)))


def _study_rates(
    key: jax.Array, input_dim: int, widths: tuple[int, ...], seconds: float
) -> tuple[float, float]:
    def ours(count: int) -> Any:
        return studies.study(key, input_dim=input_dim, widths=widths, sigma=_SIGMA, samples=count)

    one_sample = partial(gain_with_whole_matrices, input_dim, widths, _SIGMA)
    one_batch = jax.jit(lambda keys: jax.vmap(one_sample)(keys).mean())

    def plain(keys: jax.Array, batches: int) -> Any:
        return [one_batch(keys) for _ in range(batches)]

    # A CPU is quickest with a batch that fits its cache, and an accelerator with a large one.
    values = 2 * max(input_dim, *widths) * max(widths)
    largest = min(devices.memory() // 256, int(2**27 * seconds))
    sizes = [max(total // values, 1) for total in (2**20, largest)]
    rates = [
        size * _rate(partial(plain, jax.random.split(key, size)), 1, seconds) for size in sizes
    ]
    return _rate(ours, 2**14, seconds), max(rates)


def _rate(run: Callable[[int], Any], count: int, seconds: float) -> float:
    """Counts a second, where `count` is doubled until a call takes long enough."""
    jax.block_until_ready(run(count))
    while (taken := _seconds(partial(run, count))) < seconds / 2:
        count *= 2
    return count / taken


def _seconds(function: Callable[[], Any]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - began


def _training_rates(steps: int) -> tuple[float, float]:
    rng, count, rngs = np.random.default_rng(0), steps * _BATCH_SIZE, nnx.Rngs(0)
    x, y = rng.random((count, 784), np.float32), rng.integers(0, 10, count, np.int32)
    model = nnx.Sequential(
        *(RNL(*sizes, rngs=rngs) for sizes in ((784, 512), (512, 512), (512, 10)))
    )
    rule = optax.adam(1e-3)

    def loss(model: Any, x: jax.Array, y: jax.Array) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(model(x), y)

    step, batches = flax_step(model, loss, rule), rng.permutation(count).reshape(steps, -1)
    plain = [_seconds(lambda: [step(x[rows], y[rows]) for rows in batches]) for _ in range(3)]
    options: dict[str, Any] = {"epochs": 3, "batch_size": _BATCH_SIZE, "progress": False}
    run = train(model, ((x, y), (x[:1], y[:1])), loss=loss, optimiser=rule, **options)
    return count / min(row["seconds"] for row in run.history), count / min(plain)
