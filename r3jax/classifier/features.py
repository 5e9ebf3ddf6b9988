"""The random part of the classifier: an R3Net whose first block has offsets."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from r3jax import r3net
from r3jax.classifier.windows import Windows, draw_windows, pooled
from r3jax.r3net.network import block_shapes
from r3jax.r3net.weights import multiply


class Features(NamedTuple):
    blocks: tuple[Any, ...]  # each block's weights; the first may be `Windows`
    offsets: Any  # added to the first block's z, one for each row or filter
    centre: Any = 0.0  # the first block gets (x − centre) / scale
    scale: Any = 1.0

    @property
    def units(self) -> int:
        """n of the last block. There are 2n features."""
        return self.blocks[-1].shape[0]


def draw_features(
    seed: int,
    shape: Sequence[int],
    widths: Sequence[int],
    *,
    weights: str | r3net.Family,
    bias: float,
    window: int | None,
    grid: int,
) -> Features:
    """Blocks for examples of `shape`. With a `window`, that is [height, width, channels]."""

    def draw(number: int, n: int, m: int) -> Any:
        family = ("orthonormal" if n >= m else "gaussian") if weights == "auto" else weights
        return r3net.init(jax.random.key(seed + number), m, [n], family)[0]

    size = math.prod(shape)
    first, *others = (n for n, _ in block_shapes(size, widths, r3net.Gaussian(), "split"))
    if window:
        blocks: list[Any] = [draw_windows(partial(draw, 0), shape, first, window, grid)]
        count = blocks[0].filters.shape[-1]
        spread = np.linalg.norm(blocks[0].filters) / math.sqrt(blocks[0].filters.size)
    else:
        blocks, count, spread = [draw(0, first, size)], first, 1 / math.sqrt(first)
    for n in others:
        blocks.append(draw(len(blocks), n, 2 * blocks[-1].shape[0]))
    # As if the input had one more feature, of the constant value `bias`.
    offsets = bias * spread * np.random.default_rng(seed).standard_normal(count)
    return Features(jax.tree.map(np.asarray, tuple(blocks)), offsets.astype(np.float32))


def scaled(features: Features, x: jax.Array) -> jax.Array:
    return (x - jnp.reshape(features.centre, (1, -1))) / jnp.reshape(features.scale, (1, -1))


def last_block(features: Features, x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The last block's input q, its z and its |z|, for rows `x`."""
    q, offsets = scaled(features, x), features.offsets
    for w in features.blocks:
        x = q
        z, magnitude = halves(w, offsets, x)
        q, offsets = _split(z, magnitude), jnp.zeros(1, x.dtype)
    return x, z, magnitude


def halves(w: Any, offsets: jax.Array, q: jax.Array) -> tuple[jax.Array, jax.Array]:
    """z and |z| of one block, pooled if it has windows."""
    if isinstance(w, Windows):
        return pooled(w, offsets, q)
    z = multiply(w, q) + offsets[None]
    return z, jnp.abs(z)


@jax.jit
def transform(features: Features, x: jax.Array) -> jax.Array:
    """[relu(z), relu(−z)] of the last block, from `[rows, m]` to `[rows, 2n]`."""
    return _split(*last_block(features, x)[1:])


def _split(z: jax.Array, magnitude: jax.Array) -> jax.Array:
    return jnp.concatenate([magnitude + z, magnitude - z], -1) / 2
