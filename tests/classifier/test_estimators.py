import json

import numpy as np
import pandas as pd
import pytest
import scipy.signal
from sklearn.linear_model import RidgeClassifier
from sklearn.utils.estimator_checks import check_estimator

from r3jax import InputError, r3net
from r3jax.classifier import R3NetClassifier, R3NetFeatures

KINDS = {
    "dense": {"widths": (100,), "window": None},
    "narrow": {"widths": (30,), "window": None},
    "windows": {"widths": (96,)},
    "deep and fast": {"widths": (64, 256), "weights": "signed_hadamard", "window": None},
    "windows, then dense": {"widths": (32, 80)},
}


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [R3NetClassifier((32,)), R3NetFeatures((32,))], ids=repr)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_ridge_on_the_features_and_survives_saving(kind, digits, tmp_path):
    (x, y), x_test = digits.train, digits.test.x
    features = R3NetFeatures(**KINDS[kind]).fit(x)
    model = R3NetClassifier(**KINDS[kind]).fit(x, y)
    reference = RidgeClassifier(model.alpha_).fit(features.transform(x), y)
    scores = model.decision_function(x_test)
    expected = reference.decision_function(features.transform(x_test))
    np.testing.assert_allclose(scores, expected, atol=0.01)
    model.save(tmp_path / "model.npz")
    loaded = R3NetClassifier.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.decision_function(x_test), scores)
    assert loaded.get_params() == model.get_params()


def test_the_features_are_an_r3net(rng):
    x = rng.normal(size=(5, 6))
    features = R3NetFeatures((8, 20), bias=0).fit(x)
    expected = r3net.apply(features.features_.blocks, x)
    np.testing.assert_allclose(features.transform(x), expected, atol=1e-5)


def test_windows_are_a_pooled_convolution(rng):
    x = rng.normal(size=(1, 6, 8, 2))
    features = R3NetFeatures((12,), window=3, grid=2, bias=0).fit(x)
    filters = np.moveaxis(features.features_.blocks[0].filters, -1, 0)
    z = np.concatenate([scipy.signal.correlate(x[0], each, "valid") for each in filters], -1)
    halves = [np.maximum(s * z, 0).reshape(2, 2, 2, 3, 3).sum((1, 3)).ravel() for s in (1, -1)]
    np.testing.assert_allclose(features.transform(x)[0], np.ravel(halves) / 6**0.5, atol=1e-6)


def test_partial_fit_gives_the_same_bits_in_bounded_memory(rng):
    x = rng.normal(size=(20_000, 5))
    labels = np.array(["a", "b", "c"])[np.digitize(np.abs(x[:, 0]), [0.4, 1])]
    x, labels = x[np.argsort(labels)], np.sort(labels)
    whole, parts = R3NetClassifier((40,)).fit(x, labels), R3NetClassifier((40,))
    for rows in np.split(np.arange(len(x)), [1, 8, 9000, 9001]):
        parts.partial_fit(x[rows], labels[rows], classes=["c", "a", "b"])
    np.testing.assert_array_equal(parts.decision_function(x), whole.decision_function(x))
    assert whole.score(x, labels) > 0.7
    assert sum(len(stream.x) for stream in parts._fitted.streams) < 2 * parts._fitted.batch_size
    with pytest.raises(InputError, match="d is not among"):
        parts.partial_fit(x[:1], ["d"])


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


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-9), (0, 1e30)])
def test_features_that_float32_would_lose_are_refused(rng, offset, scale):
    with pytest.raises(InputError, match="centre and scale"):
        R3NetClassifier().fit(offset + scale * rng.normal(size=(20, 2)), np.arange(20) % 2)
