"""The running summaries of all of a sampler's arrays, side by side.

Their moments are rows of one array, so a block of samples takes the same few kernels however many
arrays there are.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from r3jax.montecarlo.summary import Binned, Sum, Summary, merge, summarise_rows


class Pool(NamedTuple):
    moments: Summary  # [rows], without histograms
    counts: list[Sum | None]  # for each array, [its rows, its bins]

    @classmethod
    def of(cls, values: Any) -> "Pool":
        """From a pytree of `Binned`, with the samples along the last axis."""
        arrays = jax.tree.leaves(values, is_leaf=is_binned)
        rows = [each.rows for each in arrays]
        moments = summarise_rows(Binned(jnp.concatenate(rows), None))
        return cls(moments, [each.counts() for each in arrays])

    def plus(self, other: "Pool") -> "Pool":
        counts = [a and b and a.plus(b) for a, b in zip(self.counts, other.counts, strict=True)]
        return Pool(merge(self.moments, other.moments), counts)

    def summaries(self, like: Any) -> Any:
        """A `Summary` for each `Binned` in `like`, which is one sample."""
        arrays, tree = jax.tree.flatten(like, is_leaf=is_binned)
        found, first = [], 0
        for array, counts in zip(arrays, self.counts, strict=True):
            last = first + math.prod(array.values.shape)
            rows = replace(self.moments[first:last], counts=counts, bins=array.bins)
            found.append(rows.reshaped(array.values.shape))
            first = last
        return jax.tree.unflatten(tree, found)


def is_binned(node: Any) -> bool:
    return isinstance(node, Binned)
