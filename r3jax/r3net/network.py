"""Blocks in a chain: y = sign_split(Wq), with each block's y the next one's q."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from r3jax import devices
from r3jax.draws import as_key
from r3jax.errors import InputError, whole_number
from r3jax.r3net.families import Family, Pair, as_family
from r3jax.r3net.quantities import Quantities, of_block
from r3jax.r3net.splitter import activate, activate_pair, outputs_per_unit, sign_merge
from r3jax.r3net.vectors import as_pair, as_vectors, scale_of, squared_norm
from r3jax.r3net.weights import FastWeights, Weights, multiply, solve

Params = Sequence[Any]  # each block's weights: `FastWeights`, or an n × m matrix of any kind

MAX_DEPTH = 1024


def init(
    key: jax.Array,
    input_dim: int,
    widths: Sequence[int],
    weights: str | Family = "gaussian",
    *,
    activation: str = "split",
) -> Params:
    """Draw a network.

    Args:
        key: A JAX key.
        input_dim: m of the first block.
        widths: n of each block, before the split.
        weights: A name in `FAMILIES`, or a family with its options, such as `Bernoulli(0.1)`.
        activation: "split", or "relu" for the paper's control. Give `apply` the same.
    """
    family = as_family(weights)
    shapes = block_shapes(input_dim, widths, family, activation)
    devices.check_fits(
        "this network", drawing_bytes(family, shapes), "narrow it, or use a fast transform"
    )
    keys = jax.random.split(as_key(key), len(shapes))
    return tuple(_draw(family, each, *shape) for each, shape in zip(keys, shapes, strict=True))


def apply(params: Params, x: ArrayLike, *, activation: str = "split") -> jax.Array:
    """The network's output, from `[..., m]` to `[..., 2n]`."""
    params = checked(params, activation)
    return _apply(params, as_vectors("x", x, params[0].shape[1]), activation)


def apply_pair(
    params: Params, x: ArrayLike, delta: ArrayLike, *, activation: str = "split"
) -> Pair:
    """(f(x), f(x + delta) − f(x)). The difference is carried, so it is right at any size."""
    return _apply_pair(*_checked_pair(params, x, delta, activation), activation)


def measure(
    params: Params, x: ArrayLike, delta: ArrayLike, *, activation: str = "split"
) -> Quantities[jax.Array]:
    """The five quantities of the pair (x, x + delta) at every block, each as `[..., blocks]`."""
    return measure_checked(*_checked_pair(params, x, delta, activation), activation, 1.0)


def invert(params: Params, y: ArrayLike) -> jax.Array:
    """The input of `apply`. It is exact, up to rounding, if every W has full column rank.

    A block with n < m is refused. A W of lower rank gives NaN.
    """
    params = checked(params, "split")
    for number, (n, m) in enumerate((w.shape for w in params), start=1):
        if n < m:
            raise InputError(
                f"block {number} maps {m} inputs to {n} units, so it has no inverse: widen it"
            )
    return _invert(params, as_vectors("y", y, 2 * params[-1].shape[0]))


def block_shapes(
    input_dim: int, widths: Any, family: Family, activation: str
) -> list[tuple[int, int]]:
    """The (n, m) of each block, checked against the family."""
    widths = [whole_number("a width", width) for width in np.ravel(widths).tolist()]
    whole_number("the number of widths", len(widths), maximum=MAX_DEPTH)
    inputs = [whole_number("input_dim", input_dim)]
    inputs += [outputs_per_unit(activation) * n for n in widths]
    shapes = list(zip(widths, inputs, strict=False))
    for n, m in shapes:
        family.check(n, m)
    return shapes


def drawing_bytes(family: Family, shapes: Sequence[tuple[int, int]]) -> int:
    """The memory that `init` needs: all blocks, and scratch space for the largest."""
    is_fast = hasattr(family, "transform")
    sizes = [4 * (m if is_fast else n * m) for n, m in shapes]
    return sum(sizes) + 2 * max(sizes)


def checked(params: Any, activation: str) -> tuple[Weights, ...]:
    """`params` as a tuple of weights that fit together."""
    blocks = params if isinstance(params, list | tuple) else [params]
    blocks = tuple(
        w if isinstance(w, FastWeights) else as_vectors("a block's weights", w) for w in blocks
    )
    if not blocks or any(len(w.shape) != 2 for w in blocks):
        raise InputError("params must be a sequence of n × m matrices, as r3net.init gives")
    for number, (before, w) in enumerate(pairwise(blocks), start=2):
        if w.shape[1] != (size := outputs_per_unit(activation) * before.shape[0]):
            raise InputError(
                f"block {number} takes {w.shape[1]} inputs, but gets {size} with activation "
                f"{activation!r}: use the activation that the network was drawn for"
            )
    return blocks


class Carried(NamedTuple):
    """A pair on its way through the blocks."""

    q: jax.Array
    dq: jax.Array
    dq_squared: jax.Array
    dx_squared: jax.Array

    @classmethod
    def start(cls, x: jax.Array, delta: jax.Array) -> "Carried":
        # Blocks commute with scaling. Halfway to Δ's own scale, neither square leaves float32.
        scale = scale_of(jnp.sqrt(jnp.abs(delta).max(-1, keepdims=True)))
        squared = squared_norm(scale * delta)
        return cls(scale * x, scale * delta, squared, squared)

    def through(
        self, times: Callable[[jax.Array, jax.Array], Pair], activation: str, undefined: float
    ) -> tuple["Carried", Quantities[jax.Array]]:
        """The pair after one block, whose weights `times` applies, and the block's quantities."""
        z, dz = times(self.q, self.dq)
        quantities, dy_squared = of_block(
            z, dz, self.dq_squared, self.dx_squared, activation, undefined
        )
        return Carried(*activate_pair(z, dz, activation), dy_squared, self.dx_squared), quantities


@partial(jax.jit, static_argnums=(3, 4))
def measure_checked(
    params: Params, x: jax.Array, delta: jax.Array, activation: str, undefined: float
) -> Quantities[jax.Array]:
    pair, blocks = Carried.start(x, delta), []
    for w in params:
        pair, quantities = pair.through(partial(_multiply_pair, w), activation, undefined)
        blocks.append(quantities)
    return jax.tree.map(lambda *each: jnp.stack(each, -1), *blocks)


def _checked_pair(
    params: Params, x: ArrayLike, delta: ArrayLike, activation: str
) -> tuple[Params, jax.Array, jax.Array]:
    params = checked(params, activation)
    return params, *as_pair("x and delta", as_vectors("x", x, params[0].shape[1]), delta)


@partial(jax.jit, static_argnums=(0, 2, 3))
def _draw(family: Family, key: jax.Array, n: int, m: int) -> Weights:
    return family.draw(key, n, m)


def _multiply_pair(w: Weights, q: jax.Array, dq: jax.Array) -> Pair:
    return multiply(w, q), multiply(w, dq)


@partial(jax.jit, static_argnums=2)
def _apply(params: Params, x: jax.Array, activation: str) -> jax.Array:
    for w in params:
        x = activate(multiply(w, x), activation)
    return x


@partial(jax.jit, static_argnums=3)
def _apply_pair(params: Params, x: jax.Array, delta: jax.Array, activation: str) -> Pair:
    for w in params:
        x, delta = activate_pair(*_multiply_pair(w, x, delta), activation)
    return x, delta


@jax.jit
def _invert(params: Params, y: jax.Array) -> jax.Array:
    for w in reversed(params):
        y = solve(w, sign_merge(y))
    return y
