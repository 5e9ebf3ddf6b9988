"""A first block for images, from random filters or from filters that are fitted without labels."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import scipy.fft
import scipy.sparse

from r3jax import r3net
from r3jax.r3net.images import NormalisedConvolution, normalised

_BRIGHTNESS = 0.3  # the weight of a window's mean, which would otherwise decide most signs

# These were chosen on held-out training images of CIFAR-10, Fashion-MNIST and MNIST.
_LEAST_VARIANCE = 0.003  # for pixels of variance 1/9
_WHITENING_FLOOR = 0.1  # of the mean eigenvalue
_CELL_SD = 0.55  # in units of the distance between two cells
_TILES_A_CELL = 3
_ROUNDS = 5

_LEAST_PATCHES, _PATCHES_A_FILTER = 20_000, 100
_LEAST_MEMBERS = 8  # the mean of fewer patches could give one of them away


class Request(NamedTuple):
    image: tuple[int, int, int]
    units: int  # at least this many, after pooling
    window: int | None
    grid: int
    mirror: bool
    bias: float
    draw: Callable[[int, int], np.ndarray]  # an n × m matrix of the chosen family
    rng: np.random.Generator

    def layout(self, usual_window: int) -> tuple[int, np.ndarray, np.ndarray, int]:
        """The window's side, its places and the cells along each side, and the filters needed.

        A small image shrinks the window and the grid.
        """
        side = min(self.window or usual_window, (min(self.image[:2]) + 1) // 2)
        places = np.array(self.image[:2]) - side + 1
        cells = np.minimum(self.grid, places)
        count = -(-self.units // int(cells.prod()))
        return side, places, cells, count + (count % 2 > self.units % 2)

    def over_views(self, weights: np.ndarray) -> np.ndarray:
        """Pooling weights under which a cell takes the mean of an image and its mirror image."""
        return np.hstack([weights, weights]) / 2 if self.mirror else weights


class ImageBlock(Protocol):
    def __call__(self, request: Request, images: np.ndarray) -> r3net.Block:
        """A block for these standardised, flat images."""


def random_filters(request: Request, images: np.ndarray) -> r3net.Block:
    """Smooth filters, pooled in separate cells. The block is linear, so it has certificates."""
    side, places, cells, count = request.layout(usual_window=7)
    channels = request.image[2]
    # Images hold little at high frequencies, so a filter is a random mix of the low ones.
    frequency = np.hypot(*np.indices((side, side))).ravel()
    strength = 1 / (1 + (2 * frequency / side) ** 4)
    strength[0] *= _BRIGHTNESS
    waves = scipy.fft.dct(np.eye(side), axis=0, norm="ortho")
    basis = strength[:, None] * np.kron(waves, waves)
    mixes = request.draw(count, side * side * channels).reshape(count, -1, channels)
    filters = np.einsum("kfc,fp->pck", mixes, basis).reshape(side, side, channels, count) / side
    offsets = request.bias * np.sqrt(np.mean(filters**2)) * request.rng.standard_normal(count)
    windows = r3net.Windows(
        request.image, side, _pair(cells), _pair(-(-places // cells)), request.mirror
    )
    size = math.prod(windows.tile)
    pooling = r3net.Pooling(request.over_views(math.sqrt(size) * np.eye(cells.prod())), size)
    return r3net.Block(r3net.Convolution(filters, windows), offsets, pooling)


def learned_filters(request: Request, images: np.ndarray) -> r3net.Block:
    """The k-means centres of normalised, whitened patches (Coates, Lee and Ng, 2011).

    Cells overlap, with Gaussian weights, and each gives the root of its mean.
    """
    side, places, cells, count = request.layout(usual_window=5)
    tile = np.maximum(places // (_TILES_A_CELL * cells), 1)
    windows = r3net.Windows(request.image, side, _pair(places // tile), _pair(tile), request.mirror)
    wanted = max(_LEAST_PATCHES, _PATCHES_A_FILTER * count)
    patches = normalised(_some_patches(images, windows, wanted, request.rng).T, _LEAST_VARIANCE).T
    mean = patches.mean(0)
    whitening = _whitening(patches - mean)
    whitened = (patches - mean) @ whitening
    centres = _directions(whitened, request.draw(count, whitened.shape[1]), request.rng)
    filters = whitening @ centres.T
    weights = NormalisedConvolution(
        filters.reshape(side, side, -1, count), windows, _LEAST_VARIANCE
    )
    spread = request.over_views(np.kron(*map(_overlapping_cells, cells, windows.tiles)))
    return r3net.Block(weights, -mean @ filters, r3net.Pooling(spread, int(tile.prod()), True))


FILTERS: dict[str, ImageBlock] = {"learned": learned_filters, "random": random_filters}


def _pair(values: np.ndarray) -> tuple[int, int]:
    return int(values[0]), int(values[1])


def _some_patches(
    images: np.ndarray, windows: r3net.Windows, wanted: int, rng: np.random.Generator
) -> np.ndarray:
    total = len(images) * windows.places
    image, place = np.divmod(rng.choice(total, min(wanted, total), replace=False), windows.places)
    return images[image[:, None], windows.positions()[place]]


def _whitening(centred: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(float) / len(centred))
    floor = _WHITENING_FLOOR * variances.mean() + 1e-6
    return (axes / np.sqrt(variances + floor) @ axes.T).astype(np.float32)


def _directions(patches: np.ndarray, spare: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Spherical k-means in which a patch and its negative are one, as they are to the splitter."""
    count, every = len(spare), np.arange(len(patches))
    energy = np.square(patches).sum(1, dtype=float) + 1e-12
    centres = _unit(patches[rng.choice(len(patches), count, p=energy / energy.sum())])
    for _ in range(_ROUNDS):
        matches = patches @ centres.T
        nearest = np.abs(matches).argmax(1)
        strength = matches[every, nearest]
        members = scipy.sparse.csr_array((strength, (nearest, every)), (count, len(patches)))
        # How many patches of equal weight a centre is worth.
        sizes = np.bincount(nearest, strength**2, count) ** 2
        is_average = sizes > _LEAST_MEMBERS * np.bincount(nearest, strength**4, count) + 1e-12
        centres = _unit(np.where(is_average[:, None], members @ patches, spare))
    return centres


def _unit(rows: np.ndarray) -> np.ndarray:
    return (rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-20)).astype(np.float32)


def _overlapping_cells(cells: int, tiles: int) -> np.ndarray:
    """[cells, tiles] along one side."""
    distance = (np.arange(tiles) + 0.5) * cells / tiles - (np.arange(cells)[:, None] + 0.5)
    weights = np.exp(-0.5 * (distance / _CELL_SD) ** 2)
    return weights / weights.sum(1, keepdims=True)
