import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from r3jax import InputError, devices
from r3jax.classifier import Model, R3NetClassifier, certificates, logits, put_on_trial
from r3jax.classifier.features import Features


def radii(model, x):
    with devices.float64():
        return np.asarray(
            certificates.certified_radius(model, certificates.geometry(model.features), x)
        )


def random_model(rng, widths):
    inputs = [2, *(2 * n for n in widths)]
    blocks = tuple(rng.normal(size=shape) for shape in zip(widths, inputs, strict=False))
    readout = rng.normal(size=(2, 3, widths[-1]))
    return Model(Features(blocks, rng.normal(size=widths[0])), *readout, rng.normal(size=3))


@given(st.integers(0, 10**6), st.sampled_from([(1,), (2,), (12,), (3, 9)]))
def test_no_point_in_a_certified_disc_changes_class(seed, widths):
    rng = np.random.default_rng(seed)
    model, x = random_model(rng, widths), rng.normal(size=(8, 2))
    angles = np.linspace(0, 2 * np.pi, 200)
    disc = np.concatenate([s * np.c_[np.cos(angles), np.sin(angles)] for s in (0.3, 0.7, 1)])
    points = x[:, None] + radii(model, x)[:, None, None] * disc
    with devices.float64():
        found = np.asarray(logits(model, points.reshape(-1, 2))).argmax(-1).reshape(8, -1)
        assert (found == np.asarray(logits(model, x)).argmax(-1)[:, None]).all()


def test_a_linear_readout_gets_its_exact_distance():
    features = Features((np.eye(2),), np.zeros(2))
    model = Model(features, np.array([[3.0, 4], [0, 0]]), np.zeros((2, 2)), np.zeros(2))
    found = radii(model, np.array([[1.0, 0.5], [4, -3]]))
    assert 1 - 1e-9 < found[0] < 1 and found[1] == 0


def test_scaling_the_weights_keeps_the_radii(rng):
    model, x = random_model(rng, (12,)), rng.normal(size=(8, 2))
    model = model._replace(intercept=np.zeros(3))
    blocks, offsets = jax.tree.map(lambda a: 10 * a, model.features[:2])
    scaled = model._replace(features=model.features._replace(blocks=blocks, offsets=offsets))
    np.testing.assert_allclose(radii(scaled, x), radii(model, x), rtol=1e-9)


@pytest.mark.parametrize("options", [{"radius": 6}, {}], ids=["trained", "ridge on windows"])
def test_the_attack_breaks_only_inflated_certificates(digits, options):
    model = R3NetClassifier((128,), **options).fit(*digits.train)
    trial = put_on_trial(model, *digits.test, [0, 6])
    assert trial.broken == 0
    assert all(row["certified"] <= row["attacked"] <= row["clean"] for row in trial.rows)
    assert trial.rows[1]["certified"] > 0.6 if options else trial.rows[0]["clean"] > 0.95
    assert put_on_trial(model, *digits.test, [], inflate=2 if options else 20).broken > 100


def test_a_trial_takes_labels_in_any_form(digits):
    x, y = digits.test.x[:40].reshape(40, -1) / 16, digits.test.y[:40]
    model = R3NetClassifier((64,)).fit(x, y)
    for labels in (y[:, None], y.astype(str)):
        assert put_on_trial(model, x, labels, [0]).rows[0]["clean"] == model.score(x, y) > 0.9
    with pytest.raises(InputError, match="one label for each"):
        put_on_trial(model, x, np.eye(10)[y], [0])
