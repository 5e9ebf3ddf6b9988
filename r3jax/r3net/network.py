"""Drawing a network, and the checked ways to run one: on an input, on a pair, and backwards."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from r3jax import devices
from r3jax.draws import as_key
from r3jax.errors import InputError, whole_number
from r3jax.r3net.activations import Activation, ActivationLike, SignSplit, as_activation
from r3jax.r3net.blocks import Network, Params, as_network
from r3jax.r3net.families import Family, Orthonormal, Pair, as_family
from r3jax.r3net.maps import Weights
from r3jax.r3net.pairs import through_network
from r3jax.r3net.quantities import Quantities
from r3jax.r3net.splitter import sign_merge
from r3jax.r3net.vectors import as_pair, as_vectors

MAX_DEPTH = 1024


def init(
    key: jax.Array,
    input_dim: int,
    widths: Sequence[int],
    weights: str | Family = "gaussian",
    *,
    activation: ActivationLike = "split",
) -> tuple[Weights, ...]:
    """Draw a network.

    Args:
        key: A JAX key.
        input_dim: m of the first block.
        widths: n of each block, before the split.
        weights: A name in `FAMILIES`, or a family with its options, such as `Bernoulli(0.1)`.
        activation: A name in `ACTIVATIONS`, an `Activation` or a function. Give `apply` the same.
    """
    family = as_family(weights)
    shapes = block_shapes(input_dim, widths, family, as_activation(activation))
    devices.check_fits(
        "this network", drawing_bytes(family, shapes), "narrow it, or use a fast transform"
    )
    keys = jax.random.split(as_key(key), len(shapes))
    return tuple(_draw(family, each, *shape) for each, shape in zip(keys, shapes, strict=True))


def apply(params: Params, x: ArrayLike, *, activation: ActivationLike | None = None) -> jax.Array:
    """The network's output: with the splitter, from `[..., m]` to `[..., 2n]`."""
    network = as_network(params, activation)
    return _apply(network, as_vectors("x", x, network.input_dim))


def apply_pair(
    params: Params, x: ArrayLike, delta: ArrayLike, *, activation: ActivationLike | None = None
) -> Pair:
    """(f(x), f(x + delta) − f(x)). The difference is carried, so it is right at any size."""
    return _apply_pair(*_checked_pair(params, x, delta, activation))


def measure(
    params: Params, x: ArrayLike, delta: ArrayLike, *, activation: ActivationLike | None = None
) -> Quantities[jax.Array]:
    """The quantities of the pair (x, x + delta) at every block, each as `[..., blocks]`."""
    return _measure(*_checked_pair(params, x, delta, activation))


def invert(params: Params, y: ArrayLike) -> jax.Array:
    """The input of `apply`. It is exact, up to rounding, if every W has full column rank.

    A block with n < m is refused. A W of lower rank gives NaN.
    """
    network = as_network(params)
    for number, block in enumerate(network.blocks, start=1):
        n, m = block.weights.shape
        if n < m:
            raise InputError(
                f"block {number} maps {m} inputs to {n} units, so it has no inverse: widen it"
            )
        if block.pooling or network.activation != SignSplit():
            raise InputError(f"block {number} has no inverse: use the splitter, without pooling")
    return _invert(network, as_vectors("y", y, network.output_dim))


def block_shapes(
    input_dim: int, widths: Any, family: Family, activation: Activation
) -> list[tuple[int, int]]:
    """The (n, m) of each block, checked against the family."""
    widths = [whole_number("a width", width) for width in np.ravel(widths).tolist()]
    whole_number("the number of widths", len(widths), maximum=MAX_DEPTH)
    outputs = {n: activation.outputs(n) for n in set(widths)}
    inputs = [whole_number("input_dim", input_dim), *(outputs[n] for n in widths)]
    shapes = list(zip(widths, inputs, strict=False))
    for n, m in shapes:
        family.check(n, m)
    return shapes


def draw_weights(family: Family, key: jax.Array, n: int, m: int) -> Weights:
    """One block's weights. Unlike in `init`, orthonormal ones may have n < m."""
    if family != Orthonormal():
        family.check(n, m)
    devices.check_fits("a block", drawing_bytes(family, [(n, m)]), "narrow it")
    return _draw(family, key, n, m)


def drawing_bytes(family: Family, shapes: Sequence[tuple[int, int]]) -> int:
    """The memory that `init` needs: all blocks, and scratch space for the largest."""
    sizes = [4 * family.values_stored(n, m) for n, m in shapes]
    return sum(sizes) + 2 * max(sizes)


def _checked_pair(
    params: Params, x: ArrayLike, delta: ArrayLike, activation: ActivationLike | None
) -> tuple[Network, jax.Array, jax.Array]:
    network = as_network(params, activation)
    return network, *as_pair("x and delta", as_vectors("x", x, network.input_dim), delta)


@partial(jax.jit, static_argnums=(0, 2, 3))
def _draw(family: Family, key: jax.Array, n: int, m: int) -> Weights:
    return family.draw(key, n, m)


@jax.jit
def _apply(network: Network, x: jax.Array) -> jax.Array:
    return network.all_outputs(x)[-1]


@jax.jit
def _apply_pair(network: Network, x: jax.Array, delta: jax.Array) -> Pair:
    q, dq = network.standardised(x), network.scaled(delta)
    for block in network.blocks:
        _, _, q, dq, _ = block.apply_pair(q, dq, network.activation)
    return q, dq


@jax.jit
def _measure(network: Network, x: jax.Array, delta: jax.Array) -> Quantities[jax.Array]:
    return through_network(network, x, delta, undefined=1.0)[1]


@jax.jit
def _invert(network: Network, y: jax.Array) -> jax.Array:
    def spread(values: Any, otherwise: float, like: jax.Array) -> jax.Array:
        return jnp.broadcast_to(otherwise if values is None else values, like.shape)

    for block in reversed(network.blocks):
        z = sign_merge(y)
        y = block.weights.solve(z - spread(block.offsets, 0, z))
    return y * spread(network.scale, 1, y) + spread(network.centre, 0, y)
