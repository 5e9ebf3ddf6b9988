"""What a study measures: an R3Net with new weights for each pair, a fixed one, or any function."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Jaxpr
from jax.flatten_util import ravel_pytree

from r3jax import draws, r3net
from r3jax.r3net import Quantities
from r3jax.r3net.blocks import activate_pair, as_network
from r3jax.r3net.network import drawing_bytes
from r3jax.r3net.pairs import ZoomedPair, through_network
from r3jax.r3net.vectors import divide, scale_of, squared_norm
from r3jax.studies.own_code import OwnCode


class Measured(NamedTuple):
    delta: jax.Array  # as the subject was really given it
    blocks: Quantities[Any]  # each [columns], or None where the subject lacks it
    outputs: list[tuple[jax.Array, jax.Array]]  # y and Δy at each depth, if they were asked for


class Subject(Protocol):
    """A pytree. It may stand for networks of several depths, each the start of the deepest."""

    @property
    def widths(self) -> tuple[int, ...]: ...

    @property
    def activation(self) -> r3net.Activation | None: ...

    @property
    def columns(self) -> dict[int, Sequence[int]]:
        """For each depth, where its blocks are in `Measured.blocks`."""

    @property
    def shares_matrices(self) -> bool: ...

    def drawn(self, key: jax.Array) -> "Subject":
        """With the weights themselves, and so a `difference(x, delta)` for a search to climb."""

    def measure(
        self, key: jax.Array, x: jax.Array, delta: jax.Array, outputs: bool
    ) -> Measured: ...

    def values_held(self, shape: tuple[int, ...], searches: bool) -> int:
        """About how many values one sample needs at once."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FixedNetwork:
    network: r3net.Network

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(block.weights.shape[0] for block in self.network.blocks)

    @property
    def activation(self) -> r3net.Activation:
        return self.network.activation

    @property
    def columns(self) -> dict[int, Sequence[int]]:
        return {len(self.widths): range(len(self.widths))}

    @property
    def shares_matrices(self) -> bool:
        return any(isinstance(block.weights, r3net.Matrix) for block in self.network.blocks)

    def drawn(self, key: jax.Array) -> Subject:
        return self

    def difference(self, x: jax.Array, delta: jax.Array) -> jax.Array:
        return r3net.apply_pair(self.network, x.ravel(), delta.ravel())[1]

    def measure(self, key: jax.Array, x: jax.Array, delta: jax.Array, outputs: bool) -> Measured:
        pair, blocks = through_network(self.network, x.ravel(), delta.ravel(), math.nan)
        return Measured(delta, blocks, [pair.unzoomed()])

    def values_held(self, shape: tuple[int, ...], searches: bool) -> int:
        return 24 * sum(self.widths) if searches else 8 * max(self.widths)


@jax.tree_util.register_static
@dataclass(frozen=True)
class NewWeights:
    family: r3net.Family
    shapes: tuple[tuple[int, int], ...]  # (n, m) of each block
    activation: r3net.Activation
    depths: tuple[int, ...]  # rising, up to the number of blocks

    shares_matrices = False

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(n for n, _ in self.shapes)

    @property
    def columns(self) -> dict[int, Sequence[int]]:
        lone = {1: [len(self.shapes)]} if self._has_lone_block else {}
        return {depth: lone.get(depth, range(depth)) for depth in self.depths}

    @property
    def _has_lone_block(self) -> bool:
        """A network of one block takes the sample's key unsplit, so it starts no deeper one."""
        return self.depths[0] == 1 < len(self.shapes)

    def drawn(self, key: jax.Array) -> Subject:
        size, activation = self.shapes[0][1], self.activation
        params = r3net.init(key, size, self.widths, self.family, activation=activation)
        return FixedNetwork(as_network(params, activation))

    def measure(self, key: jax.Array, x: jax.Array, delta: jax.Array, outputs: bool) -> Measured:
        keys = draws.split(key, len(self.shapes)) if len(self.shapes) > 1 else key[None]
        pair = ZoomedPair.start(x.ravel(), delta.ravel(), self.activation.is_scale_free)
        parts, pairs, done = [], {}, 0
        for n, count in self._runs(self.depths if outputs else ()):
            if count > 1:
                step = partial(self._block, n)
                pair, part = jax.lax.scan(step, pair, keys[done : done + count])
            else:
                pair, part = self._block(n, pair, keys[done])
            parts.append(part)
            done += count
            pairs[done] = pair.unzoomed()
        if self._has_lone_block:
            lone = replace(self, shapes=self.shapes[:1], depths=(1,)).measure(key, x, delta, True)
            parts.append(lone.blocks)
            pairs[1] = lone.outputs[0]
        blocks = jax.tree.map(lambda *each: jnp.hstack(each), *parts)
        return Measured(delta, blocks, [pairs[depth] for depth in self.depths] if outputs else [])

    def values_held(self, shape: tuple[int, ...], searches: bool) -> int:
        if searches:
            return 24 * sum(self.widths) + drawing_bytes(self.family, self.shapes) // 4
        return max(8 * n + self.family.values_held(n, m) for n, m in self.shapes)

    def _runs(self, ends: Sequence[int]) -> list[tuple[int, int]]:
        """(n, count) for each run of equal blocks, which is compiled once. None passes an end."""
        marked = [(shape, sum(end <= at for end in ends)) for at, shape in enumerate(self.shapes)]
        return [(shape[0], len(list(run))) for (shape, _), run in groupby(marked)]

    def _block(self, n: int, pair: ZoomedPair, key: jax.Array) -> tuple[ZoomedPair, Any]:
        z, dz = self.family.multiply_pair(key, n, pair.q, pair.dq)
        # Zooming commutes with W, and costs least here, where it joins the product.
        pair = pair._replace(q=z, dq=dz).rezoomed(self.activation, n, has_plain_blocks=True)
        passage = activate_pair(pair.q, pair.dq, self.activation)
        return pair.through(passage, self.activation, math.nan)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Function:
    """It has no blocks, so only its gain is known."""

    code: OwnCode

    widths = ()
    activation = None
    shares_matrices = True

    @property
    def columns(self) -> dict[int, Sequence[int]]:
        return {0: [0]}

    def drawn(self, key: jax.Array) -> Subject:
        return self

    def output(self, x: jax.Array) -> jax.Array:
        """At full precision, with all its outputs in one vector."""
        with jax.default_matmul_precision("highest"):
            return ravel_pytree(self.code(x))[0]

    def difference(self, x: jax.Array, delta: jax.Array) -> jax.Array:
        return self.output(x + delta).astype(float) - self.output(x).astype(float)

    def measure(self, key: jax.Array, x: jax.Array, delta: jax.Array, outputs: bool) -> Measured:
        delta = (x + delta) - x
        dy, scale = self.difference(x, delta), scale_of(delta.ravel())
        gain = divide(squared_norm(scale * dy), squared_norm(scale * delta.ravel()), jnp.nan)[None]
        blocks = Quantities(None, None, None, None, gain, jnp.log(gain))
        return Measured(delta, blocks, [(self.output(x).astype(float), dy)])

    def values_held(self, shape: tuple[int, ...], searches: bool) -> int:
        return 4 * _largest_array(jax.make_jaxpr(lambda x: self.output(x))(jnp.zeros(shape)).jaxpr)


def _largest_array(jaxpr: Jaxpr) -> int:
    """Among those that depend on the input. Arrays made from weights alone are shared."""
    varying, largest = set(jaxpr.invars), 0
    for equation in jaxpr.eqns:
        if any(not hasattr(each, "val") and each in varying for each in equation.invars):
            varying.update(equation.outvars)
            settings = equation.params.values()
            inner = (each.jaxpr for each in settings if isinstance(each, ClosedJaxpr))
            sizes = (math.prod(getattr(each.aval, "shape", ())) for each in equation.outvars)
            largest = max(largest, *sizes, *map(_largest_array, inner), 0)
    return largest
