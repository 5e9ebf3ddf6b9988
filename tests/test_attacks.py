import jax
import jax.numpy as jnp
import numpy as np
import pytest

from r3jax import InputError, attacks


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


@pytest.mark.parametrize(("norm", "order", "dual"), [("l2", 2, 2), ("linf", np.inf, 1)])
def test_it_finds_the_exact_robust_accuracy_of_a_linear_model(rng, norm, order, dual):
    w, x = rng.normal(size=(20, 10)).astype("f4"), rng.normal(size=(300, 20)).astype("f4")
    labels, radius = (x @ w).argmax(1), 0.3 if norm == "l2" else 0.08
    slopes = np.linalg.norm(w.T[None] - w.T[labels][:, None], dual, axis=2)
    worst = x @ w + radius * slopes
    exact = np.mean(worst.argmax(1) == labels)
    found = attacks.accuracy_under_attack(lambda x: x @ w, x, labels, radius, norm=norm)
    assert 0.2 < exact < 0.8 and found == pytest.approx(exact, abs=0.004)
    moved = jax.jit(lambda x: attacks.attack(lambda x: x @ w, x, labels, radius, norm=norm))(x)
    assert np.linalg.norm(moved - x, order, axis=1).max() <= radius * 1.0001


@pytest.mark.parametrize(("kink", "box"), [(0.0, None), (0.2, (0, 1))])
def test_it_sees_across_a_flat_stretch(kink, box):
    def model(x):
        return jnp.stack([jnp.full(len(x), 0.01), jax.nn.relu(x - kink).sum(1)], 1)

    x, labels = np.zeros((16, 4)), np.zeros(16, int)
    assert attacks.accuracy_under_attack(model, x, labels, 0.5, box=box) == 0
    assert attacks.accuracy_under_attack(model, x, labels, kink, box=box) == 1


def test_it_spends_no_radius_on_directions_that_the_box_blocks():
    w = np.array([[0, -1000], [0, 1.0]], "f4")
    moved = attacks.attack(lambda x: x @ w, np.zeros((1, 2)), np.array([0]), 0.5, box=(0, 1))
    np.testing.assert_allclose(moved, [[0, 0.5]], atol=1e-4)
