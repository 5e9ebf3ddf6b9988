"""Radii inside which a prediction cannot change. docs/classifier.md derives both bounds."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from r3jax import r3net
from r3jax.classifier.features import Features, last_block, scaled
from r3jax.classifier.model import Model, read_out
from r3jax.classifier.windows import Windows, norm_bound
from r3jax.r3net.weights import singular_values

_SEARCH_STEPS = 8


class Geometry(NamedTuple):
    """What the certificates of all inputs share."""

    stretch: jax.Array  # ‖Δz‖ ≤ stretch · ‖Δx‖ at the last block
    span: Any  # orthonormal columns among which Δz lies, or None if that is not known
    offset_size: jax.Array  # the length of an input that the first block could map to its offsets


@jax.jit
def geometry(features: Features) -> Geometry:
    w = features.blocks[-1]
    has_span = not isinstance(w, Windows) and w.shape[0] > w.shape[1]
    span = jnp.linalg.qr(r3net.as_matrix(w))[0] if has_span else None
    return Geometry(stretch(features), span, _offset_size(features))


def stretch(features: Features) -> jax.Array:
    """The product of the blocks' largest singular values. Splitters and pooling never stretch."""
    norms = [
        norm_bound(w) if isinstance(w, Windows) else singular_values(w).max()
        for w in features.blocks
    ]
    return jnp.prod(jnp.stack(norms))


def steepest_slope(linear: jax.Array, absolute: jax.Array) -> jax.Array:
    """The Lipschitz constant in z of `linear · z + absolute · |z|`, along the last axis."""
    squared = jnp.square(jnp.abs(linear) + jnp.abs(absolute)).sum(-1)
    return jnp.where(squared > 0, jnp.sqrt(jnp.where(squared > 0, squared, 1)), 0)


@jax.jit
def certified_radius(model: Model, shared: Geometry, x: jax.Array) -> jax.Array:
    """An ℓ₂ radius around each row of `x`. Its allowance for rounding needs float64."""
    _, z, magnitude = last_block(model.features, x)
    scores = read_out(model, z, magnitude)
    winner = scores.argmax(-1)
    linear, absolute = (each[winner][:, None] - each[None] for each in model[1:3])
    # A sum of k terms errs by at most k ε of their sizes. This bounds all such errors at once.
    rounding = 4 * jnp.finfo(x.dtype).eps * sum(_terms(w) ** 2 for w in model.features.blocks)
    steepest = 2 * steepest_slope(model.linear, model.absolute).max()
    size = shared.stretch * (
        jnp.linalg.norm(scaled(model.features, x), axis=-1) + shared.offset_size
    )
    doubt = rounding * (steepest * size + 2 * jnp.abs(model.intercept).max())
    margin = jnp.maximum(scores.max(-1, keepdims=True) - scores - doubt[:, None], 0)

    reach = margin / steepest_slope(linear, absolute)
    if not isinstance(model.features.blocks[-1], Windows):
        reach = jnp.fmax(reach, _local_reach(model, shared.span, z, winner, margin))
    # The errors at the moved point grow with the move.
    reach = 1 / (1 / reach + rounding * steepest / margin)
    own = jnp.arange(scores.shape[-1])[None] == winner[:, None]
    reach = jnp.where(own, jnp.inf, jnp.where(margin > 0, reach, 0))
    return (
        jnp.maximum(1 - rounding, 0)
        * reach.min(-1)
        / shared.stretch
        * jnp.min(model.features.scale)
    )


def _local_reach(
    model: Model, span: Any, z: jax.Array, winner: jax.Array, margin: jax.Array
) -> jax.Array:
    """[rows, classes]: the same from the slope at z, with a unit's flip paid for by its |z|."""
    signs = jnp.where(z < 0, -1, 1)[:, None]
    slopes = model.linear[None] + signs * model.absolute[None]
    if span is not None:
        slopes = slopes @ span @ span.T
    slope = jnp.take_along_axis(slopes, winner[:, None, None], 1) - slopes
    bend = 2 * jnp.maximum(model.absolute[None] - model.absolute[winner][:, None], 0)
    before, after, toll = slope**2, (slope + signs * bend) ** 2, bend * jnp.abs(z)[:, None]

    # Every μ > 0 gives a valid radius, so the bisection only has to come near the best.
    def bisect(_: Any, state: Any) -> Any:
        low, high, best = state
        mu = jnp.sqrt(low) * jnp.sqrt(high)
        flips = mu[..., None] * (after - before) > toll
        rate = jnp.where(flips, after, before).sum(-1)
        left = margin - mu * rate + jnp.where(flips, toll, 0).sum(-1)
        rising = left > mu * rate
        best = jnp.fmax(best, 4 * mu * left)
        return jnp.where(rising, mu, low), jnp.where(rising, high, mu), best

    low = margin / (2 * jnp.maximum(before, after).sum(-1))
    high = jnp.minimum(margin / (2 * before.sum(-1)), 1e3 * low)
    return jnp.sqrt(lax.fori_loop(0, _SEARCH_STEPS, bisect, (low, high, 0 * margin))[2])


def _terms(w: Any) -> int:
    return sum(w.shape) + 8


def _offset_size(features: Features) -> jax.Array:
    first = features.blocks[0]
    places = first.shape[1] if isinstance(first, Windows) else 1
    gain = stretch(features._replace(blocks=(first,)))
    return jnp.linalg.norm(features.offsets) * places / gain
