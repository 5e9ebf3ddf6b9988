"""The two pure levels of a study: raw samples, and their summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
from jax.tree_util import Partial
from jax.typing import ArrayLike

from r3jax import devices, montecarlo
from r3jax.draws import as_key
from r3jax.montecarlo import Summary
from r3jax.r3net import Quantities
from r3jax.studies import limits
from r3jax.studies.sampler import Plan, one_sample, statistics
from r3jax.studies.setting import as_setting


@dataclass(frozen=True)
class _Layers(Sequence[Quantities[Any]]):
    """The blocks one by one. Each is sliced when asked for, since a deep study has hundreds."""

    blocks: Quantities[Any] | None
    depth: int

    def __len__(self) -> int:
        return self.depth

    def __getitem__(self, index: Any) -> Any:
        if isinstance(chosen := range(self.depth)[index], range):
            return [self[each] for each in chosen]
        return _layer(self.blocks, chosen)

    def __repr__(self) -> str:
        return repr(self[:])


@jax.jit
def _layer(blocks: Quantities[Any], index: int) -> Quantities[Any]:
    return Quantities(*(quantity[..., index] for quantity in blocks))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Samples:
    """The pairs (x, x + delta) with the given indices, and what the network did to each."""

    x: jax.Array
    delta: jax.Array
    gain: jax.Array  # at the output; NaN where delta is 0
    blocks: Quantities[jax.Array] | None = None  # each [..., depth]; None for a function

    @property
    def layers(self) -> Sequence[Quantities[jax.Array]]:
        return _Layers(self.blocks, self.blocks.gain.shape[-1] if self.blocks else 0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Study:
    """Summaries over all samples. `montecarlo.merge` joins two studies of different samples."""

    gain: Summary  # at the output
    expanded: Summary  # of gain > 1 + r3net.TOLERANCE, so its mean is the share above the line
    blocks: Quantities[Summary] | None = None  # each over all blocks; None for a function

    @cached_property
    def layers(self) -> Sequence[Quantities[Summary]]:
        """The five quantities of each block. A function has no layers."""
        return _Layers(self.blocks, self.blocks.gain.min.shape[-1] if self.blocks else 0)


def sample(
    key: jax.Array, indices: ArrayLike | Sequence[int], *, sigma: ArrayLike, **setting: Any
) -> Samples:
    """The raw samples that a study with the same key, σ and `Setting` has at these indices."""
    key, plan = _planned(key, setting)
    chunk_size = limits.pace(plan, None).chunk_size
    sampler = Partial(one_sample, plan, limits.checked_sigma(plan, key, sigma))
    return Samples(**montecarlo.draw(sampler, key, indices, chunk_size=chunk_size))


def study(
    key: jax.Array, *, sigma: ArrayLike, samples: int, chunk_size: int | None = None, **setting: Any
) -> Study:
    """Perturb `samples` inputs by noise of size σ, and summarise what a network does to the pairs.

    It runs on all devices, in constant memory, and under `jit`, `vmap` and `grad`.

    Args:
        key: A JAX key. With a sample's index it fixes that sample.
        sigma: The size of the noise.
        samples: How many pairs.
        chunk_size: Samples computed at once. It is sized from the network, and changes no result.
        **setting: The network, the inputs and the noise: see `Setting`.

    >>> result = study(jax.random.key(0), input_dim=16, widths=(32,), sigma=0.25, samples=10**5)
    >>> round(float(result.gain.mean), 2)
    0.95
    """
    key, plan = _planned(key, setting)
    pace = limits.pace(plan, chunk_size)
    sampler = Partial(statistics, plan, limits.checked_sigma(plan, key, sigma))
    # A user's function may close over traced values, which no leaf would show.
    if devices.is_traced((sampler, key)) or plan.runs_own_code:
        return as_study(montecarlo.estimate(sampler, key, samples, chunk_size=pace.chunk_size))
    return as_study(montecarlo.estimate_eagerly(sampler, key, samples, **pace._asdict()))


def as_study(summaries: dict[str, Any]) -> Study:
    if "blocks" in summaries:
        return Study(_layer(summaries["blocks"], -1).gain, **summaries)
    return Study(**summaries)


def _planned(key: jax.Array, setting: dict[str, Any]) -> tuple[jax.Array, Plan]:
    key = as_key(key)
    return key, as_setting(setting).plan(key)
