"""Projected gradient ascent on any function, in an ℓ₂ ball."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike


def unit(x: jax.Array) -> jax.Array:
    """`x` scaled to norm 1 over all its axes, at any magnitude. Zero stays zero."""
    largest = jnp.abs(x).max()
    x = x / jnp.where(largest > 0, largest, 1)
    return x * lax.rsqrt(jnp.maximum(jnp.square(x).sum(), 1))


def maximise(
    objective: Callable[[jax.Array], jax.Array],
    start: jax.Array,
    radius: ArrayLike,
    *,
    steps: int,
    project: Callable[[jax.Array], jax.Array] | None = None,
) -> jax.Array:
    """The best point that a search from `start` finds within `radius` of 0.

    Each step follows the gradient's direction, by a length that falls from 2 · radius to 0.
    `project` maps a point to an allowed set, before it is shrunk into the ball. The search finds
    a lower estimate of the maximum, never a bound on it.
    """

    def allowed(point: jax.Array) -> jax.Array:
        point = project(point) if project else point
        direction = unit(point)
        return jnp.where((point * direction).sum() > radius, radius * direction, point)

    def step(state: tuple[jax.Array, ...], share: jax.Array) -> tuple[tuple[jax.Array, ...], None]:
        point, best, record = state
        value, gradient = jax.value_and_grad(objective)(point)
        best, record = jnp.where(value > record, point, best), jnp.fmax(value, record)
        length = (radius * (1 + jnp.cos(jnp.pi * share))).astype(point.dtype)
        return (allowed(point + length * unit(gradient)), best, record.astype(point.dtype)), None

    start = allowed(start)
    state: tuple[jax.Array, ...] = (start, start, jnp.array(-jnp.inf, start.dtype))
    return lax.scan(step, state, jnp.linspace(0, 1, steps + 1))[0][1]
