"""One sample of a study: a pair, a network, and what the network does to the pair."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from r3jax import draws, r3net
from r3jax.errors import InputError
from r3jax.r3net import Quantities
from r3jax.r3net.vectors import squared_norm
from r3jax.studies.own_code import OwnCode
from r3jax.studies.sources import Source
from r3jax.studies.subjects import Measured, Subject

_ADVICE = "give a JAX function from one pair p to one number, as in lambda p: p.y @ p.dy"


class MeasuredPair(NamedTuple):
    """What a statistic of your own gets. The second input is x + delta, and its output y + dy."""

    x: jax.Array
    delta: jax.Array
    y: jax.Array
    dy: jax.Array
    gain: jax.Array
    log_gain: jax.Array
    blocks: Quantities[Any]  # each [blocks]


class Statistic(NamedTuple):
    name: str
    code: OwnCode
    is_yes_or_no: bool


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """A checked `Setting`. Its arrays are arguments of the compiled sampler; the rest is static."""

    source: Source
    subject: Subject
    statistics: tuple[Statistic, ...] = field(default=(), metadata={"static": True})

    @property
    def own_code(self) -> list[OwnCode]:
        """A user's functions that shape the pair or the network."""
        parts = jax.tree.leaves(self, is_leaf=lambda node: isinstance(node, OwnCode))
        parts.append(getattr(self.subject.activation, "function", None))
        return [part for part in parts if isinstance(part, OwnCode)]

    def with_statistics(self, functions: Mapping[str, Any] | None) -> "Plan":
        if not functions:
            return self
        if not isinstance(functions, Mapping):
            raise InputError('statistics must have names, as in statistics={"dot": f}')
        examples = _measured_pairs.eval_shape(self, jnp.ones(()), jax.random.key(0))
        return replace(
            self, statistics=tuple(_checked(*each, examples) for each in functions.items())
        )


class Sample(NamedTuple):
    """In each value, NaN marks an identical pair, and +∞ a failure."""

    x: jax.Array
    delta: jax.Array
    blocks: Quantities[Any]  # each [columns]
    at_output: dict[str, jax.Array]  # `expanded` and the statistics, each [depths]


def one_sample(plan: Plan, sigma: jax.Array, key: jax.Array) -> Sample:
    x, measured = _measure(plan, sigma, key, outputs=bool(plan.statistics))
    is_identical = ~measured.delta.any()
    has_failed = ~(measured.blocks.log_gain < jnp.inf)
    ends = np.array([columns[-1] for columns in plan.subject.columns.values()])

    def marked(values: jax.Array, has_failed: jax.Array) -> jax.Array:
        return jnp.where(is_identical, jnp.nan, jnp.where(has_failed, jnp.inf, values))

    expanded = (measured.blocks.gain[ends] > 1 + r3net.TOLERANCE).astype(x.dtype)
    at_output = {"expanded": marked(expanded, has_failed[ends])}
    for name, code, _ in plan.statistics:
        found = jnp.stack([jnp.asarray(code(p), x.dtype) for p in _pairs(plan, x, measured)])
        at_output[name] = marked(found, has_failed[ends] | jnp.isnan(found))
    blocks = jax.tree.map(lambda values: marked(values, has_failed), measured.blocks)
    return Sample(x, measured.delta, blocks, at_output)


def keys_of_sample(key: jax.Array) -> list[jax.Array]:
    """For the input, the noise and the weights. Made one by one, they vectorise over samples."""
    return [draws.fold_in(key, jnp.uint32(number)) for number in range(3)]


def draw_pair(plan: Plan, sigma: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array, Subject]:
    """x, Δ, and the subject, with its weights if the pair depends on them."""
    keys = keys_of_sample(key)
    subject: Any = plan.subject.drawn(keys[2]) if plan.source.searches else plan.subject

    def response(x: jax.Array, delta: jax.Array) -> jax.Array:
        return squared_norm(subject.difference(x, delta) / sigma)

    return *plan.source.draw(keys[:2], sigma, response), subject


def _measure(plan: Plan, sigma: jax.Array, key: jax.Array, outputs: bool) -> tuple[Any, Measured]:
    x, delta, subject = draw_pair(plan, sigma, key)
    return x, subject.measure(keys_of_sample(key)[2], x, delta, outputs)


def _pairs(plan: Plan, x: jax.Array, measured: Measured) -> list[MeasuredPair]:
    found = []
    for columns, (y, dy) in zip(plan.subject.columns.values(), measured.outputs, strict=True):
        own = slice(columns[0], columns[-1] + 1)
        blocks = jax.tree.map(lambda values, own=own: values[own], measured.blocks)
        gains = blocks.gain[-1], blocks.log_gain[-1]
        found.append(MeasuredPair(x, measured.delta, y, dy, *gains, blocks))
    return found


@jax.jit
def _measured_pairs(plan: Plan, sigma: jax.Array, key: jax.Array) -> list[MeasuredPair]:
    return _pairs(plan, *_measure(plan, sigma, key, outputs=True))


def _checked(name: str, function: Any, examples: list[MeasuredPair]) -> Statistic:
    if not isinstance(name, str) or name in (*Quantities._fields, "expanded"):
        raise InputError(f"a statistic cannot be named {name!r}: give it another name")
    what = f"the statistic {name!r}"
    code = OwnCode.of(what, function, _ADVICE, *((example,) for example in examples))
    for example in examples:
        found = jax.eval_shape(lambda p: code(p), example)
        if getattr(found, "shape", None) != () or jnp.iscomplexobj(found):
            given = f"{found.dtype}{list(found.shape)}" if hasattr(found, "shape") else found
            raise InputError(f"{what} gives {given!s:.60}, not one real number: {_ADVICE}")
    return Statistic(name, code, found.dtype == bool)
