import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from r3jax import InputError, attacks, devices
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
    scaled = model._replace(features=jax.tree.map(lambda a: 10 * a, model.features))
    np.testing.assert_allclose(radii(scaled, x), radii(model, x), rtol=1e-9)


@pytest.mark.parametrize("options", [{"radius": 6}, {}], ids=["trained", "ridge on windows"])
def test_the_attack_breaks_only_inflated_certificates(digits, options):
    model = R3NetClassifier((128,), **options).fit(*digits.train)
    trial = put_on_trial(model, *digits.test, [0, 6])
    assert trial.broken == 0
    assert all(row["certified"] <= row["attacked"] <= row["clean"] for row in trial.rows)
    assert trial.rows[1]["certified"] > 0.6 if options else trial.rows[0]["clean"] > 0.95
    assert put_on_trial(model, *digits.test, [], inflate=2 if options else 20).broken > 100


def test_the_attack_is_optimal_on_a_linear_model_and_keeps_to_its_box(rng):
    w, x, labels = rng.normal(size=(6, 2)), rng.random((4, 6)), np.zeros(4, int)
    best = (w[:, 1] - w[:, 0]) / np.linalg.norm(w[:, 1] - w[:, 0])
    moved = attacks.attack(lambda x: x @ w, x, labels, 0.5)
    np.testing.assert_allclose(moved, x + 0.5 * best, atol=1e-5)
    boxed = attacks.attack(lambda x: x @ w, x, labels, 10, box=(0, 1))
    np.testing.assert_allclose(boxed, np.broadcast_to(best > 0, x.shape), atol=1e-5)


@pytest.mark.parametrize("labels", [[0, 3], ["a", "b"], [0]])
def test_the_attack_refuses_labels_that_name_no_logit(labels):
    with pytest.raises(InputError, match="label"):
        attacks.attack(lambda x: x, np.ones((2, 3)), labels, 1)
