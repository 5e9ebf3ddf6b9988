"""A block and a chain of blocks, as pytrees, with the one forward pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from r3jax import tuning
from r3jax.errors import InputError
from r3jax.r3net.activations import Activation, ActivationLike, SignSplit, as_activation
from r3jax.r3net.images import Pooling
from r3jax.r3net.maps import STATIC, LinearMap, as_map


class Passage(NamedTuple):
    """A pair in one block: its units z and its output y, with the difference of each."""

    z: jax.Array
    dz: jax.Array
    y: jax.Array
    dy: jax.Array
    changes: list[jax.Array]  # the parts of the activation's difference, before any pooling


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Block:
    """y = activation(Wq + offsets), which a block for images then pools."""

    weights: LinearMap
    offsets: Any = None  # one for each unit or, with pooling, for each filter
    pooling: Pooling | None = None

    def outputs(self, activation: Activation) -> int:
        units = self.weights.shape[0]
        if self.pooling is None:
            return activation.outputs(units)
        return len(self.pooling.weights) * activation.outputs(units // self.pooling.places)

    def norm_bound(self) -> Float[Array, ""]:
        """Of the weights and the pooling together."""
        return self.weights.norm_bound() * (self.pooling.norm_bound() if self.pooling else 1)

    def apply(self, q: Float[Array, "*batch m"], activation: Activation) -> jax.Array:
        if (pooling := self.pooling) is None:
            return activation.apply(self._units(q))

        def pooled(rows: jax.Array) -> jax.Array:
            return _joined([pooling.apply(part) for part in activation.parts(self._units(rows))])

        # Before pooling, one image can fill a cache.
        values = self.weights.shape[0] + 24 * pooling.places
        y = tuning.over_rows(pooled, q.reshape(-1, q.shape[-1]), values)
        return y.reshape(*q.shape[:-1], y.shape[-1])

    def apply_pair(self, q: jax.Array, dq: jax.Array, activation: Activation) -> Passage:
        z, dz = self._units(q), self._by_place(self.weights.change(q, dq))
        if self.pooling is None:
            return activate_pair(z, dz, activation)
        parts, changes = activation.parts(z), activation.changes(z, dz)
        y = _joined([self.pooling.apply(part) for part in parts])
        dy = _joined([self.pooling.change(*both) for both in zip(parts, changes, strict=True)])
        z, dz, *changes = (each.reshape(*q.shape[:-1], -1) for each in (z, dz, *changes))
        return Passage(z, dz, y, dy, changes)

    def _units(self, q: jax.Array) -> jax.Array:
        z = self._by_place(self.weights.apply(q))
        return z if self.offsets is None else z + jnp.broadcast_to(self.offsets, z.shape)

    def _by_place(self, z: jax.Array) -> jax.Array:
        if self.pooling is None:
            return z
        return z.reshape(*z.shape[:-1], self.pooling.places, z.shape[-1] // self.pooling.places)


def activate_pair(z: jax.Array, dz: jax.Array, activation: Activation) -> Passage:
    changes = activation.changes(z, dz)
    return Passage(z, dz, activation.apply(z), _joined(changes), changes)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Network:
    """Blocks in a chain, in which each one's y is the next one's q.

    The first block gets (x − centre) / scale. Each of those is one value, or one for each input.
    """

    blocks: tuple[Block, ...]
    activation: Activation = field(default=SignSplit(), metadata=STATIC)
    centre: Any = None
    scale: Any = None

    @property
    def input_dim(self) -> int:
        return self.blocks[0].weights.shape[1]

    @property
    def output_dim(self) -> int:
        return self.blocks[-1].outputs(self.activation)

    @property
    def has_plain_blocks(self) -> bool:
        """Whether nothing but linear maps lies between the activations."""
        return all(block.offsets is None and block.pooling is None for block in self.blocks)

    def standardised(self, x: jax.Array) -> jax.Array:
        return self.scaled(x if self.centre is None else x - jnp.broadcast_to(self.centre, x.shape))

    def scaled(self, delta: jax.Array) -> jax.Array:
        return delta if self.scale is None else delta / jnp.broadcast_to(self.scale, delta.shape)

    def all_outputs(self, x: Float[Array, "*batch m"]) -> list[jax.Array]:
        """Each block's y."""
        outputs = [self.standardised(x)]
        for block in self.blocks:
            outputs.append(block.apply(outputs[-1], self.activation))
        return outputs[1:]

    def stretches(self) -> Float[Array, " blocks"]:
        """For each block, a bound on how far its pooled units move when x moves by 1."""
        slope = math.sqrt(self.activation.contraction_range()[1])
        products = jnp.cumprod(jnp.stack([slope * block.norm_bound() for block in self.blocks]))
        return products / slope / (1 if self.scale is None else jnp.abs(self.scale).min())


# Each block as an n × m matrix of any kind, a `LinearMap` or a `Block`; or a whole `Network`.
Params = Sequence[Any] | Network


def as_network(params: Any, activation: ActivationLike | None = None) -> Network:
    """`params` as a network whose blocks fit together. By default they are sign-split."""
    if isinstance(params, Network):
        network = params
    else:
        given = params if isinstance(params, list | tuple) else [params]
        network = Network(tuple(b if isinstance(b, Block) else Block(as_map(b)) for b in given))
    if not network.blocks:
        raise InputError("params must be a sequence of n × m matrices, as r3net.init gives")
    if activation is not None:
        network = replace(network, activation=as_activation(activation))
    for number, (before, block) in enumerate(pairwise(network.blocks), start=2):
        if block.weights.shape[1] != (size := before.outputs(network.activation)):
            raise InputError(
                f"block {number} takes {block.weights.shape[1]} inputs, but gets {size} with "
                f"activation {network.activation}: use the one that the network was drawn for"
            )
    _ = network.output_dim  # refuses a last width that the activation cannot take
    return network


def _joined(parts: list[jax.Array]) -> jax.Array:
    return jnp.concatenate(parts, axis=-1)
