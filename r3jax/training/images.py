"""Batches of images on the device: their layout, and their augmentation."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from r3jax import draws
from r3jax.errors import InputError


def as_float(x: jax.Array) -> jax.Array:
    """Finish the scaling of `Scaling.compact`."""
    return x.astype(jnp.float32) / 255 if x.dtype == jnp.uint8 else x


def as_images(x: jax.Array) -> jax.Array:
    """A batch as [examples, height, width, channels]. A flat row is one square, grey image."""
    match x.shape[1:]:
        case (size,) if math.isqrt(size) ** 2 == size:
            return x.reshape(len(x), math.isqrt(size), math.isqrt(size), 1)
        case (_, _):
            return x[..., None]
        case (_, _, _):
            return x.transpose(0, 2, 3, 1) if _is_channels_first(x) else x
    raise InputError(
        f"examples of shape {x.shape[1:]} are no images: use mnist-mlp without flip and shift, "
        "or give them as [height, width, channels]"
    )


def image_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """(height, width, channels) of one example of this shape."""
    return jax.eval_shape(as_images, jax.ShapeDtypeStruct((1, *shape), "f4")).shape[1:]


def usual_shift(shape: tuple[int, ...]) -> int:
    """A fourteenth of the side. Flat rows may be a table, whose columns must stay in place."""
    if len(shape) not in (2, 3):
        return 0
    return min(image_shape(shape)[:2]) // 14


@dataclass(frozen=True)
class Augmentation:
    """From a batch as it is stored to the batch that a training step sees."""

    flip: bool
    shift: int
    shifted_steps: float  # later steps are not shifted
    # Each example gets Gaussian noise, with a σ from 0 to this: one for all features, or for each.
    noise: tuple[float, ...] = ()
    box: tuple[float, float] | None = None  # in which the noise keeps pixels

    def __call__(self, key: jax.Array, x: jax.Array, step: jax.Array) -> jax.Array:
        moving = step < self.shifted_steps
        x = as_float(augment(key, x, flip=self.flip, shift=self.shift, moving=moving))
        if not self.noise:
            return x
        size_key, noise_key = jax.random.split(jax.random.fold_in(key, 2))
        sigma = jax.random.uniform(size_key, (len(x), 1)) * jnp.array([self.noise])
        noise = sigma * draws.normal(noise_key, (len(x), x[0].size))
        x += noise.reshape(x.shape).astype(x.dtype)
        return jnp.clip(x, *self.box) if self.box else x


def augment(
    key: jax.Array, x: jax.Array, *, flip: bool, shift: int, moving: ArrayLike = True
) -> jax.Array:
    """Mirror and move each image at random, repeating its edge. The layout of `x` is kept."""
    if not flip and not shift:
        return x
    images = as_images(x)
    count, height, width, _ = images.shape
    flip_key, shift_key = jax.random.split(key)
    down, right = moving * jax.random.randint(shift_key, (2, count, 1), -shift, shift + 1)
    rows = jnp.clip(jnp.arange(height)[None] + down, 0, height - 1)
    columns = jnp.clip(jnp.arange(width)[None] + right, 0, width - 1)
    if flip:
        mirrored = jax.random.bernoulli(flip_key, shape=(count, 1))
        columns = jnp.where(mirrored, columns[:, ::-1], columns)
    moved = jax.vmap(lambda image, r, c: image[r][:, c])(images, rows, columns)
    return moved.transpose(0, 3, 1, 2) if _is_channels_first(x) else moved.reshape(x.shape)


def _is_channels_first(x: jax.Array) -> bool:
    return x.ndim == 4 and x.shape[1] in (1, 3) and x.shape[3] > 4
