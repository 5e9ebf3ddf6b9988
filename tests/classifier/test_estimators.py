import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.signal
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.utils.estimator_checks import check_estimator

from r3jax import InputError, r3net
from r3jax.classifier import R3NetClassifier, R3NetFeatures, R3NetRegressor, solvers

KINDS = {
    "few terms": {"widths": (100,), "window": None},
    "narrow": {"widths": (30,), "window": None},
    "more terms than rows": {"widths": (1500,), "window": None},
    "relu": {"widths": (100,), "window": None, "activation": r3net.LeakyRelu(0.1)},
    "learned filters": {"widths": (96,)},
    "random filters": {"widths": (96,), "filters": "random", "activation": "maxmin"},
    "deep and fast": {"widths": (64, 256), "weights": "signed_hadamard", "window": None},
    "filters, then dense": {"widths": (32, 80), "weights": r3net.Bernoulli(0.1)},
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [R3NetClassifier, R3NetRegressor, R3NetFeatures])
def test_scikit_learns_checks(kind):
    results = check_estimator(kind((32,)), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_ridge_on_the_features_and_survives_saving(kind, digits, tmp_path, rng):
    (x, y), x_test, options = digits.train, digits.test.x, KINDS[kind]
    model = R3NetClassifier(alpha=0.01, **options).fit(x, y)
    scores = model.decision_function(x_test)
    if len(options["widths"]) == 1:
        features = R3NetFeatures(**options).fit(x)
        reference = RidgeClassifier(model.alpha_).fit(features.transform(x).astype(float), y)
        expected = reference.decision_function(features.transform(x_test))
        np.testing.assert_allclose(scores, expected, atol=0.01)
    assert model.score(*digits.test) > 0.9
    model.save(tmp_path / "model.npz")
    loaded = R3NetClassifier.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict_proba(x_test), model.predict_proba(x_test))
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.fit(x, y).decision_function(x_test), scores)


@pytest.mark.parametrize("count", [30, 6000])
def test_weighted_regression_on_several_targets(count, rng, tmp_path):
    x, weights = rng.normal(size=(count, 3)), rng.exponential(size=count)
    y = np.c_[1e9 + np.abs(x[:, 0]), 1e-9 * x[:, 1] * x[:, 2]]
    R3NetRegressor((64,), alpha=0.1).fit(x, y, weights).save(tmp_path / "model.npz")
    model = R3NetRegressor.load(tmp_path / "model.npz")
    features = np.asarray(r3net.apply(model.network_, x), float)
    expected = Ridge(0.1).fit(features, y, weights).predict(features)
    assert np.abs((model.predict(x) - expected) / y.std(0)).max() < 0.01


def test_both_solvers_leave_rows_out_as_a_refit_does(rng):
    terms, y, weights = rng.normal(size=(9, 12)), rng.normal(size=(9, 2)), rng.exponential(size=9)
    lines = np.c_[terms, np.ones(9), y]
    expected = [
        Ridge(0.3).fit(terms[kept], y[kept], weights[kept]).predict(terms[~kept])[0]
        for kept in ~np.eye(9, dtype=bool)
    ]
    by_terms = solvers.ByTerms(np.triu(lines.T * weights @ lines), lines, weights, 12)
    for solver in (by_terms, solvers.ByRows(lines, weights, 12, 3)):
        np.testing.assert_allclose(solver.solve(0.3, 1).left_out, expected, rtol=1e-8)


def test_the_features_are_an_r3net(rng):
    x = rng.normal(size=(5, 6))
    features = R3NetFeatures((8, 20), bias=0, standardise=False).fit(x)
    matrices = [block.weights.as_matrix() for block in features.network_.blocks]
    np.testing.assert_allclose(features.transform(x), r3net.apply(matrices, x), atol=1e-5)


def test_random_filters_are_a_pooled_convolution(rng):
    x, plain = rng.normal(size=(1, 6, 8, 2)), {"bias": 0, "standardise": False}
    features = R3NetFeatures((16,), filters="random", window=3, grid=2, **plain).fit(x)
    filters = np.moveaxis(features.network_.blocks[0].weights.filters, -1, 0)
    z = np.concatenate([scipy.signal.correlate(x[0], each, "valid") for each in filters], -1)
    halves = [np.maximum(s * z, 0).reshape(2, 2, 2, 3, 4).sum((1, 3)).ravel() for s in (1, -1)]
    np.testing.assert_allclose(features.transform(x)[0], np.ravel(halves) / 6**0.5, atol=1e-6)


def test_mirrored_features_do_not_tell_left_from_right(rng):
    x = rng.random((20, 11, 14, 3))
    for mirror in (True, False):
        features = R3NetFeatures((32,), mirror=mirror).fit(x)
        assert np.allclose(features.transform(x), features.transform(x[:, :, ::-1])) == mirror


def test_no_learned_filter_is_a_training_patch(rng):
    x = rng.random((2, 9, 9))
    filters = R3NetFeatures((1024,)).fit(x).network_.blocks[0].weights.filters.reshape(25, -1)
    patches = np.lib.stride_tricks.sliding_window_view(x, (5, 5), (1, 2)).reshape(-1, 25)
    patches = patches - patches.mean(1, keepdims=True)
    covariance = np.cov((patches / patches.std(1, keepdims=True)).T)
    for candidates in (filters.T, filters.T @ covariance):  # as stored, and unwhitened
        assert np.abs(np.corrcoef(candidates, patches)[:64, 64:]).max() < 0.95


@pytest.mark.parametrize("filters", ["learned", "random"])
def test_a_fitted_network_is_measured_block_by_block(filters, digits):
    features = R3NetFeatures((32, 16), filters=filters).fit(digits.train.x)
    x, other = digits.test.x[:10].reshape(2, 5, 64).astype(float)
    gain = np.square(features.transform(other) - features.transform(x)).sum(1)
    found = r3net.measure(features.network_, x, other - x)
    np.testing.assert_allclose(found.gain[:, 1], gain / np.square(other - x).sum(1), rtol=1e-3)
    assert np.all((found.contraction >= 0.5) & (found.kappa <= found.contraction))


@pytest.mark.parametrize("origin", [0, 1e9])
def test_partial_fit_gives_the_same_bits_in_bounded_memory(rng, origin):
    x = rng.normal(size=(20_000, 5))
    x, labels = origin + x, np.array(["a", "b", "c"])[np.digitize(np.abs(x[:, 0]), [0.4, 1])]
    whole, parts = R3NetClassifier((40,)).fit(x, labels), R3NetClassifier((40,))
    for rows in np.split(np.arange(len(x)), [1, 8, 9000, 9001]):
        parts.partial_fit(x[rows], labels[rows], classes=["c", "a", "b"]).predict(x[:1])
    np.testing.assert_array_equal(parts.predict_proba(x), whole.predict_proba(x))
    assert whole.score(x, labels) > 0.7 and len(pickle.dumps(parts)) < x.nbytes + 2**18
    with pytest.raises(InputError, match="d is not among"):
        parts.partial_fit(x[:1], ["d"])


@pytest.mark.parametrize("count", [20, 5000])
def test_a_fit_keeps_no_row_and_can_take_more(rng, count):
    x = rng.normal(size=(2 * count, 4))
    model = R3NetRegressor((48,), alpha=0.1, standardise=False)
    stored = pickle.dumps(model.fit(x[:count], x[:count, 0] ** 2))
    assert not any(row.astype(kind).tobytes() in stored for row in x[:count] for kind in "fd")
    assert len(stored) < 50_000
    in_two = model.partial_fit(x[count:], x[count:, 0] ** 2).predict(x)
    np.testing.assert_allclose(in_two, model.fit(x, x[:, 0] ** 2).predict(x), atol=2e-3)


def test_raw_columns_work_as_scaled_ones_even_in_sorted_rows(rng):
    x = rng.normal(size=(9000, 3))
    x[:5000, 2] = 0
    y, units = np.abs(x[:, 0]) + np.abs(x[:, 1]) > 1.5, np.array([1e-30, 1e6, 1e30])
    scores = [
        R3NetClassifier((128,), alpha=0.1).fit(each, y).decision_function(each)
        for each in (x, units * (x + 1e3))
    ]
    np.testing.assert_allclose(*scores, atol=1e-3)
    assert np.mean((scores[0] > 0) == y) > 0.93


@pytest.mark.parametrize("count", [600, 6000])
def test_probabilities_are_calibrated(rng, count):
    x = rng.normal(size=(count + 20_000, 6))
    y = rng.random(len(x)) < 1 / (1 + np.exp(-3 * (np.abs(x[:, 0]) - 0.7)))
    model = R3NetClassifier((1024,)).fit(x[:count], y[:count])
    found, y = model.predict_proba(x[count:]), y[count:]
    assert (model.classes_[found.argmax(1)] == model.predict(x[count:])).all()
    for fifth in np.split(found[:, 1].argsort(), 5):
        assert found[fifth, 1].mean() == pytest.approx(y[fifth].mean(), abs=0.08)


@pytest.mark.parametrize("options", [{}, {"radius": 0.01, "progress": False}])
def test_balanced_classes_move_the_boundary(rng, options):
    y = np.arange(2000) % 10 == 0
    x = rng.normal(size=(2000, 1)) + y[:, None]
    plain, balanced = (
        R3NetClassifier((8,), class_weight=weights, **options).fit(x, y).predict(x)[y].mean()
        for weights in (None, "balanced")
    )
    assert plain < 0.3 and balanced > 0.55


def test_depth_does_not_hurt(digits):
    one, eight = (
        R3NetClassifier((64,) * depth, window=None).fit(*digits.train).score(*digits.test)
        for depth in (1, 8)
    )
    assert eight >= one - 0.005


@pytest.mark.parametrize(
    ("model", "y", "weights", "message"),
    [
        (R3NetClassifier((8,)), [0, 1], [1, -1], "not negative"),
        (R3NetClassifier((8,), class_weight={0: -1}), [0, 1], None, "not negative"),
        (R3NetRegressor((8,)), [0, np.nan], None, "NaN"),
        (R3NetRegressor((10**6,)), [0, 1], None, "narrow the blocks"),
        (R3NetClassifier((8,), filters="kmeans", image_shape=(1, 2)), [0, 1], None, "choose from"),
    ],
)
def test_bad_input_is_named(model, y, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(2), y, weights)


def test_the_penalty_follows_the_noise(rng):
    x = rng.normal(size=(1000, 4))
    clean, noisy = x[:, 0] > 0, rng.random(1000) > 0.5
    alphas = [R3NetClassifier((200,)).fit(x, y).alpha_ for y in (clean, noisy)]
    assert alphas[1] >= 100 * alphas[0]


@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"radius": 0.1}], ids=str)
def test_degenerate_data_gets_a_right_answer(options):
    model = R3NetClassifier((16,), **options)
    duplicates, y = np.tile([[1.0, 5], [2, 5]], (10, 1)), np.tile([3, 7], 10)
    assert model.fit(duplicates, y).score(duplicates, y) == 1
    assert np.isfinite(model.certified_radius(duplicates)).all()
    assert (
        model.fit(0 * duplicates, np.sort(y)[::-1] + (np.arange(20) == 10) * 4).predict([[0, 0]])
        == 7
    )
    model.fit(duplicates, 0 * y)
    assert model.predict([[9, 9]]) == 0 and model.certified_radius([[9, 9]]) == np.inf
    for bad, message in (([[np.nan, 0]], "NaN"), ([[1, 2, 3]], "3 features")):
        with pytest.raises(ValueError, match=message):
            model.predict(bad)


def test_a_file_keeps_names_and_refuses_what_it_cannot_do(rng, tmp_path):
    frame = pd.DataFrame(rng.random((30, 2)), columns=["a", "b"])
    labels = pd.Series(["no", "yes"] * 15, dtype=object)
    R3NetClassifier((8,)).fit(frame, labels).save(path := tmp_path / "model.npz")
    loaded = R3NetClassifier.load(path)
    assert set(loaded.predict(frame)) <= {"no", "yes"} and list(loaded.feature_names_in_) == [
        "a",
        "b",
    ]
    with pytest.raises(InputError, match="call fit"):
        loaded.partial_fit(frame, labels)
    newer = json.dumps({"format": "r3jax-classifier", "format_version": 99}).encode()
    for record, message in ((np.frombuffer(newer, "u1"), "upgrade"), ([{}], "damaged")):
        np.savez(path, record=record)
        with pytest.raises(InputError, match=message):
            R3NetClassifier.load(path)
