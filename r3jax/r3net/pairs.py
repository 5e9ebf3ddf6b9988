"""A pair on its way through the blocks, kept within the range of its float type at any depth.

The arrays are the true ones times powers of two, called zooms, which are carried beside them.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from r3jax.r3net.activations import Activation
from r3jax.r3net.blocks import Network, Passage
from r3jax.r3net.quantities import Quantities, of_units
from r3jax.r3net.vectors import divide, exponent_of, power_of_two, squared_norm

# Without scale-free blocks, only what has become tiny may be zoomed. An input below 2⁻¹⁸ sees only
# the activation's slopes at 0, and a difference below 2⁻³⁶ of its input only the local Jacobian.
_TINY_INPUT, _TINY_DIFFERENCE = -18, -36


class ZoomedPair(NamedTuple):
    q: jax.Array
    dq: jax.Array
    q_zoom: jax.Array  # the exponents of the zooms
    dq_zoom: jax.Array
    dq_squared: jax.Array
    dx_squared: jax.Array  # of the network's input, at the zoom `dx_zoom`
    dx_zoom: jax.Array

    @classmethod
    def start(cls, x: jax.Array, delta: jax.Array, is_scale_free: bool) -> "ZoomedPair":
        largest = jnp.abs(delta).max(-1)
        size = jnp.where(largest > 0, exponent_of(largest), 0)
        if is_scale_free:  # halfway to Δ's own scale, neither square leaves float32
            q_zoom = dq_zoom = -size // 2
        else:
            q_zoom, dq_zoom = 0 * size, jnp.maximum(_smallest_difference(x) - size, 0)
        q, dq = _zoomed(x, q_zoom), _zoomed(delta, dq_zoom)
        return cls(q, dq, q_zoom, dq_zoom, squared_norm(dq), squared_norm(dq), dq_zoom)

    def unzoomed(self) -> tuple[jax.Array, jax.Array]:
        return _zoomed(self.q, -self.q_zoom), _zoomed(self.dq, -self.dq_zoom)

    def through(
        self, passage: Passage, activation: Activation, undefined: float, is_pooled: bool = False
    ) -> tuple["ZoomedPair", Quantities[jax.Array]]:
        """The pair after a block, and the block's quantities. 0/0 gives `undefined`."""
        units = of_units(passage.z, passage.dz, passage.changes, activation, undefined)
        dy_squared = squared_norm(passage.dy) if is_pooled else units.dy_squared
        ratio, unzoom = divide(dy_squared, self.dx_squared, undefined), self.dx_zoom - self.dq_zoom
        gain = ratio * power_of_two(unzoom, ratio.dtype) * power_of_two(unzoom, ratio.dtype)
        # A gain too small for its type stays above 0, which is kept for pairs that have merged.
        gain = jnp.where(ratio > 0, jnp.maximum(gain, jnp.finfo(gain.dtype).tiny), gain)
        log_ratio = jnp.where(ratio == 0, -jnp.inf, jnp.log(jnp.where(ratio == 0, 1, ratio)))
        quantities = Quantities(
            distortion=divide(units.dz_squared, self.dq_squared, undefined),
            contraction=units.contraction,
            kappa=units.kappa,
            flips=units.flips,
            gain=gain,
            log_gain=log_ratio + math.log(4) * unzoom.astype(ratio.dtype),
        )
        return self._replace(q=passage.y, dq=passage.dy, dq_squared=dy_squared), quantities

    def rezoomed(self, activation: Activation, units: int, has_plain_blocks: bool) -> "ZoomedPair":
        """The same pair, brought back into range at a block of so many units."""
        if activation.is_scale_free and has_plain_blocks:
            step = (exponent_of(self.dx_squared) - exponent_of(self.dq_squared)) // 2
            step = jnp.where(self.dq_squared > 0, step, 0)
            return self._with_zooms(self.q_zoom + step, self.dq_zoom + step)
        q_size = _exponent_of_largest(self.q) - self.q_zoom
        dq_size = _exponent_of_largest(self.dq) - self.dq_zoom
        q_zoom = jnp.maximum(_TINY_INPUT - jnp.maximum(q_size, dq_size), 0)
        q_zoom *= has_plain_blocks and _is_straight_near_zero(activation, units)
        least = _smallest_difference(self.q) - self.q_zoom + q_zoom
        return self._with_zooms(q_zoom, jnp.maximum(least - dq_size, q_zoom))

    def _with_zooms(self, q_zoom: jax.Array, dq_zoom: jax.Array) -> "ZoomedPair":
        factor = power_of_two(dq_zoom - self.dq_zoom, self.dq.dtype)
        return self._replace(
            q=_zoomed(self.q, q_zoom - self.q_zoom),
            dq=self.dq * factor[..., None],
            q_zoom=q_zoom,
            dq_zoom=dq_zoom,
            dq_squared=self.dq_squared * factor * factor,
        )


def through_network(
    network: Network, x: jax.Array, delta: jax.Array, undefined: float
) -> tuple[ZoomedPair, Quantities[jax.Array]]:
    """The pair at the output, and the quantities as `[..., blocks]`."""
    activation, is_plain = network.activation, network.has_plain_blocks
    is_scale_free = activation.is_scale_free and is_plain
    pair = ZoomedPair.start(network.standardised(x), network.scaled(delta), is_scale_free)
    given = squared_norm(_zoomed(delta, pair.dq_zoom))  # gain is measured in the units of x
    pair, blocks = pair._replace(dq_squared=given, dx_squared=given), []
    for block in network.blocks:
        passage = block.apply_pair(pair.q, pair.dq, activation)
        pair, quantities = pair.through(passage, activation, undefined, block.pooling is not None)
        pair = pair.rezoomed(activation, block.weights.shape[0], is_plain)
        blocks.append(quantities)
    return pair, jax.tree.map(lambda *each: jnp.stack(each, -1), *blocks)


def _zoomed(x: jax.Array, exponent: jax.Array) -> jax.Array:
    return x * power_of_two(exponent, x.dtype)[..., None]


def _exponent_of_largest(x: jax.Array) -> jax.Array:
    return exponent_of(jnp.abs(x).max(-1))


def _smallest_difference(q: jax.Array) -> jax.Array:
    """The exponent up to which a difference beside `q` is zoomed."""
    return jnp.where(q.any(-1), _exponent_of_largest(q), _TINY_INPUT) + _TINY_DIFFERENCE


def _is_straight_near_zero(activation: Activation, units: int) -> jax.Array:
    """Whether halving a tiny input halves the output, as for tanh and unlike for a square."""
    z = 2.0**_TINY_INPUT * jnp.cos(jnp.arange(units, dtype=float))
    whole, half = activation.apply(z), activation.apply(z / 2)
    return jnp.abs(whole - 2 * half).max() <= 1e-3 * jnp.abs(whole).max()
