"""The default RNLs hold up on data that is brighter, inverted, signed, small or noisy."""

import numpy as np
import pytest
from flax import nnx
from sklearn.datasets import load_breast_cancer, make_classification

from r3jax import InputError, attacks, datasets
from r3jax.datasets.extent import Extent
from r3jax.training import RNL, Architecture, named_recipe, train
from r3jax.training.sizing import sized_recipe

RNLS = Architecture("mnist-mlp", hidden=(64, 64))


@pytest.mark.usefixtures("full_precision")
def test_a_split_layer_is_the_formula_on_the_two_halves(rng):
    layer, x = RNL(5, 3, split=True, rngs=nnx.Rngs(0)), rng.normal(size=(2, 4, 5))
    w_plus, w_minus, m = (np.asarray(each, float) for each in layer.params)
    halves = np.concatenate([np.maximum(x, 0), np.maximum(-x, 0)], -1)
    np.testing.assert_allclose(layer(x), halves @ w_plus.T / (halves @ w_minus.T + m), rtol=1e-5)
    with pytest.raises(InputError, match="5"):
        layer(halves)


@pytest.mark.parametrize("inverted", [False, True])
def test_images_may_be_brighter_or_noisy(digits, key, inverted):
    train_set, (x, y) = (
        (abs(inverted - part.x / 16), part.y) for part in (digits.train, digits.test)
    )
    run = train(RNLS, (train_set, (x, y)), progress=False)
    assert run.test_accuracy > 0.96
    assert min(run.score(x + shift, y) for shift in (-8 / 255, 8 / 255)) > run.test_accuracy - 0.015
    assert attacks.accuracy_under_noise(key, run.model, x, y, 0.05, box=(0, 1)) > 0.95


def test_a_small_table_in_raw_units_is_learned():
    x, y = load_breast_cancer(return_X_y=True)
    run = train(RNLS, (x - np.median(x, 0), y), progress=False)
    assert run.test_accuracy > 0.94


def test_values_below_the_training_range_are_not_read_as_zero(rng):
    x = rng.random((400, 2))
    data = datasets.from_arrays((x, x[:, 0] > x[:, 1]), rescale=True)
    run = train(RNLS, data, progress=False)
    assert run.predict([[-0.1, -0.6], [-0.6, -0.1]]).tolist() == [1, 0]


def test_epochs_follow_the_size_and_the_noise_of_a_table():
    def steps(count, flipped, **changes):
        options = {"n_informative": 4, "n_redundant": 0, "class_sep": 2, "random_state": 0}
        data = datasets.from_arrays(make_classification(count, 4, flip_y=flipped, **options))
        recipe = sized_recipe(named_recipe("tuned", **changes), data, is_own_model=False)
        return recipe.epochs * -(-len(data.train.y) // recipe.batch_size)

    assert 1500 <= steps(500, 0) < 1520
    assert steps(500, 0.4) < 200
    assert steps(500, 0, epochs=2) == 2 * 13


def test_flat_pixels_share_a_scale_and_columns_do_not(digits, rng):
    rows = digits.train.x.reshape(-1, 64)
    images, flat = (Extent.of(x, digits.scaling) for x in (digits.train.x, rows))
    assert flat.centre == pytest.approx(images.centre) and flat.box == (0, 1)
    table = rng.normal(size=(500, 64)) * np.geomspace(1, 1000, 64)
    np.testing.assert_allclose(Extent.of(table, datasets.Scaling()).spread, table.std(0), rtol=1e-5)


def test_the_design_belongs_to_the_architecture(digits):
    model = Architecture("mnist-mlp", "fcl fcl", (8,), dropout=0.5, logit_dropout=0.25)
    run = train(model, digits, "paper", epochs=1, logit_dropout=0.0, progress=False)
    assert (run.model.dropout.dropped, run.model.logit_dropout.dropped) == (128, 0)
    assert run.settings["model"]["rnl_weights"] == "projected"
