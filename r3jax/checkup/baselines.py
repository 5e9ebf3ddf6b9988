"""What a user would write without r3jax."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx


def gain_with_whole_matrices(
    input_dim: int, widths: tuple[int, ...], sigma: float, key: jax.Array
) -> jax.Array:
    """One sample of a study with Gaussian weights, to be vmapped over keys."""
    pair_key, *keys = jax.random.split(key, 1 + len(widths))
    x, noise = jax.random.normal(pair_key, (2, input_dim))
    pair = jnp.stack([x, x + sigma * noise])
    for n, key in zip(widths, keys, strict=True):
        z = pair @ jax.random.normal(key, (pair.shape[1], n)) / n**0.5
        pair = jax.nn.relu(jnp.hstack([z, -z]))
    return jnp.square(pair[1] - pair[0]).sum() / jnp.square(sigma * noise).sum()


def flax_step(
    model: nnx.Module, loss: Callable[..., jax.Array], rule: optax.GradientTransformation
) -> Callable[[Any, Any], jax.Array]:
    """A training step in the quickest way that Flax documents: split once, and donate the state."""
    graph, variables = nnx.split(model)
    weights, tree = jax.tree.flatten(variables)
    weights = [jnp.array(each) for each in weights]  # a copy, since the step overwrites it
    state = weights, rule.init(weights)

    def update(state: Any, x: Any, y: Any) -> Any:
        def mean_loss(weights: Any) -> jax.Array:
            return loss(nnx.merge(graph, jax.tree.unflatten(tree, weights)), x, y).mean()

        weights, moments = state
        value, gradient = jax.value_and_grad(mean_loss)(weights)
        updates, moments = rule.update(gradient, moments, weights)
        return (optax.apply_updates(weights, updates), moments), value

    compiled = jax.jit(update, donate_argnums=0)

    def step(x: Any, y: Any) -> jax.Array:
        nonlocal state
        state, value = compiled(state, x, y)
        return value

    return step
