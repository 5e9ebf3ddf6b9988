"""Orthonormal transforms along the last axis that store no matrix."""

import math
from collections.abc import Callable
from functools import wraps

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from r3jax import devices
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


def _on_rows(cached_values: int) -> Callable[[Callable[[jax.Array], jax.Array]], Transform]:
    """Turn a map of `[rows, n]` into a transform. A CPU takes as many values as stay in cache."""

    def decorate(transform: Callable[[jax.Array], jax.Array]) -> Transform:
        @jax.jit
        def in_groups(x: jax.Array) -> jax.Array:
            rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
            group = max(cached_values // max(x.shape[-1], 1), 1)
            if not devices.on_cpu() or len(rows) < 2 * group:
                return transform(rows).reshape(x.shape) if x.size else x

            def write(index: jax.Array, out: jax.Array) -> jax.Array:
                # Slices are clamped, so the last group overlaps the one before it.
                part = transform(lax.dynamic_slice_in_dim(rows, index * group, group))
                return lax.dynamic_update_slice_in_dim(out, part, index * group, 0)

            return lax.fori_loop(0, -(-len(rows) // group), write, jnp.empty_like(rows)).reshape(
                x.shape
            )

        return wraps(transform)(lambda x: in_groups(as_vectors("x", x)))

    return decorate


@_on_rows(2**19)
def dct(x: jax.Array) -> jax.Array:
    """The orthonormal DCT-II, of any size."""
    return jax.scipy.fft.dct(x, norm="ortho")


@_on_rows(2**17)
def haar_wavelet(x: jax.Array) -> jax.Array:
    """The Haar transform: the scaled mean, then ever finer details. n is a power of two."""
    check_power_of_two("haar_wavelet", x.shape[-1])
    details: list[jax.Array] = []
    while x.shape[-1] > 1:
        pairs = x.reshape(len(x), -1, 2) * math.sqrt(0.5)
        details.insert(0, pairs[..., 0] - pairs[..., 1])
        x = lax.optimization_barrier(pairs[..., 0] + pairs[..., 1])  # or each level redoes the last
    return jnp.concatenate([x, *details], axis=-1)


@_on_rows(2**19)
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
        y = lax.optimization_barrier(
            sum(y[:, j, None] * factor[None, :, j, None] for j in range(radix))
        )
        done *= radix
    return y.reshape(x.shape)


TRANSFORMS = {"dct": dct, "haar_wavelet": haar_wavelet, "hadamard": hadamard}


def inverse(name: str, z: jax.Array) -> jax.Array:
    """Undo a transform. It is orthonormal, so its inverse is its transpose."""
    return jax.vjp(TRANSFORMS[name], z)[1](z)[0]


def _sylvester(size: int) -> np.ndarray:
    return (-1.0) ** np.bitwise_count(np.arange(size)[:, None] & np.arange(size))
