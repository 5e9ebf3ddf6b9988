"""Where a study's pair (x, x + Δ) comes from: an input with noise, or two real examples."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from r3jax import storage
from r3jax.errors import InputError
from r3jax.studies.inputs import Gaussian, Inputs, as_examples
from r3jax.studies.noise import Noise, WorstCase

_STATIC = {"static": True}

# The network's ‖Δy‖² / σ², from x and Δ.
Response = Callable[[jax.Array, jax.Array], jax.Array]


class Source(Protocol):
    """A pytree."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def searches(self) -> bool:
        """Whether the pair depends on the network."""

    @property
    def is_standard(self) -> bool:
        """Whether x ~ N(0, I) and Δ ~ N(0, σ²I)."""

    @property
    def label(self) -> str:
        """For a sweep's column `noise`."""

    def identity(self) -> dict[str, str]: ...

    def draw(self, keys: Any, sigma: jax.Array, response: Response) -> tuple[Any, Any]:
        """x and Δ, from two keys."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NoisyInputs:
    inputs: Inputs
    noise: Noise
    shape: tuple[int, ...] = field(metadata=_STATIC)

    @property
    def searches(self) -> bool:
        return isinstance(self.noise, WorstCase)

    @property
    def is_standard(self) -> bool:
        return isinstance(self.inputs, Gaussian) and isinstance(self.noise, Gaussian)

    @property
    def label(self) -> str:
        return str(self.noise)

    def identity(self) -> dict[str, str]:
        return {"inputs": str(self.inputs), "noise": str(self.noise)}

    def draw(self, keys: Any, sigma: jax.Array, response: Response) -> tuple[Any, Any]:
        x = self.inputs.draw(keys[0], self.shape)
        return x, sigma * self.noise.direction(keys[1], x, lambda each: response(x, sigma * each))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ExamplePairs:
    x: jax.Array
    order: jax.Array  # of the examples, by class
    # For each first example: its place in `order`, and those of its partners, which are `count`
    # places from `start` on, with `skipped` of them left out at `gap`.
    partners: jax.Array  # [firsts, (place, start, count, gap, skipped)]
    label: str = field(metadata=_STATIC)

    searches = is_standard = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x.shape[1:]

    def identity(self) -> dict[str, str]:
        return {"pairs": storage.fingerprint(self.x, self.order, self.partners)}

    def draw(self, keys: Any, sigma: jax.Array, response: Response) -> tuple[Any, Any]:
        first = jax.random.randint(keys[0], (), 0, len(self.partners))
        place, start, count, gap, skipped = self.partners[first]
        partner = start + jax.random.randint(keys[1], (), 0, count)
        partner += skipped * (partner >= gap)
        x, other = (self.x[self.order[at]].astype(float) for at in (place, partner))
        return x, other - x


class Pairs:
    """Two different examples, in place of an input and its noise. Δ is their difference.

    The first is drawn from all that have a partner, and the second from its partners.

    Args:
        x: `[examples, ...]`.
        labels: The class of each example.
        same_class: True for pairs within a class, False for pairs between two, and None for any.
    """

    def __init__(self, x: Any, labels: Any = None, *, same_class: bool | None = None) -> None:
        x = as_examples("x", x)
        if same_class not in (None, True, False):
            raise InputError(f"same_class must be True, False or None, not {same_class!r}")
        labels = np.zeros(len(x)) if same_class is None else np.asarray(labels)
        if labels.shape not in ((len(x),), (len(x), 1)) or (labels != labels).any():
            raise InputError(f"labels must hold a class for each of {len(x)} examples, and no NaN")
        _, classes, sizes = np.unique(labels.ravel(), return_inverse=True, return_counts=True)
        order, place = np.argsort(classes, kind="stable"), np.arange(len(x))
        start, size = (np.cumsum(sizes) - sizes)[classes[order]], sizes[classes[order]]
        if same_class is None or same_class:
            partners = (start, size - 1, place, 1)
        else:
            partners = (0, len(x) - size, start, size)
        label = {None: "any two", True: "same class", False: "different classes"}[same_class]
        self._keep(x, order, partners, label)

    @classmethod
    def matched(cls, a: Any, b: Any) -> "Pairs":
        """Each example of `a` with the one at the same place in `b`."""
        a, b = as_examples("a", a), as_examples("b", b)
        if a.shape != b.shape:
            raise InputError(
                f"a and b must have one shape, not {list(a.shape)} and {list(b.shape)}"
            )
        pairs, places = cls.__new__(cls), np.arange(2 * len(a))
        partners = (places + len(a), places < len(a), 0, 0)
        pairs._keep(jnp.concatenate([a, b]), places, partners, "matched")
        return pairs

    def _keep(self, x: jax.Array, order: np.ndarray, partners: Any, label: str) -> None:
        table = np.stack(np.broadcast_arrays(np.arange(len(x)), *partners), 1).astype(np.int32)
        if not len(table := table[table[:, 2] > 0]):
            raise InputError(f"these examples hold no pair of the kind {label!r}: give more")
        self.source = ExamplePairs(x, jnp.asarray(order, jnp.int32), jnp.asarray(table), label)

    @property
    def label(self) -> str:
        return self.source.label

    def __repr__(self) -> str:
        return f"Pairs({self.label}, of {len(self.source.x)} examples)"
