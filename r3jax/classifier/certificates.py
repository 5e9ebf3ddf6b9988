"""Radii inside which a prediction cannot change. docs/certificates.md derives both bounds.

All of this runs in float64, for which the allowance for rounding is made.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from r3jax import r3net
from r3jax.classifier.drawing import on_standardised_rows
from r3jax.classifier.model import Model, read_out
from r3jax.r3net.vectors import norm

_SEARCH_STEPS = 8


class Geometry(NamedTuple):
    """What the certificates of all inputs share."""

    stretches: jax.Array  # of each block that is read: its ‖Δz‖ is at most this times ‖Δq‖
    offset_size: jax.Array  # the length of an input that could do as much as all offsets
    least_scale: jax.Array  # ‖Δx‖ is at least this times ‖Δq‖, for the standardised q
    span: Any  # orthonormal columns among which the last Δz lies, or None if that is not known


@jax.jit
def geometry(model: Model) -> Geometry:
    network = model.network
    stretches = on_standardised_rows(network).stretches()
    offset_size = jnp.zeros(())
    for block, stretch in zip(network.blocks, stretches, strict=True):
        if block.offsets is not None:
            places = block.pooling.places if block.pooling else 1
            offset_size += places * norm(block.offsets) / stretch
    last = network.blocks[-1].weights
    has_span = _has_local_bound(model) and last.shape[0] > last.shape[1]
    span = jnp.linalg.qr(last.as_matrix())[0] if has_span else None
    least_scale = jnp.abs(network.scale).min()
    return Geometry(stretches[-len(model.readouts) :], offset_size, least_scale, span)


@jax.jit
def certified_radius(
    model: Model, shared: Geometry, q: Float[Array, "rows m"]
) -> Float[Array, " rows"]:
    """An ℓ₂ radius in the data's own units, for each standardised row."""
    network = on_standardised_rows(model.network)
    outputs = network.all_outputs(q)
    scores = read_out(model, outputs)
    winner = scores.argmax(-1)

    def slope(of_readout: Any) -> jax.Array:
        read = zip(shared.stretches, model.readouts, strict=True)
        steepest = network.activation.steepest_slope
        return jnp.stack([stretch * steepest(of_readout(w)) for stretch, w in read]).sum(0)

    # A sum of k terms errs by at most k ε of their sizes. This bounds all such errors at once.
    terms = sum((sum(block.weights.shape) + 8) ** 2 for block in network.blocks)
    rounding = 4 * jnp.finfo(q.dtype).eps * terms
    steepest_lead = 2 * slope(lambda w: w).max()
    sizes = steepest_lead * (norm(q) + shared.offset_size) + 2 * jnp.abs(model.intercept).max()
    lead = jnp.maximum(scores.max(-1, keepdims=True) - scores - rounding * sizes[:, None], 0)

    reach = lead / slope(lambda w: w[winner][:, None] - w[None])
    if _has_local_bound(model):
        z = r3net.sign_merge(outputs[-1])
        local = _local_reach(model.readouts[0], shared.span, z, winner, lead)
        reach = jnp.fmax(reach, local / shared.stretches[0])
    # The errors at the moved point grow with the move.
    reach = 1 / (1 / reach + rounding * steepest_lead / lead)
    is_winner = jnp.arange(scores.shape[-1])[None] == winner[:, None]
    reach = jnp.where(is_winner, jnp.inf, jnp.where(lead > 0, reach, 0))
    return jnp.maximum(1 - rounding, 0) * reach.min(-1) * shared.least_scale


def _has_local_bound(model: Model) -> bool:
    is_split = model.network.activation == r3net.SignSplit()
    return is_split and len(model.readouts) == 1 and model.network.blocks[-1].pooling is None


def _local_reach(
    readout: jax.Array, span: Any, z: jax.Array, winner: jax.Array, lead: jax.Array
) -> Float[Array, "rows classes"]:
    """How far z may move, from the slope at z. A unit must travel its |z| before it flips."""
    of_positive, of_negative = jnp.split(readout, 2, axis=-1)
    signs = jnp.where(z < 0, -1, 1)[:, None]
    slopes = jnp.where(signs < 0, -of_negative[None], of_positive[None])
    if span is not None:
        slopes = slopes @ span @ span.T
    slope = jnp.take_along_axis(slopes, winner[:, None, None], 1) - slopes
    kinks = of_positive + of_negative
    harmful_kink = jnp.maximum(kinks[None] - kinks[winner][:, None], 0)
    before, after = slope**2, (slope + signs * harmful_kink) ** 2
    price_of_flip = harmful_kink * jnp.abs(z)[:, None]

    # Every μ > 0 gives a valid radius, so the bisection only has to come near the best.
    def bisect(_: Any, state: Any) -> Any:
        low, high, best = state
        mu = jnp.sqrt(low) * jnp.sqrt(high)
        flips = mu[..., None] * (after - before) > price_of_flip
        rate = jnp.where(flips, after, before).sum(-1)
        left = lead - mu * rate + jnp.where(flips, price_of_flip, 0).sum(-1)
        rising = left > mu * rate
        best = jnp.fmax(best, 4 * mu * left)
        return jnp.where(rising, mu, low), jnp.where(rising, high, mu), best

    low = lead / (2 * jnp.maximum(before, after).sum(-1))
    high = jnp.minimum(lead / (2 * before.sum(-1)), 1e3 * low)
    return jnp.sqrt(lax.fori_loop(0, _SEARCH_STEPS, bisect, (low, high, 0 * lead))[2])
