import tracemalloc

import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

from r3jax import InputError, r3net
from r3jax.classifier import Model, R3NetClassifier, put_on_trial
from r3jax.classifier.fitted import Fitted
from r3jax.training import R3NetBlock, load, train

QUIET = {"progress": False}


def fitted(blocks, readouts, intercept, activation="split"):
    network = r3net.Network(tuple(blocks), r3net.ACTIVATIONS[activation], np.zeros(1), np.ones(1))
    return Fitted(Model(network, tuple(readouts), intercept))


def random_model(rng, widths, activation="split", read=1):
    outputs = [2, *map(r3net.ACTIVATIONS[activation].outputs, widths)]
    blocks = [
        r3net.Block(r3net.Matrix(rng.normal(size=(n, m))), rng.normal(size=n))
        for n, m in zip(widths, outputs, strict=False)
    ]
    readouts = [rng.normal(size=(3, size)) for size in outputs[-read:]]
    return fitted(blocks, readouts, rng.normal(size=3), activation)


SHAPES = [((1,),), ((12,),), ((3, 9),), ((3, 9), "split", 2), ((4, 4), "scaled_relu")]


@given(st.integers(0, 10**6), st.sampled_from(SHAPES))
def test_no_point_in_a_certified_disc_changes_class(seed, shape):
    rng = np.random.default_rng(seed)
    model, x = random_model(rng, *shape), rng.normal(size=(8, 2))
    angles = np.linspace(0, 2 * np.pi, 20)
    disc = np.concatenate([s * np.c_[np.cos(angles), np.sin(angles)] for s in (0.3, 0.7, 1)])
    points = x[:, None] + model.radii(x)[:, None, None] * disc
    found = model.scores(points.reshape(-1, 2)).argmax(-1).reshape(8, -1)
    assert (found == model.scores(x).argmax(-1)[:, None]).all()


def tight_maps(rng):
    """Maps whose bounds are within 1% of the truth."""
    one_tile = r3net.Windows((24, 24, 1), 2, (1, 1), (23, 23))
    return {
        "tall matrix": r3net.Matrix(rng.normal(size=(9, 4))),
        "wide matrix": r3net.Matrix(rng.normal(size=(4, 9))),
        "transform": r3net.FastWeights(rng.normal(size=5), "dct", 8),
        "convolution": r3net.Convolution(rng.random((2, 2, 1, 2)), one_tile),
    }


@pytest.mark.parametrize("name", tight_maps(np.random.default_rng()))
def test_a_norm_bound_is_at_most_half_a_percent_above_a_dense_svd(rng, name):
    w = tight_maps(rng)[name]
    exact = np.linalg.norm(np.asarray(w.as_matrix(), float), 2)
    assert exact * (1 - 1e-6) <= w.norm_bound() <= 1.005 * exact


def test_the_bound_of_pooling_is_its_singular_value(rng):
    pooling = r3net.Pooling(rng.random((3, 5)), 4)
    exact = np.linalg.norm(np.asarray(pooling.apply(np.eye(20)[:, :, None]), float), 2)
    assert exact <= pooling.norm_bound() <= 1.0001 * exact


@pytest.mark.parametrize("activation", ["split", "abs"])
def test_a_chain_that_is_linear_nearby_gets_its_exact_distance(activation):
    # Every factor of the bound is reached, so a certificate fails if any is 1% too small.
    outputs = r3net.ACTIVATIONS[activation].outputs(1)
    first = r3net.Block(r3net.Matrix(np.array([[3.0, 4]])), np.array([100.0]))
    second = r3net.Block(r3net.Matrix(7 * np.eye(1, outputs)))
    readout = np.vstack([np.eye(1, outputs), np.zeros(outputs)])
    model = fitted([first, second], [readout], np.array([-700.0, 0]), activation)
    found = model.radii(np.array([[1.0, 0.5], [4, -3]]))
    assert 1 - 1e-8 < found[0] < 1 and found[1] == 0


@pytest.fixture(scope="module")
def trained(digits):
    return R3NetClassifier((64, 64), radius=8, **QUIET).fit(*digits.train)


def test_training_certifies_more_than_frozen_blocks(trained, digits):
    frozen = R3NetClassifier((64, 64), radius=8, train_weights=False, **QUIET)
    x, y = digits.test
    shares = [
        np.mean((each.predict(x) == y) & (each.certified_radius(x) >= 8))
        for each in (trained, frozen.fit(*digits.train))
    ]
    assert shares[0] > max(0.6, shares[1] + 0.1) and trained.score(x, y) > 0.96
    assert r3net.bounds(trained.network_)[1] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("kind", ["trained", "random filters"])
def test_the_attack_breaks_only_inflated_certificates(trained, digits, kind):
    model = trained
    if kind != "trained":
        model = R3NetClassifier((128,), filters="random").fit(*digits.train)
    x, y = digits.test.x[:128], digits.test.y[:128]
    trial = put_on_trial(model, x, y, [0, 8])
    assert trial.broken == 0
    assert all(row["certified"] <= row["attacked"] <= row["clean"] for row in trial.rows)
    assert put_on_trial(model, x, y, [], inflate=2 if kind == "trained" else 30).broken > 40


def test_the_fit_ignores_origin_and_scale(trained, digits):
    moved = R3NetClassifier((64, 64), radius=8 * 255, **QUIET)
    moved.fit(1e7 + 255.0 * digits.train.x, digits.train.y)
    found = moved.certified_radius(1e7 + 255.0 * digits.test.x) / 255
    assert np.median(np.abs(found - trained.certified_radius(digits.test.x))) < 0.2


def test_learned_filters_name_the_setting_that_certifies(digits):
    with pytest.raises(InputError, match='filters="random"'):
        R3NetClassifier((32,)).fit(*digits.train).certified_radius(digits.test.x)


def test_training_keeps_checkpoints_and_no_rows(digits, tmp_path):
    model = R3NetClassifier((8,), radius=1, epochs=2, out=tmp_path, **QUIET)
    scores = model.fit(*digits.train).decision_function(digits.test.x)
    written = (tmp_path / "metrics.csv").read_text()
    assert "test" not in written
    np.testing.assert_array_equal(model.fit(*digits.train).decision_function(digits.test.x), scores)
    assert (tmp_path / "metrics.csv").read_text() == written


def test_a_thousand_classes_need_little_memory(rng):
    centres = rng.normal(size=(1000, 24))
    x, y = np.tile(centres, (3, 1)) + 0.01 * rng.normal(size=(3000, 24)), np.arange(3000) % 1000
    tracemalloc.start()
    model = R3NetClassifier((64,), radius=0.1, **QUIET | {"epochs": 4}).fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**29 and np.mean(model.certified_radius(x[:50]) > 0.1) > 0.9
    assert model.score(x, y) > 0.9


class Chain(nnx.Module):
    def __init__(self, between=None):
        rngs = nnx.Rngs(0)
        self.z_first = R3NetBlock(64, 64, weights="signed_dct", trainable=False, rngs=rngs)
        self.a_second = R3NetBlock(128, 32, offsets=True, rngs=rngs)
        self.head, self.between = nnx.Linear(64, 10, rngs=rngs), between

    def __call__(self, x):
        y = self.z_first(x.reshape(len(x), -1))
        return self.head(self.a_second(self.between(y) if self.between else y))


@pytest.mark.usefixtures("full_precision")
def test_a_flax_model_is_certified_in_the_units_of_its_data(digits, tmp_path):
    run = train(Chain(), digits, epochs=8, learning_rate=0.02, out=tmp_path, **QUIET)
    model, (x, y) = R3NetClassifier.from_flax(load(tmp_path, Chain())), digits.test
    np.testing.assert_allclose(model.decision_function(x), run.logits(x), atol=1e-4)
    assert put_on_trial(model, x[:128], y[:128], []).broken == 0
    bare = R3NetClassifier.from_flax(run.model)
    np.testing.assert_allclose(16 * bare.certified_radius(x / 16), model.certified_radius(x), 1e-6)
    assert np.median(model.certified_radius(x)) > 2


@pytest.mark.parametrize("between", [lambda y: 1.01 * y, lambda y: jax.numpy.clip(y, max=1e6)])
def test_a_flax_model_that_does_more_is_refused(between):
    with pytest.raises(InputError, match="computes something else"):
        R3NetClassifier.from_flax(Chain(between))


def test_a_trial_takes_labels_in_any_form(digits):
    x, y = digits.test.x[:40].reshape(40, -1) / 16, digits.test.y[:40]
    model = R3NetClassifier((64,)).fit(x, y)
    for labels in (y[:, None], y.astype(str)):
        assert put_on_trial(model, x, labels, [0]).rows[0]["clean"] == model.score(x, y) > 0.9
    with pytest.raises(InputError, match="one label for each"):
        put_on_trial(model, x, np.eye(10)[y], [0])
