"""What `sample` and `study` return."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from r3jax.montecarlo import Summary
from r3jax.r3net import Quantities
from r3jax.studies.catalogue import Catalogue


@dataclass(frozen=True)
class _Layers(Sequence[Quantities[Any]]):
    """The blocks one by one. Each is sliced when asked for, since a deep study has hundreds."""

    layer: Callable[[int], Quantities[Any]]
    depth: int

    def __len__(self) -> int:
        return self.depth

    def __getitem__(self, index: Any) -> Any:
        if isinstance(chosen := range(self.depth)[index], range):
            return [self.layer(each) for each in chosen]
        return self.layer(chosen)

    def __repr__(self) -> str:
        return repr(self[:])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Samples:
    """The pairs (x, x + delta) with the given indices, and what the network did to each.

    A value is NaN where delta is 0, and +∞ where it could not be computed.
    """

    x: jax.Array
    delta: jax.Array
    gain: jax.Array  # at the output
    log_gain: jax.Array
    statistics: dict[str, jax.Array]
    blocks: Quantities[jax.Array] | None  # each [..., depth]; None for a function

    @property
    def layers(self) -> Sequence[Quantities[jax.Array]]:
        def layer(index: int) -> Quantities[jax.Array]:
            return jax.tree.map(lambda values: values[..., index], self.blocks)

        return _Layers(layer, self.blocks.gain.shape[-1] if self.blocks else 0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class Study:
    """Summaries over all samples. `montecarlo.merge` joins two studies of different samples."""

    stacks: list[Summary]
    catalogue: Catalogue

    @property
    def gain(self) -> Summary:
        """At the output."""
        return self.summary("gain")

    @property
    def log_gain(self) -> Summary:
        return self.summary("log_gain")

    @property
    def expanded(self) -> Summary:
        """Of gain > 1 + r3net.TOLERANCE, so its mean is the share of pairs that moved apart."""
        return self.summary("expanded")

    @property
    def statistics(self) -> dict[str, Summary]:
        return {name: self.summary(name) for name in self.catalogue.at_output[1:]}

    @property
    def layers(self) -> Sequence[Quantities[Summary]]:
        """The quantities of each block. A function has no layers."""
        depth, columns = self.catalogue.columns[-1]

        def layer(index: int) -> Quantities[Any]:
            known = {name: self.summary(name, columns[index]) for name in self.catalogue.of_blocks}
            return Quantities(*map(known.get, Quantities._fields))

        return _Layers(layer, depth)

    @property
    def blocks(self) -> Quantities[Summary] | None:
        """Each quantity over all blocks, along a last axis. A function has none."""
        depth, columns = self.catalogue.columns[-1]

        def over_blocks(name: str) -> Summary:
            stacks, places = np.array([self.catalogue.places[name, each] for each in columns]).T
            parts = [_pick(self.stacks[at], places[stacks == at]) for at in np.unique(stacks)]
            if len(parts) == 1:
                return parts[0]
            # Only some blocks have a histogram, so the whole has none.
            parts = [replace(part, counts=None, bins=None) for part in parts]
            joined = jax.tree.map(lambda *each: jnp.concatenate(each, -1), *parts)
            return _pick(joined, np.argsort(np.argsort(stacks, kind="stable")))

        known = {name: over_blocks(name) for name in self.catalogue.of_blocks}
        return Quantities(*map(known.get, Quantities._fields)) if depth else None  # type: ignore[arg-type]

    def summary(self, name: str, column: int | None = None) -> Summary:
        """A quantity or statistic by its name: at the output, unless a column is given."""
        column = self.catalogue.columns[-1][1][-1] if column is None else column
        stack, place = self.catalogue.places[name, column]
        return _pick(self.stacks[stack], place)

    def warn_of_failures(self) -> None:
        failures = [stack.failures for stack in self.stacks]
        found = {name: failures[s][at] for (name, _), (s, at) in self.catalogue.places.items()}
        if failed := {name: count for name, count in found.items() if count}:
            name = "gain" if "gain" in failed else next(iter(failed))
            warnings.warn(
                f"{name} is NaN or infinite in {failed[name]:,} samples, so it has no mean: "
                "r3jax.sample shows those pairs, with the value +inf",
                RuntimeWarning,
                stacklevel=3,
            )

    def __repr__(self) -> str:
        named = {"gain": self.gain, "log_gain": self.log_gain, "expanded": self.expanded}
        lines = (f"    {name}={each}," for name, each in (named | self.statistics).items())
        return "\n".join(["Study(", *lines, ")"])


@jax.jit
def _pick(stack: Summary, place: Any) -> Summary:
    return stack[..., place]
