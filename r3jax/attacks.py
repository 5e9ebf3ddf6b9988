"""Projected gradient ascent in an ℓ₂ ball, for worst-case noise and for attacks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jax.typing import ArrayLike

from r3jax.batches import in_batches
from r3jax.errors import InputError, real_number, whole_number

__all__ = [
    "accuracy_under_attack",
    "accuracy_under_noise",
    "attack",
    "attack_in_batches",
    "maximise",
    "unit",
]

_BATCH_SIZE = 256

Logits = Callable[[jax.Array], jax.Array]
Box = tuple[ArrayLike, ArrayLike] | None


def unit(x: jax.Array) -> jax.Array:
    """`x` scaled to norm 1 over all its axes, at any magnitude. Zero stays zero."""
    largest = jnp.abs(x).max()
    x = x / jnp.where(largest > 0, largest, 1)
    return x * lax.rsqrt(jnp.maximum(jnp.square(x).sum(), 1))


def maximise(
    objective: Callable[[jax.Array], jax.Array],
    start: jax.Array,
    radius: ArrayLike,
    *,
    steps: int,
    project: Callable[[jax.Array], jax.Array] | None = None,
) -> jax.Array:
    """The best point that a search from `start` finds within `radius` of 0.

    Each step follows the gradient's direction, by a length that falls from 2 · radius to 0.
    `project` maps a point to an allowed set, before it is shrunk into the ball. The search finds
    a lower estimate of the maximum, never a bound on it.
    """

    def allowed(point: jax.Array) -> jax.Array:
        point = project(point) if project else point
        direction = unit(point)
        return jnp.where((point * direction).sum() > radius, radius * direction, point)

    def step(state: tuple[jax.Array, ...], share: jax.Array) -> tuple[tuple[jax.Array, ...], None]:
        point, best, record = state
        value, gradient = jax.value_and_grad(objective)(point)
        best, record = jnp.where(value > record, point, best), jnp.fmax(value, record)
        length = (radius * (1 + jnp.cos(jnp.pi * share))).astype(point.dtype)
        return (allowed(point + length * unit(gradient)), best, record.astype(point.dtype)), None

    start = allowed(start)
    state: tuple[jax.Array, ...] = (start, start, jnp.array(-jnp.inf, start.dtype))
    return lax.scan(step, state, jnp.linspace(0, 1, steps + 1))[0][1]


def attack(
    model: Logits,
    x: ArrayLike,
    labels: ArrayLike,
    radius: ArrayLike,
    *,
    steps: int = 30,
    box: Box = None,
) -> jax.Array:
    """Move each example by at most `radius` in ℓ₂, to lift a rival's logit above its label's.

    Args:
        model: Any JAX function from a batch to its logits, which treats examples apart.
        x: `[examples, ...]`.
        labels: The position of each example's class among the logits.
        radius: One for all examples, or one for each.
        steps: Gradient steps.
        box: The lowest and highest valid value of a feature, such as (0, 1) for pixels.
    """
    x, labels, radius = _checked(model, x, labels, radius)
    steps = whole_number("steps", steps)

    def on_one(x: jax.Array, label: jax.Array, radius: jax.Array) -> jax.Array:
        def lead_of_rival(delta: jax.Array) -> jax.Array:
            logits = model((x + delta)[None])[0]
            own = jnp.arange(len(logits)) == label
            return jnp.where(own, -jnp.inf, logits).max() - logits[label]

        def into_box(delta: jax.Array) -> jax.Array:
            if box is None:
                return delta
            return jnp.clip(delta, jnp.minimum(box[0] - x, 0), jnp.maximum(box[1] - x, 0))

        return x + maximise(lead_of_rival, jnp.zeros_like(x), radius, steps=steps, project=into_box)

    return jax.vmap(on_one)(*map(jnp.asarray, (x, labels, radius)))


def attack_in_batches(
    model: Logits, x: Any, labels: Any, radius: Any, *, steps: int = 30, box: Box = None
) -> np.ndarray:
    """`attack` for any number of examples, compiled once for all radii."""
    x, labels, radius = _checked(model, x, labels, radius)
    compiled = partial(_attack, _as_argument(model), steps=steps, box=box)
    return in_batches(compiled, x, labels, radius, batch_size=_BATCH_SIZE) if len(x) else x


def accuracy_under_attack(
    model: Logits, x: Any, labels: Any, radius: float, *, steps: int = 30, box: Box = None
) -> float:
    """The share of examples that stay right under `attack`: an upper bound on robust accuracy."""
    return _accuracy(
        model, attack_in_batches(model, x, labels, radius, steps=steps, box=box), labels
    )


def accuracy_under_noise(
    key: jax.Array, model: Logits, x: Any, labels: Any, sigma: float, *, box: Box = None
) -> float:
    """The accuracy once N(0, σ²) is added to every feature."""
    x = jnp.asarray(x)
    noisy = x + real_number("sigma", sigma) * jax.random.normal(key, x.shape)
    if box is not None:  # a feature that starts outside the box is not pulled into it
        noisy = jnp.clip(noisy, jnp.minimum(box[0], x), jnp.maximum(box[1], x))
    return _accuracy(model, noisy, labels)


_attack = jax.jit(attack, static_argnames="steps")
_call = jax.jit(lambda model, x: model(x))


def _as_argument(model: Logits) -> Any:
    """A model that is a pytree is passed as one, so that its weights are not compiled in."""
    return Partial(model) if jax.tree_util.all_leaves([model]) else model


def _accuracy(model: Logits, x: Any, labels: Any) -> float:
    x, labels, _ = _checked(model, x, labels, 0)
    whole_number("the number of examples", len(x))
    logits = in_batches(partial(_call, _as_argument(model)), x, batch_size=_BATCH_SIZE)
    return float(np.mean(logits.argmax(-1) == labels))


def _checked(model: Logits, *arguments: Any) -> tuple[Any, Any, Any]:
    """x as floats, its labels, and a radius for each. Traced values cannot be checked."""
    arrays: list[Any] = [a if isinstance(a, jax.core.Tracer) else np.asarray(a) for a in arguments]
    x, labels, radius = arrays
    if x.ndim < 2 or labels.shape != x.shape[:1] or radius.shape not in ((), labels.shape):
        raise InputError(
            "x must be [examples, ...], with one label for each example and one radius for all or "
            f"for each, not {list(x.shape)}, {list(labels.shape)} and {list(radius.shape)}"
        )
    if isinstance(radius, np.ndarray) and not np.all(radius >= 0):
        raise InputError("radius must be at least 0")
    x = x.astype(jnp.result_type(float))
    classes = jax.eval_shape(_call, _as_argument(model), x[:1]).shape[-1]
    known = not isinstance(labels, np.ndarray) or np.isin(labels, range(classes)).all()
    if labels.dtype.kind not in "iu" or not known:
        raise InputError(f"labels must be positions among the logits, from 0 to {classes - 1}")
    return x, labels, (radius + np.zeros(labels.shape, np.float32)).astype(x.dtype)
