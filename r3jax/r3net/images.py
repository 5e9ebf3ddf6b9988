"""The parts of a block for images: the same filters in every window, and pooling over places."""

import math
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from r3jax.errors import InputError
from r3jax.r3net.maps import STATIC, LinearMap, singular_value_error, singular_values
from r3jax.r3net.vectors import change_of, divide, root

_NO_BOUND = (
    "normalised patches can magnify a small change many times, so they give no certificate: fit "
    'with filters="random", window=None or a radius'
)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Windows:
    """Where the filters lie on a flattened [height, width, channels] image.

    Places are grouped in tiles, in the order [tiles down, tiles across, places in a tile]. The
    image is cropped or padded with zeros, equally on each side, to fill the tiles. If it is
    `mirrored`, the places of its mirror image follow.
    """

    image: tuple[int, int, int]
    side: int  # of a window
    tiles: tuple[int, int]  # down and across
    tile: tuple[int, int]  # the places in each, down and across
    mirrored: bool = False

    @property
    def places(self) -> int:
        return (1 + self.mirrored) * math.prod(self.tiles) * math.prod(self.tile)

    @property
    def covered(self) -> tuple[int, ...]:
        """The height and width that all windows cover together."""
        return tuple(a * b + self.side - 1 for a, b in zip(self.tiles, self.tile, strict=True))

    def positions(self) -> np.ndarray:
        """[places, values in a window]: positions in the flat image, with its size for padding."""
        pixels = np.arange(math.prod(self.image), dtype=np.int32).reshape(self.image)
        views = [pixels, pixels[:, ::-1]] if self.mirrored else [pixels]
        return np.concatenate([self._windows_of(view) for view in views])

    def _windows_of(self, pixels: np.ndarray) -> np.ndarray:
        size, (down, across), (tall, wide) = pixels.size, self.tiles, self.tile
        extra = np.subtract(self.covered, self.image[:2])
        padding = [(each // 2, each - each // 2) for each in np.maximum(extra, 0)]
        top, left = np.maximum(-extra, 0) // 2
        pixels = np.pad(pixels, [*padding, (0, 0)], constant_values=size)[top:, left:]
        window = (self.side, self.side, self.image[2])
        views = np.lib.stride_tricks.sliding_window_view(pixels, window)
        by_tile = views[: down * tall, : across * wide].reshape(down, tall, across, wide, -1)
        return by_tile.swapaxes(1, 2).reshape(-1, math.prod(window))

    def patches(self, q: Float[Array, "*batch m"]) -> Float[Array, "values places rows"]:
        # With the rows last, each step works on long runs of memory, however small a window is.
        columns = jnp.pad(q.reshape(-1, q.shape[-1]).T, [(0, 1), (0, 0)])
        return columns.at[self.positions().T].get(mode="promise_in_bounds")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Convolution(LinearMap):
    """A W whose rows are shifted copies of some filters. It gives [places, filters], flat."""

    filters: Any  # [side, side, channels, count]
    windows: Windows = field(metadata=STATIC)

    @property
    def shape(self) -> tuple[int, int]:
        return self.windows.places * self.filters.shape[-1], math.prod(self.windows.image)

    def apply(self, q: jax.Array) -> jax.Array:
        return self._respond(self.windows.patches(q), q)

    def norm_bound(self) -> jax.Array:
        # W is part of a circular convolution, whose singular values are those of the filters'
        # Fourier transform at each frequency.
        spectrum = jnp.fft.rfft2(self.filters, self.windows.covered, (0, 1))
        largest = singular_values(spectrum).max() * math.sqrt(1 + self.windows.mirrored)
        return largest + singular_value_error(largest, spectrum.size)

    def _respond(self, patches: jax.Array, q: jax.Array) -> jax.Array:
        filters = self.filters.reshape(len(patches), -1)
        z = jnp.einsum("vpr,vf->rpf", patches, filters, precision="highest")
        return z.reshape(*q.shape[:-1], self.shape[0])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NormalisedConvolution(Convolution):
    """A convolution whose patches are first brought to mean 0 and one contrast.

    That step is not linear, so this map has a `change` of its own, and no norm bound.
    """

    least_variance: float = field(metadata=STATIC)  # keeps the noise of a flat patch small

    def apply(self, q: jax.Array) -> jax.Array:
        return self._respond(normalised(self.windows.patches(q), self.least_variance), q)

    def change(self, q: jax.Array, dq: jax.Array) -> jax.Array:
        def along_last_axis(patches: jax.Array) -> jax.Array:
            return normalised(patches.T, self.least_variance).T

        moves = change_of(along_last_axis, self.windows.patches(q).T, self.windows.patches(dq).T)
        return self._respond(moves.T, q)

    def norm_bound(self) -> jax.Array:
        raise InputError(_NO_BOUND)

    def as_matrix(self) -> jax.Array:
        raise InputError("normalised patches make this map nonlinear, so it has no matrix")


def normalised(patches: Any, least_variance: float) -> Any:
    """NumPy's or JAX's `[values, ...]` at mean 0, and at variance near 1 unless nearly flat."""
    centred = patches - patches.mean(0, keepdims=True)
    return centred * ((centred * centred).mean(0, keepdims=True) + least_variance) ** -0.5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Pooling:
    """Each cell is a weighted sum of the tiles' mean outputs, or the root of that."""

    weights: Any  # [cells, tiles], not negative
    tile_size: int = field(metadata=STATIC)
    takes_root: bool = field(default=False, metadata=STATIC)

    @property
    def places(self) -> int:
        return self.weights.shape[1] * self.tile_size

    def apply(self, y: Float[Array, "*batch places filters"]) -> Float[Array, "*batch outputs"]:
        sums = self._sums(y)
        return jnp.sign(sums) * root(jnp.abs(sums)) if self.takes_root else sums

    def change(self, y: jax.Array, dy: jax.Array) -> jax.Array:
        moves = self._sums(dy)
        if not self.takes_root:
            return moves
        before, after = self.apply(y), self.apply(y + dy)
        # √a − √b = (a − b) / (√a + √b), which does not cancel.
        same_sign = divide(moves, jnp.abs(before) + jnp.abs(after), 0)
        return jnp.where(before * after > 0, same_sign, after - before)

    def norm_bound(self) -> jax.Array:
        if self.takes_root:
            raise InputError(_NO_BOUND)
        largest = singular_values(self.weights).max() / math.sqrt(self.tile_size)
        return largest + singular_value_error(largest, self.weights.size)

    def _sums(self, y: jax.Array) -> jax.Array:
        *batch, _, filters = y.shape
        tiles = y.reshape(*batch, -1, self.tile_size, filters).mean(-2)
        cells = jnp.einsum("ct,...tf->...cf", self.weights, tiles, precision="highest")
        return cells.reshape(*batch, len(self.weights) * filters)
