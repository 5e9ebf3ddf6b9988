"""One sample of a study: a pair, a network, and what the network does to the pair."""

import math
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from r3jax import r3net
from r3jax.r3net import Quantities
from r3jax.r3net.network import Carried, measure_checked
from r3jax.r3net.vectors import divide, squared_norm
from r3jax.studies.perturbations import Own, WorstCase, draw_input, draw_noise

_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """A checked `Setting`. Its arrays are arguments of the compiled sampler; the rest is static."""

    network: Any  # fixed params, `Own`, or None for new weights from `family` in each sample
    inputs: Any
    noise: Any = field(metadata=_STATIC)
    shape: tuple[int, ...] = field(metadata=_STATIC)
    family: Any = field(default=None, metadata=_STATIC)
    drawn_blocks: tuple[tuple[int, int], ...] = field(default=(), metadata=_STATIC)
    activation: str = field(default="split", metadata=_STATIC)

    @property
    def is_function(self) -> bool:
        return isinstance(self.network, Own)

    @property
    def blocks(self) -> tuple[tuple[int, int], ...]:
        """The (n, m) of each block. A function has none."""
        return (
            tuple(w.shape for w in self.network)
            if isinstance(self.network, tuple)
            else self.drawn_blocks
        )

    @property
    def runs_own_code(self) -> bool:
        return any(isinstance(part, Own) for part in (self.network, self.inputs, self.noise))


def one_sample(plan: Plan, sigma: jax.Array, key: jax.Array) -> dict[str, Any]:
    """The pair (x, delta), its gain, and for an R3Net the quantities of all its blocks."""
    input_key, noise_key, weight_key = jax.random.split(key, 3)
    x = draw_input(plan.inputs, input_key, plan.shape)
    direction = draw_noise(plan.noise, noise_key, x)
    network = plan.network
    if isinstance(plan.noise, WorstCase):
        if network is None:  # the search needs the matrices themselves
            widths = [n for n, _ in plan.blocks]
            network = r3net.init(
                weight_key, x.size, widths, plan.family, activation=plan.activation
            )
        direction = plan.noise.search(
            lambda each: squared_norm(_difference(plan, network, x, sigma * each) / sigma),
            direction,
        )
    delta = sigma * direction
    if plan.is_function:
        delta = (x + delta) - x  # what the function is really given
        change = squared_norm(_difference(plan, network, x, delta) / sigma)
        return {
            "x": x,
            "delta": delta,
            "gain": divide(change, squared_norm(delta.ravel() / sigma), jnp.nan),
        }
    if network is None:
        blocks = _through_new_weights(plan, weight_key, x.ravel(), delta.ravel())
    else:
        blocks = measure_checked(network, x.ravel(), delta.ravel(), plan.activation, math.nan)
    blocks = blocks._replace(flips=jnp.where(jnp.isnan(blocks.gain), jnp.nan, blocks.flips))
    return {"x": x, "delta": delta, "gain": blocks.gain[-1], "blocks": blocks}


def statistics(plan: Plan, sigma: jax.Array, key: jax.Array) -> dict[str, Any]:
    """What a study summarises."""
    values = one_sample(plan, sigma, key)
    gain = values["gain"]
    expanded = jnp.where(jnp.isnan(gain), gain, gain > 1 + r3net.TOLERANCE)
    return {"expanded": expanded} | (
        {"gain": gain} if plan.is_function else {"blocks": values["blocks"]}
    )


def output_of(function: Own, x: jax.Array) -> jax.Array:
    """A user's function at full precision, with all its outputs in one vector."""
    with jax.default_matmul_precision("highest"):
        return ravel_pytree(function.function(x))[0]


def _difference(plan: Plan, network: Any, x: jax.Array, delta: jax.Array) -> jax.Array:
    if plan.is_function:
        return output_of(network, x + delta).astype(float) - output_of(network, x).astype(float)
    return r3net.apply_pair(network, x.ravel(), delta.ravel(), activation=plan.activation)[1]


def _through_new_weights(
    plan: Plan, key: jax.Array, x: jax.Array, delta: jax.Array
) -> Quantities[jax.Array]:
    def block(n: int, pair: Carried, key: jax.Array) -> tuple[Carried, Quantities[jax.Array]]:
        return pair.through(partial(plan.family.multiply_pair, key, n), plan.activation, math.nan)

    keys = jax.random.split(key, len(plan.blocks)) if len(plan.blocks) > 1 else key[None]
    pair, parts, done = Carried.start(x, delta), [], 0
    for (n, _), equal in groupby(plan.blocks):
        count = len(list(equal))
        if count > 1:  # a run of equal blocks is compiled once
            pair, part = jax.lax.scan(partial(block, n), pair, keys[done : done + count])
        else:
            pair, part = block(n, pair, keys[done])
        parts.append(part)
        done += count
    return jax.tree.map(lambda *each: jnp.hstack(each), *parts)
