"""Orthonormal transforms along the last axis that store no matrix."""

import math
from collections.abc import Callable
from functools import wraps

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from r3jax import tuning
from r3jax.errors import InputError
from r3jax.r3net.vectors import as_vectors

Transform = Callable[[ArrayLike], jax.Array]


def check_power_of_two(name: str, size: int) -> None:
    if size < 1 or size & (size - 1):
        above = 1 << size.bit_length()
        raise InputError(
            f"{name} needs a size that is a power of two, not {size}: the nearest are "
            f"{max(above // 2, 1)} and {above}"
        )


def _along_last_axis(transform: Callable[[jax.Array], jax.Array]) -> Transform:
    """Turn a map of `[rows, n]` into one of `[..., n]`."""

    @jax.jit
    def compiled(x: jax.Array) -> jax.Array:
        if not x.size:
            return x
        return tuning.over_rows(transform, x.reshape(-1, x.shape[-1]), x.shape[-1]).reshape(x.shape)

    return wraps(transform)(lambda x: compiled(as_vectors("x", x)))


@_along_last_axis
def dct(x: jax.Array) -> jax.Array:
    """The orthonormal DCT-II, of any size."""
    return jax.scipy.fft.dct(x, norm="ortho")


@_along_last_axis
def haar_wavelet(x: jax.Array) -> jax.Array:
    """The Haar transform: the scaled mean, then ever finer details. n is a power of two."""
    check_power_of_two("haar_wavelet", x.shape[-1])
    details: list[jax.Array] = []
    while x.shape[-1] > 1:
        pairs = x.reshape(len(x), -1, 2) * math.sqrt(0.5)
        details.insert(0, pairs[..., 0] - pairs[..., 1])
        x = tuning.stored(pairs[..., 0] + pairs[..., 1])
    return jnp.concatenate([x, *details], axis=-1)


@_along_last_axis
def hadamard(x: jax.Array) -> jax.Array:
    """The orthonormal Walsh–Hadamard transform, in Sylvester's order. n is a power of two."""
    size = x.shape[-1]
    check_power_of_two("hadamard", size)
    # The matrix is a Kronecker product: one factor is a small product, the others fused sums.
    done = min(size, 64)
    first = jnp.asarray(_sylvester(done) / math.sqrt(size), x.dtype)
    y = jnp.matmul(x.reshape(-1, done), first, precision="highest")
    while done < size:
        radix = min(size // done, 8)
        y, factor = y.reshape(-1, radix, done), _sylvester(radix).astype(x.dtype)
        y = tuning.stored(sum(y[:, j, None] * factor[None, :, j, None] for j in range(radix)))
        done *= radix
    return y.reshape(x.shape)


TRANSFORMS = {"dct": dct, "haar_wavelet": haar_wavelet, "hadamard": hadamard}


def inverse(name: str, z: jax.Array) -> jax.Array:
    """Undo a transform. It is orthonormal, so its inverse is its transpose."""
    return jax.vjp(TRANSFORMS[name], z)[1](z)[0]


def _sylvester(size: int) -> np.ndarray:
    return (-1.0) ** np.bitwise_count(np.arange(size)[:, None] & np.arange(size))
