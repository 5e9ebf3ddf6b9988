"""Which summaries a study keeps. Those with the same bins are stacked, and compiled once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from r3jax.montecarlo.bins import NOT_NEGATIVE, SIGNED, YES_OR_NO, Bins
from r3jax.montecarlo.summary import Binned
from r3jax.r3net import Quantities
from r3jax.studies.sampler import Plan, one_sample

_HISTOGRAM_BYTES = 2**25  # what a study may spend on histograms that nobody asked for

# A quantity's name, and the columns of it that a stack holds.
Entry = tuple[str, tuple[int, ...]]


@jax.tree_util.register_static
@dataclass(frozen=True)
class Catalogue:
    stacks: tuple[tuple[Bins | None, tuple[Entry, ...]], ...]
    columns: tuple[tuple[int, tuple[int, ...]], ...]  # as `Subject.columns`
    of_blocks: tuple[str, ...]
    at_output: tuple[str, ...]

    @classmethod
    def of(cls, plan: Plan, histograms: bool | None, copies: int = 1) -> "Catalogue":
        """Gain, log gain and the statistics have a histogram at the output.

        By default, all blocks get histograms if that takes little memory, or else the last.
        """
        columns = tuple((depth, tuple(own)) for depth, own in plan.subject.columns.items())
        every = tuple(sorted({column for _, own in columns for column in own}))
        ends = tuple(own[-1] for _, own in columns)
        options = {None: (every, ends), True: (every,), False: ()}[histograms]
        for detailed in options:
            found = cls._with_histograms(plan, columns, every, ends, detailed, bool(histograms))
            if histograms or copies * found.size <= _HISTOGRAM_BYTES:
                return found
        return cls._with_histograms(plan, columns, every, ends, (), False)

    @classmethod
    def _with_histograms(
        cls,
        plan: Plan,
        columns: tuple[tuple[int, tuple[int, ...]], ...],
        every: tuple[int, ...],
        ends: tuple[int, ...],
        detailed: tuple[int, ...],
        of_all_log_gains: bool,
    ) -> "Catalogue":
        stacks: dict[Bins | None, list[Entry]] = {}
        for name in (names := _names_of_blocks(plan)):
            binned = {"gain": detailed or ends, "log_gain": every if of_all_log_gains else ends}
            chosen = binned.get(name, detailed)
            stacks.setdefault(SIGNED if name == "log_gain" else NOT_NEGATIVE, []).append(
                (name, chosen)
            )
            stacks.setdefault(None, []).append((name, tuple(sorted({*every} - {*chosen}))))
        at_output = {"expanded": True} | {each.name: each.is_yes_or_no for each in plan.statistics}
        for name, is_yes_or_no in at_output.items():
            stacks.setdefault(YES_OR_NO if is_yes_or_no else SIGNED, []).append((name, ends))
        kept = ((bins, tuple(each for each in stack if each[1])) for bins, stack in stacks.items())
        return cls(tuple(stack for stack in kept if stack[1]), columns, names, tuple(at_output))

    @cached_property
    def places(self) -> dict[tuple[str, int], tuple[int, int]]:
        """From a name and a column to its stack, and its place there."""
        return {
            each: (number, place)
            for number, (_, entries) in enumerate(self.stacks)
            for place, each in enumerate(_spelled_out(entries))
        }

    @property
    def size(self) -> int:
        """The bytes of all histograms."""
        return sum(
            8 * bins.edges.shape[1] * len(columns)
            for bins, entries in self.stacks
            for _, columns in entries
            if bins
        )


def stacked_values(
    plan: Plan, catalogue: Catalogue, sigma: jax.Array, key: jax.Array
) -> list[Binned]:
    """The sampler of a study."""
    sample = one_sample(plan, sigma, key)

    def values(name: str, columns: tuple[int, ...]) -> jax.Array:
        if name in sample.at_output:
            return sample.at_output[name]
        every = getattr(sample.blocks, name)
        return every if columns == tuple(range(len(every))) else every[np.array(columns)]

    return [
        Binned(jnp.concatenate([values(*entry) for entry in entries]), bins)
        for bins, entries in catalogue.stacks
    ]


def _names_of_blocks(plan: Plan) -> tuple[str, ...]:
    if (activation := plan.subject.activation) is None:
        return ("gain", "log_gain")
    return tuple(name for name in Quantities._fields if name != "kappa" or activation.has_kappa)


def _spelled_out(entries: Sequence[Entry]) -> Iterator[tuple[str, int]]:
    return ((name, column) for name, columns in entries for column in columns)
