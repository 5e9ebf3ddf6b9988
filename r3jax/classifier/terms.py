"""The terms that a ridge readout is fitted on: the outputs of all blocks, without repeats.

The splitter's [relu(z), relu(−z)] is a rotation of [z, |z|] / √2. In the first block z has only m
free directions, and in a later one it is linear in the terms before it. So a dense block needs
about n terms in place of 2n, and one block keeps the solution and the penalty of all 2n.
"""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from r3jax import r3net

_HALF = math.sqrt(0.5)


class Terms(Protocol):
    """Those of one block."""

    @property
    def size(self) -> int: ...

    @property
    def linear(self) -> int:
        """How many of them, at the front, are linear in the network's input."""

    def of(self, y: jax.Array) -> jax.Array: ...

    def readout(self, weights: np.ndarray) -> np.ndarray:
        """From [targets, terms] to the same readout on y."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class Outputs:
    size: int
    linear: int = 0

    def of(self, y: jax.Array) -> jax.Array:
        return y

    def readout(self, weights: np.ndarray) -> np.ndarray:
        return weights


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SplitTerms:
    span: Any  # [n, linear]: orthonormal columns, along which z is read

    @property
    def size(self) -> int:
        return sum(self.span.shape)

    @property
    def linear(self) -> int:
        return self.span.shape[1]

    def of(self, y: jax.Array) -> jax.Array:
        positive, negative = jnp.split(y, 2, axis=-1)
        z = jnp.matmul(positive - negative, self.span, precision="highest")
        return _HALF * jnp.concatenate([z, positive + negative], -1)

    def readout(self, weights: np.ndarray) -> np.ndarray:
        of_z, of_size = weights[:, : self.linear] @ self.span.T, weights[:, self.linear :]
        return _HALF * np.hstack([of_size + of_z, of_size - of_z])


def terms_of(network: r3net.Network) -> list[Terms]:
    found: list[Terms] = []
    for number, block in enumerate(network.blocks):
        if block.pooling or network.activation != r3net.SignSplit():
            found.append(Outputs(block.outputs(network.activation)))
        elif number:
            found.append(SplitTerms(np.zeros((block.weights.shape[0], 0), np.float32)))
        else:
            matrix = np.asarray(block.weights.as_matrix())
            found.append(SplitTerms(scipy.linalg.qr(matrix, mode="economic")[0]))
    return found


@jax.jit
def all_terms(network: r3net.Network, terms: list[Terms], x: jax.Array) -> jax.Array:
    outputs = network.all_outputs(x)
    return jnp.concatenate([each.of(y) for each, y in zip(terms, outputs, strict=True)], -1)
