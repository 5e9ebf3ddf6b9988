"""An attack made of several searches, and the accuracy that it or plain noise leaves."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jax.typing import ArrayLike

from r3jax.attacks.search import BALLS, Box, Logits, Tactic, rival_lead, search
from r3jax.batches import in_batches
from r3jax.draws import as_key
from r3jax.errors import InputError, one_of, real_number, whole_number

_BATCH_SIZE = 256
_STEPS, _TARGETS = 30, 9


def attack(
    model: Logits,
    x: ArrayLike,
    labels: ArrayLike,
    radius: ArrayLike,
    *,
    norm: str = "l2",
    box: Box = None,
    steps: int = _STEPS,
    targets: int = _TARGETS,
    key: jax.Array | None = None,
) -> jax.Array:
    """Move each example by at most `radius`, to lift a rival's logit above its label's.

    It keeps the worst point of several searches with momentum. The first follows the plain
    gradient. The others start at random, use smoothed gradients, and aim at one class each.

    Args:
        model: Any JAX function from a batch to its logits, which treats examples apart.
        x: `[examples, ...]`.
        labels: The position of each example's class among the logits.
        radius: One for all examples, or one for each.
        norm: "l2" or "linf", in which the radius is measured.
        box: The lowest and highest valid value of a feature, such as (0, 1) for pixels.
        steps: The gradient steps of each search.
        targets: How many of the strongest rivals get searches of their own.
        key: Seeds the starts and the smoothing. By default it is a fixed one.
    """
    x, labels, radius = map(jnp.asarray, _checked(model, x, labels, radius))
    one_search, keys, tactics = _searches(model, x, norm, box, steps, targets, key)

    def keep_worst(state: Any, inputs: Any) -> tuple[Any, None]:
        worst, record = state
        moved, lead = one_search(x, labels, radius, *inputs)
        is_worse = lax.broadcast_in_dim(lead > record, x.shape, (0,))
        return (jnp.where(is_worse, moved, worst), jnp.fmax(lead, record)), None

    start = x, rival_lead(model(x), labels).astype(x.dtype)
    stacked = jax.tree.map(lambda *each: jnp.array(each), *tactics)
    return lax.scan(keep_worst, start, (keys, stacked))[0][0]


def attack_in_batches(
    model: Logits,
    x: Any,
    labels: Any,
    radius: Any,
    *,
    norm: str = "l2",
    box: Box = None,
    steps: int = _STEPS,
    targets: int = _TARGETS,
    key: jax.Array | None = None,
) -> np.ndarray:
    """`attack` for any number of examples. It leaves each alone once that is labelled wrongly."""
    x, labels, radius = _checked(model, x, labels, radius)
    if not len(x):
        return x
    one_search, keys, tactics = _searches(model, x, norm, box, steps, targets, key)
    worst, record = x.copy(), np.array(rival_lead(_logits(model, x), labels))
    size = min(_BATCH_SIZE, 1 << (len(x) - 1).bit_length())
    for search_key, tactic in zip(keys, tactics, strict=True):
        standing = np.flatnonzero((record <= 0) & (radius > 0))
        for first in range(0, len(standing), size):
            rows = np.resize(standing[first : first + size], size)  # one shape, so one compilation
            found = one_search(x[rows], labels[rows], radius[rows], search_key, tactic)
            moved, lead = map(np.asarray, found)
            is_worse = lead > record[rows]
            worst[rows[is_worse]], record[rows[is_worse]] = moved[is_worse], lead[is_worse]
    return worst


def accuracy_under_attack(
    model: Logits, x: Any, labels: Any, radius: float, **options: Any
) -> float:
    """The share of examples that stay right under `attack`: an upper bound on robust accuracy."""
    return _accuracy(model, attack_in_batches(model, x, labels, radius, **options), labels)


def accuracy_under_noise(
    key: jax.Array, model: Logits, x: Any, labels: Any, sigma: float, *, box: Box = None
) -> float:
    """The accuracy once N(0, σ²) is added to every feature."""
    x = jnp.asarray(x)
    noisy = x + real_number("sigma", sigma) * jax.random.normal(key, x.shape)
    if box is not None:  # a feature that starts outside the box is not pulled into it
        noisy = jnp.clip(noisy, jnp.minimum(box[0], x), jnp.maximum(box[1], x))
    return _accuracy(model, noisy, labels)


_search = jax.jit(search, static_argnames=("steps", "norm"))
_call = jax.jit(lambda model, x: model(x))


def _searches(
    model: Logits, x: Any, norm: str, box: Box, steps: int, targets: int, key: jax.Array | None
) -> tuple[Any, jax.Array, list[Tactic]]:
    """The compiled search, and the key and the tactic of each use of it."""
    rivals = min(whole_number("targets", targets), max(_classes(model, x) - 1, 1))
    tactics = [Tactic(rival=-1, smoothing=0.0, start=0.0)]
    tactics += [Tactic(rank, smoothing=0.4, start=0.5) for rank in range(rivals)]
    tactics += [Tactic(rank % rivals, smoothing=0.2, start=0.5) for rank in range(3)]
    options = {"steps": whole_number("steps", steps), "norm": one_of("norm", norm, BALLS)}
    keys = jax.random.split(jax.random.key(0) if key is None else as_key(key), len(tactics))
    return partial(_search, _as_argument(model), box=box, **options), keys, tactics


def _logits(model: Logits, x: np.ndarray) -> Any:
    return in_batches(partial(_call, _as_argument(model)), x, batch_size=_BATCH_SIZE)


def _classes(model: Logits, x: Any) -> int:
    return jax.eval_shape(_call, _as_argument(model), x[:1]).shape[-1]


def _as_argument(model: Logits) -> Any:
    """A model that is a pytree is passed as one, so that its weights are not compiled in."""
    return Partial(model) if jax.tree_util.all_leaves([model]) else model


def _accuracy(model: Logits, x: Any, labels: Any) -> float:
    x, labels, _ = _checked(model, x, labels, 0)
    whole_number("the number of examples", len(x))
    return float(np.mean(_logits(model, x).argmax(-1) == labels))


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
    classes = _classes(model, x)
    known = not isinstance(labels, np.ndarray) or np.isin(labels, range(classes)).all()
    if labels.dtype.kind not in "iu" or not known:
        raise InputError(f"labels must be positions among the logits, from 0 to {classes - 1}")
    return x, labels, (radius + np.zeros(labels.shape, np.float32)).astype(x.dtype)
