import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from r3jax import InputError
from r3jax.training import RNL, Architecture, named_recipe
from r3jax.training.images import augment
from r3jax.training.layers import Dropout


def shapes_only(model, layers, shape, classes=10):
    return nnx.eval_shape(
        lambda: Architecture(model, layers).build(shape, classes, named_recipe("paper", model))
    )


@pytest.mark.parametrize(
    ("model", "depth", "shape", "count"),
    [
        ("mnist-mlp", 3, (28, 28), 669_706),
        ("mnist-cnn", 2, (28, 28), 1_199_882),
        ("cifar10-cnn", 2, (32, 32, 3), 1_250_858),
    ],
)
def test_parameter_counts_are_those_of_the_keras_examples(model, depth, shape, count):
    weights = nnx.state(shapes_only(model, ["fcl"] * depth, shape), nnx.Param)
    assert sum(leaf.size for leaf in jax.tree.leaves(weights)) == count


@pytest.mark.parametrize("shape", [(8, 8), (784,), (3, 20, 9), (1, 5, 2)])
@pytest.mark.parametrize("model", ["mnist-mlp", "mnist-cnn", "cifar10-cnn"])
def test_models_adapt_to_shapes_classes_and_batch_axes(model, shape):
    classifier = shapes_only(model, None, shape, classes=7)
    for batch in ((), (0,), (2, 3)):
        logits = nnx.eval_shape(lambda module, x: module(x), classifier, jnp.zeros(batch + shape))
        assert logits.shape == (*batch, 7)


@pytest.mark.parametrize("parametrisation", ["log", "projected"])
@pytest.mark.parametrize("optimiser", [optax.sgd(10.0), optax.adam(10.0)])
def test_no_optimiser_makes_a_weight_negative(parametrisation, optimiser):
    layer = RNL(3, 2, parametrisation=parametrisation, rngs=nnx.Rngs(0))
    trainer, x = nnx.Optimizer(layer, optimiser, wrt=nnx.Param), jnp.array([[1.0, 0, 2], [0, 0, 0]])
    before = layer(x).sum()
    for _ in range(3):
        trainer.update(layer, nnx.grad(lambda layer: layer(x).sum())(layer))
    assert min(layer.params.w_plus.min(), layer.params.w_minus.min()) >= 0
    assert 0 <= layer(x).sum() < before


def test_dropout_keeps_the_mean_and_turns_off():
    layer, x = Dropout(0.25, rngs=nnx.Rngs(0)), jnp.ones((500, 201))
    first = layer(x)
    assert abs((first == 0).mean() - 0.25) < 0.006 and abs(first.mean() - 1) < 0.008
    assert (layer(x) != first).any()
    layer.eval()
    np.testing.assert_array_equal(layer(x), x)


def test_augmentation_gives_every_flip_and_shift_with_the_edge_repeated(key, rng):
    image = rng.integers(0, 256, (6, 7, 3), np.uint8)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], mode="edge")
    expected = {
        padded[i : i + 6, j : j + 7][:, ::way].tobytes()
        for i in range(3)
        for j in range(3)
        for way in (1, -1)
    }
    found = augment(key, jnp.stack([image] * 400), flip=True, shift=1)
    assert {each.tobytes() for each in np.asarray(found)} == expected


def test_the_paper_optimisers_take_the_steps_of_keras_2():
    gradient = np.array([1e-6, 0.5], "f4")
    expected = {
        "mnist-mlp": -1e-3 * gradient / (np.sqrt(0.1 * gradient**2) + 1e-8),
        "mnist-cnn": -gradient * np.sqrt(1e-8) / np.sqrt(0.05 * gradient**2 + 1e-8),
    }
    for model, step in expected.items():
        optimiser, weights = named_recipe("paper", model).make_optimiser(10), {"w": jnp.ones(2)}
        found = optimiser.update({"w": gradient}, optimiser.init(weights), weights)[0]
        np.testing.assert_allclose(found["w"], step, rtol=1e-4)


def test_bad_architectures_and_recipes_are_named():
    with pytest.raises(InputError, match="has 3 layers, not 2"):
        Architecture("mnist-mlp", ["rnl", "fcl"])
    with pytest.raises(InputError, match="dropout must be"):
        named_recipe("paper", dropout=1)
