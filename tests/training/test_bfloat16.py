from contextlib import nullcontext

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from r3jax import tuning
from r3jax.training import RNL
from r3jax.training.bfloat16 import compute_in_bfloat16


@pytest.mark.parametrize("scope", [nullcontext, tuning.plain_jax])
@pytest.mark.parametrize("kind", [RNL, nnx.Linear])
def test_outputs_and_gradients_are_those_of_float32_but_for_rounding(kind, scope, rng):
    x, direction = rng.random((2, 3, 16), np.float32), rng.normal(size=(2, 3, 5))

    @nnx.jit
    def output_and_gradients(layer):
        def loss(layer, x):
            return (layer(x).astype(jnp.float32) * direction).sum()

        return layer(x), nnx.grad(loss, argnums=(0, 1))(layer, jnp.asarray(x))

    layer = kind(16, 5, rngs=nnx.Rngs(0))
    exact = jax.tree.leaves(output_and_gradients(layer))
    with scope():
        compute_in_bfloat16(layer)
        rounded = jax.tree.leaves(output_and_gradients(layer))
    errors = [np.abs(a - b).max() / np.abs(a).max() for a, b in zip(exact, rounded, strict=True)]
    assert 1e-4 < max(errors) < 0.03
