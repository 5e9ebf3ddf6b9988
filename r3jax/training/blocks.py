"""The parts of the poster's models. Each block owns its activation."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from r3jax.datasets.extent import Extent
from r3jax.errors import InputError
from r3jax.training import convolution
from r3jax.training.design import Design
from r3jax.training.images import as_images, image_shape
from r3jax.training.layers import RNL, Dropout

GLOROT = nnx.initializers.glorot_uniform()

_SMALLEST_RATIO = 1e-9  # keeps the logits of an all-zero input finite


class Stack(nnx.Module):
    """Maps scaled examples to outputs: convolutions, if any, then blocks, and last a head."""

    def __init__(
        self,
        example_shape: tuple[int, ...],
        standardise: "Standardise | None",
        stages: nnx.Module | None,
        layers: Sequence[nnx.Module],
        design: Design,
        rngs: nnx.Rngs,
    ) -> None:
        self.example_shape = example_shape
        self.standardise, self.stages = standardise, stages
        self.layers = nnx.data(list(layers))
        self.dropout = Dropout(design.dropout, rngs=rngs)
        self.logit_dropout = Dropout(design.logit_dropout, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        batch_shape = x.shape[: x.ndim - len(self.example_shape)]
        if batch_shape + self.example_shape != x.shape:
            raise InputError(
                f"x must have shape {['...', *self.example_shape]}, not {list(x.shape)}"
            )
        x = x.reshape(math.prod(batch_shape), *self.example_shape)
        if self.standardise:
            x = self.standardise(x)
        if self.stages:
            x = self.stages(x)
        x = jax.lax.collapse(x, 1)
        *blocks, head = self.layers
        for block in blocks:
            x = self.dropout(block(x))
        outputs = self.logit_dropout(head(x).astype(jnp.float32))
        return outputs.reshape(*batch_shape, outputs.shape[-1])


class Standardise(nnx.Module):
    """(x − centre) / spread. `train` sets both from the training set, and does not train them."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.centre, self.spread = nnx.Variable(jnp.zeros(shape)), nnx.Variable(jnp.ones(shape))

    def fit_inputs(self, extent: Extent) -> None:
        for variable, value in ((self.centre, extent.centre), (self.spread, extent.spread)):
            variable[...] = jnp.asarray(np.broadcast_to(value, variable[...].shape), jnp.float32)

    def __call__(self, x: jax.Array) -> jax.Array:
        return (x - self.centre[...][None]) / self.spread[...][None]


class ReluBlock(nnx.Linear):
    def __call__(self, inputs: jax.Array, *options: Any) -> jax.Array:
        return nnx.relu(super().__call__(inputs, *options))


class CentredRatioBlock(RNL):
    """Ratios gather at 1. A splitter needs them at 0, and an FCL's bias learns that slowly."""

    def __call__(self, x: jax.Array) -> jax.Array:
        return super().__call__(x) - 1


class LogRatioHead(RNL):
    """power · log A, which takes either sign and any size."""

    def __init__(self, *sizes: int, power: float, **options: Any) -> None:
        super().__init__(*sizes, **options)
        self.power = power

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.power * jnp.log(super().__call__(x).astype(jnp.float32) + _SMALLEST_RATIO)


class ConvStages(nnx.Module):
    """From examples in any layout of images to the features that the last stage pools."""

    def __init__(
        self,
        shape: tuple[int, ...],
        channels: Sequence[tuple[int, int]],
        pad_first: bool,
        design: Design,
        rngs: nnx.Rngs,
    ) -> None:
        shape = image_shape(shape)
        stages = []
        for pair in channels:
            stages.append(ConvStage(shape, pair, pad_first, design.conv_dropout, rngs))
            shape = stages[-1].out_shape
        self.layers, self.out_shape, self.centre = nnx.data(stages), shape, design.centre

    def __call__(self, x: jax.Array) -> jax.Array:
        x = as_images(4 * x - 2 if self.centre else x)
        for stage in self.layers:
            x = stage(x)
        return x


class ConvStage(nnx.Module):
    """Two 3×3 convolutions with ReLU, 2×2 max pooling, and dropout."""

    def __init__(
        self,
        shape: Sequence[int],
        channels: tuple[int, int],
        pad_first: bool,
        dropout: float,
        rngs: nnx.Rngs,
    ) -> None:
        height, width, fan_in = shape
        # An image under 4 pixels is always padded, or it would vanish.
        self.first_pad = int(pad_first or min(height, width) < 4)
        self.second_pad = int(min(height, width) - 2 * (1 - self.first_pad) < 4)
        lost = 2 * (2 - self.first_pad - self.second_pad)
        self.out_shape = (max((height - lost) // 2, 1), max((width - lost) // 2, 1), channels[1])
        self.first_kernel = nnx.Param(GLOROT(rngs.params(), (3, 3, fan_in, channels[0])))
        self.second_kernel = nnx.Param(GLOROT(rngs.params(), (3, 3, *channels)))
        self.first_bias, self.second_bias = (nnx.Param(jnp.zeros(n)) for n in channels)
        self.dropout = Dropout(dropout, rngs=rngs)
        self.dtype = None
        self.deterministic = False  # `eval()` sets it

    def __call__(self, x: jax.Array) -> jax.Array:
        def kernel(param: nnx.Param) -> jax.Array:
            return param[...].astype(x.dtype)

        def bias(param: nnx.Param) -> jax.Array:
            return param[...].astype(x.dtype).reshape(1, 1, 1, -1)

        convolve, max_pool = convolution.FOR_USE if self.deterministic else convolution.FOR_TRAINING
        x = x.astype(self.dtype or jnp.float32)
        x = nnx.relu(convolve(x, kernel(self.first_kernel), self.first_pad) + bias(self.first_bias))
        if not self.second_pad:
            # Pooling drops an odd last row. Were it computed, cuDNN could not take the gradient.
            x = x[:, : x.shape[1] // 2 * 2, : x.shape[2] // 2 * 2]
        # Pooling commutes with the bias and the ReLU, and leaves them a quarter of the work.
        x = max_pool(convolve(x, kernel(self.second_kernel), self.second_pad))
        return self.dropout(nnx.relu(x + bias(self.second_bias)))
