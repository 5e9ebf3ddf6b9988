import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from r3jax import InputError, r3net
from r3jax.training import R3NetBlock, train
from r3jax.training.orthonormal import OrthonormalParam, along_the_constraint


def singular_values(layer):
    w = r3net.sign_merge(layer(jnp.eye(layer.in_features)))
    return np.linalg.svd(np.asarray(w, float), compute_uv=False)


@pytest.mark.parametrize("trainable", [True, False])
@pytest.mark.parametrize("weights", ["gaussian", "orthonormal", "signed_hadamard"])
def test_a_block_is_the_r3net_of_its_weights(weights, trainable, rng):
    layer = R3NetBlock(5, 8, weights=weights, trainable=trainable, rngs=nnx.Rngs(0))
    x = rng.normal(size=(2, 3, 5))
    z = x @ np.asarray(layer.block.weights.as_matrix(), float).T
    expected = np.maximum(np.concatenate([z, -z], -1), 0)
    np.testing.assert_allclose(nnx.jit(lambda layer: layer(x))(layer), expected, atol=1e-5)
    assert len(jax.tree.leaves(nnx.state(layer, nnx.Param))) == trainable


@pytest.mark.parametrize("units", [3, 6, 11])
@pytest.mark.parametrize("optimiser", [optax.sgd(30.0), optax.adamw(0.5, weight_decay=1.9)])
def test_weights_stay_orthonormal_in_a_plain_flax_loop(units, optimiser, rng):
    layer, x = R3NetBlock(6, units, rngs=nnx.Rngs(0)), rng.normal(size=(9, 6))
    before, state = layer(x), nnx.Optimizer(layer, optimiser, wrt=nnx.Param)
    step = nnx.jit(lambda m, s: s.update(m, nnx.grad(lambda m: m(x)[:, 0].sum())(m)))
    for _ in range(20):
        step(layer, state)
    np.testing.assert_allclose(singular_values(layer), 1, atol=1e-5)
    assert not np.allclose(layer(x), before, atol=0.1)


@pytest.mark.parametrize("rate", [0.02, 5.0])
def test_train_keeps_them_orthonormal_and_learns(rate, rng):
    rngs, x = nnx.Rngs(0), rng.normal(size=(1000, 12))
    model = nnx.Sequential(R3NetBlock(12, 2, rngs=rngs), nnx.Linear(4, 2, rngs=rngs))
    data = x, np.abs(x[:, 3]) > 0.7
    run = train(model, data, optimiser=optax.adam(rate), epochs=30, progress=False)
    np.testing.assert_allclose(singular_values(model.layers[0]), 1, atol=1e-5)
    assert rate > 1 or run.test_accuracy > 0.9


@pytest.mark.parametrize("shape", [(3, 7), (7, 3)])
def test_the_cheap_gradient_is_that_of_the_nearest_orthonormal_matrix(shape, rng):
    def nearest(w):
        u, _, v = np.linalg.svd(w, full_matrices=False)
        return u @ v

    w, step = nearest(rng.normal(size=shape)), rng.normal(size=shape)
    expected = (nearest(w + 1e-6 * step) - w) / 1e-6
    np.testing.assert_allclose(jax.jvp(along_the_constraint, (w,), (step,))[1], expected, atol=1e-4)
    moved = jnp.asarray(w + 0.005 * step)
    np.testing.assert_allclose(OrthonormalParam.constrain(moved), nearest(moved), atol=1e-3)


def test_a_transform_needs_enough_units():
    with pytest.raises(InputError, match="n ≥ m"):
        R3NetBlock(8, 4, weights="dct", rngs=nnx.Rngs(0))
