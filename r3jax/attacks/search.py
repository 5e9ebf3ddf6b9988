"""One gradient search for adversarial examples, over a whole batch."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from r3jax import draws
from r3jax.attacks.ascent import unit

Logits = Callable[[jax.Array], jax.Array]
Box = tuple[ArrayLike, ArrayLike] | None
Rows = Float[Array, "examples features"]
Column = Float[Array, "examples 1"]

_NO_BOX = (-jnp.inf, jnp.inf)
_MOMENTUM = 0.6
_SMOOTHED_SHARE = 0.75  # of the steps, over which the smoothing falls to 0
_WIDEST_SMOOTHING = 0.5  # of the box


class Ball(Protocol):
    def steepest(self, gradient: Rows) -> Rows:
        """The move of norm 1 that gains the most along `gradient`."""

    def project(self, move: Rows, radius: Column) -> Rows:
        """The nearest move within `radius`."""


class L2:
    def steepest(self, gradient: Rows) -> Rows:
        return jax.vmap(unit)(gradient)

    def project(self, move: Rows, radius: Column) -> Rows:
        direction = jax.vmap(unit)(move)
        is_outside = (move * direction).sum(1, keepdims=True) > radius
        return jnp.where(is_outside, radius * direction, move)


class LInfinity:
    def steepest(self, gradient: Rows) -> Rows:
        return jnp.sign(gradient)

    def project(self, move: Rows, radius: Column) -> Rows:
        return jnp.clip(move, -radius, radius)


BALLS: dict[str, Ball] = {"l2": L2(), "linf": LInfinity()}


class Tactic(NamedTuple):
    """How one search differs from the others."""

    rival: Any  # the rank of the target among the other classes; −1 follows whichever leads
    smoothing: Any  # the first σ of the noise at which gradients are taken, in radii
    start: Any  # how far from the example it starts, at random, in radii


def rival_lead(logits: jax.Array, labels: Int[Array, " examples"]) -> Float[Array, " examples"]:
    """How far the strongest other class is ahead of each label."""
    return _of_rivals(logits, labels).max(1) - _pick(logits, labels)


def search(
    model: Logits,
    x: Float[Array, "examples ..."],
    labels: Int[Array, " examples"],
    radius: Float[Array, " examples"],
    key: jax.Array,
    tactic: Tactic,
    box: Box,
    *,
    steps: int,
    norm: str,
) -> tuple[Float[Array, "examples ..."], Float[Array, " examples"]]:
    """Each example's worst point found, and the rival's lead there.

    A gradient sees nothing behind a kink or across a flat stretch. So early gradients are taken at
    noisy copies of the point, and momentum averages them.
    """
    ball, radius, rows = BALLS[norm], radius[:, None], lax.collapse(x, 1)
    low, high = (jnp.broadcast_to(end, x.shape).reshape(rows.shape) for end in box or _NO_BOX)
    # A feature that starts outside the box is not pulled into it.
    least, most = jnp.minimum(low - rows, 0), jnp.maximum(high - rows, 0)
    first_sigma = jnp.minimum(tactic.smoothing * radius, _WIDEST_SMOOTHING * (high - low))

    def logits_at(move: Rows) -> jax.Array:
        return model((rows + move).reshape(x.shape))

    def allowed(move: Rows) -> Rows:
        return ball.project(jnp.clip(move, least, most), radius).astype(x.dtype)

    ranking = jnp.argsort(-_of_rivals(model(x), labels), axis=1)
    target = ranking[:, jnp.clip(tactic.rival, 0, max(ranking.shape[1] - 2, 0))]

    def objective(move: Rows) -> tuple[jax.Array, jax.Array]:
        logits = logits_at(move)
        lead = rival_lead(logits, labels)
        aimed = jnp.where(tactic.rival < 0, lead, _pick(logits, target) - _pick(logits, labels))
        return aimed.sum(), lead.astype(x.dtype)

    def take_steps(state: Any, numbers: jax.Array, smoothed: bool) -> Any:
        def step(state: Any, number: jax.Array) -> tuple[Any, None]:
            move, momentum, best, record = state
            probe = move
            if smoothed:
                sigma = first_sigma * (1 - number / len(numbers))
                noise = sigma * draws.normal(jax.random.fold_in(key, number), rows.shape)
                probe = jnp.clip(move + noise, least, most).astype(x.dtype)
            gradient, lead = jax.grad(objective, has_aux=True)(probe)
            if not smoothed:
                best = jnp.where((lead > record)[:, None], move, best)
                record = jnp.fmax(lead, record)
            momentum = _MOMENTUM * momentum + jax.vmap(unit)(jnp.nan_to_num(gradient))
            is_blocked = jnp.where(momentum > 0, move >= most, move <= least)
            direction = ball.steepest(jnp.where(is_blocked, 0, momentum))
            length = radius * (1 + jnp.cos(jnp.pi * number / steps)) / 2
            return (allowed(move + length * direction), momentum, best, record), None

        return lax.scan(step, state, numbers)[0]

    start_key, key = jax.random.split(key)
    start = allowed(tactic.start * radius * ball.steepest(draws.normal(start_key, rows.shape)))
    state = (start, jnp.zeros_like(rows), start, jnp.full(len(x), -jnp.inf, x.dtype))
    early, late = jnp.split(jnp.arange(steps + 1), [int(_SMOOTHED_SHARE * steps)])
    _, _, best, record = take_steps(take_steps(state, early, True), late, False)
    return (rows + best).reshape(x.shape), record


def _of_rivals(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return jnp.where(jnp.arange(logits.shape[1])[None] == labels[:, None], -jnp.inf, logits)


def _pick(logits: jax.Array, positions: jax.Array) -> jax.Array:
    return jnp.take_along_axis(logits, positions[:, None], 1)[:, 0]
