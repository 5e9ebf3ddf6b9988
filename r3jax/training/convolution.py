"""3×3 convolution and 2×2 pooling, with gradients that are quick on a CPU as well.

Those gradients are written by hand, which rules out `jax.jvp`. So only training uses them.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from r3jax import tuning

# The gradient of this many values fits a core's cache beside its inputs.
_CACHED_VALUES = 320_000


def convolve(x: jax.Array, kernel: jax.Array, pad: int) -> jax.Array:
    """Correlate [examples, height, width, in] with [3, 3, in, out], after padding with zeros."""
    return tuning.choose(
        x,
        kernel,
        cpu=lambda x, kernel: _convolve_on_cpu(x, kernel, pad),
        plain=lambda x, kernel: _convolve(x, kernel, pad),
    )


def _convolve(x: jax.Array, kernel: jax.Array, pad: int) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (1, 1), [(pad, pad)] * 2, dimension_numbers=layout)


# Inside a loop, XLA's CPU backend runs a convolution quickly only in the layout above, and JAX's
# own gradient uses others. So both gradients are written as convolutions in that layout, with
# barriers that keep XLA from folding the transposes back into them.
@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _convolve_on_cpu(x: jax.Array, kernel: jax.Array, pad: int) -> jax.Array:
    return _convolve(x, kernel, pad)


def _convolve_backward(
    pad: int, inputs: tuple[jax.Array, jax.Array], dy: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    dx = _convolve(dy, lax.optimization_barrier(kernel[::-1, ::-1].swapaxes(2, 3)), 2 - pad)

    most = max(_CACHED_VALUES * len(dy) // dy.size, 1)
    size = next(size for size in range(most, 0, -1) if len(x) % size == 0)

    def add_group(group: jax.Array, total: jax.Array) -> jax.Array:
        some_x, some_dy = (lax.dynamic_slice_in_dim(each, group * size, size) for each in (x, dy))
        swapped = some_x.transpose(3, 1, 2, 0), some_dy.transpose(1, 2, 0, 3)
        flat = lax.optimization_barrier([each.ravel() for each in swapped])
        image, window = map(jnp.reshape, flat, map(jnp.shape, swapped))
        return total + _convolve(image, window, pad)

    zeros = jnp.zeros_like(kernel, jnp.float32).transpose(2, 0, 1, 3)
    total = lax.fori_loop(0, len(x) // size, add_group, zeros)
    return dx, total.transpose(1, 2, 0, 3).astype(kernel.dtype)


_convolve_on_cpu.defvjp(
    lambda x, kernel, pad: (_convolve(x, kernel, pad), (x, kernel)), _convolve_backward
)


def max_pool(x: jax.Array) -> jax.Array:
    """2×2 max pooling. An odd last row or column is dropped, and a side of 1 is kept."""
    return _pool(x, x.shape)


def _window(shape: tuple[int, ...]) -> tuple[int, int]:
    return min(shape[1], 2), min(shape[2], 2)


# The gradient keeps one byte a window, where JAX's own reads the whole input again.
@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _pool(x: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return _pool_forward(x, shape)[0]  # so that XLA merges a metric's pass with the loss's


def _windows(x: jax.Array) -> jax.Array:
    (count, height, width, channels), (tall, wide) = x.shape, _window(x.shape)
    x = x[:, : height - height % tall, : width - width % wide]
    return x.reshape(count, height // tall, tall, width // wide, wide, channels)


def _is_winner(winner: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    tall, wide = _window(shape)
    places = jnp.arange(tall * wide, dtype=jnp.uint8).reshape(1, 1, tall, 1, wide, 1)
    return winner[:, :, None, :, None] == places


def _pool_forward(x: jax.Array, shape: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
    windows, (tall, wide) = _windows(x), _window(shape)
    best, winner = windows[:, :, 0, :, 0], jnp.uint8(0)
    for place in range(1, tall * wide):
        rival = windows[:, :, place // wide, :, place % wide]
        best, winner = jnp.maximum(best, rival), jnp.where(rival > best, place, winner)
    return best, jnp.broadcast_to(winner, best.shape)


def _pool_backward(shape: tuple[int, ...], winner: jax.Array, dy: jax.Array) -> tuple[jax.Array]:
    winner, dy = lax.optimization_barrier((winner, dy))
    windows = jnp.where(_is_winner(winner, shape), dy[:, :, None, :, None], 0)
    dx = lax.collapse(lax.collapse(windows, 3, 5), 1, 3)
    return (jnp.pad(dx, [(0, whole - kept) for whole, kept in zip(shape, dx.shape, strict=True)]),)


_pool.defvjp(_pool_forward, _pool_backward)


# XLA fuses this form with the convolution before it, but JAX's own gradient of it is slow.
@jax.custom_jvp
def _pool_in_one_operation(x: jax.Array) -> jax.Array:
    size = (1, *_window(x.shape), 1)
    return lax.reduce_window(x, -jnp.inf, lax.max, size, size, "VALID")


@_pool_in_one_operation.defjvp
def _pool_tangent(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[Any, Any]:
    (x,), (dx,) = primals, tangents
    best, winner = _pool_forward(x, x.shape)
    return best, jnp.where(_is_winner(winner, x.shape), _windows(dx), 0).sum((2, 4))


FOR_TRAINING = (convolve, max_pool)
FOR_USE = (_convolve, _pool_in_one_operation)
