import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from r3jax import InputError, r3net


def in_float64(params, x, activation="split"):
    for w in params:
        z = x @ np.asarray(r3net.as_matrix(w), np.float64).T
        x = np.maximum(np.concatenate([z, -z], -1) if activation == "split" else z, 0)
    return x


@pytest.mark.parametrize("weights", r3net.FAMILIES)
def test_every_family_applies_inverts_and_keeps_its_bounds(key, rng, weights):
    params = r3net.init(key, 12, (32, 128), weights)
    x, delta = rng.normal(size=(2, 3, 50, 12))
    y, dy = r3net.apply_pair(params, x, delta)
    np.testing.assert_allclose(y, in_float64(params, x), atol=1e-5)
    np.testing.assert_allclose(dy, in_float64(params, x + delta) - in_float64(params, x), atol=1e-5)
    np.testing.assert_allclose(r3net.invert(params, y), x, atol=2e-5)
    gain = r3net.gain(delta, dy)
    for lower, upper in (r3net.bounds(params), r3net.pair_bounds(params, x, delta)):
        assert np.all(lower <= gain * (1 + r3net.TOLERANCE)) and np.all(
            gain <= upper * (1 + r3net.TOLERANCE)
        )
    if r3net.FAMILIES[weights].is_isometry:
        np.testing.assert_allclose(r3net.bounds(params), [0.25, 1], rtol=2e-5)


def test_plain_relu_and_the_product_rule_for_gain(key, rng):
    params = r3net.init(key, 5, (40, 30), activation="relu")
    x, delta = rng.normal(size=(2, 9, 5))
    dy = in_float64(params, x + delta, "relu") - in_float64(params, x, "relu")
    blocks = r3net.measure(params, x, delta, activation="relu")
    np.testing.assert_allclose(blocks.gain[:, -1], (dy**2).sum(-1) / (delta**2).sum(-1), rtol=1e-4)
    np.testing.assert_allclose(
        blocks.gain, np.cumprod(blocks.distortion * blocks.contraction, -1), rtol=1e-5
    )
    assert r3net.bounds(params, activation="relu")[0] == 0
    with pytest.raises(InputError, match="activation"):
        r3net.apply(params, x)


@pytest.mark.parametrize("weights", ["orthonormal", "signed_hadamard"])
def test_jit_vmap_and_grad(key, weights):
    def energy(key, x):
        params = r3net.init(key, 4, (4, 8), weights)
        return jnp.square(r3net.invert(params, r3net.apply(params, x))).sum()

    x = jax.random.normal(key, (3, 4))
    gradient = jax.jit(jax.vmap(jax.grad(energy, 1)))(jax.random.split(key, 3), x)
    chex.assert_trees_all_close(gradient, 2 * x, atol=1e-5)


@pytest.mark.parametrize("family", [r3net.Gaussian(), r3net.Rademacher(), r3net.Bernoulli(0.1)])
def test_independent_entries_are_centred_with_variance_one_over_n(key, family):
    w = np.asarray(r3net.init(key, 333, [600], family)[0], np.float64) * 600**0.5
    assert abs(w.mean()) < 4 * stats.sem(w.ravel())
    assert abs((w**2).mean() - 1) < 4 * stats.sem(w.ravel() ** 2) + 1e-6
    assert np.abs(w.T @ w / 600 - np.eye(333))[~np.eye(333, dtype=bool)].max() < 0.35


def test_orthonormal_weights_have_no_favoured_sign(key):
    corners = jax.vmap(lambda key: r3net.init(key, 2, [3], "orthonormal")[0][0, 0])(
        jax.random.split(key, 4000)
    )
    assert stats.kstest(corners, stats.uniform(-1, 2).cdf).pvalue > 1e-3


def test_rademacher_products_are_those_of_the_drawn_matrix(key, rng):
    q, dq = jnp.asarray(rng.normal(size=(2, 70)), "f4")
    w = np.asarray(r3net.Rademacher().draw(key, 9, 70), np.float64)
    np.testing.assert_allclose(
        r3net.Rademacher().multiply_pair(key, 9, q, dq), [w @ q, w @ dq], atol=1e-5
    )


def test_bounds_come_from_singular_values(key):
    assert 100 <= r3net.bounds([np.diag([10.0] + [1.0] * 783)])[1] < 100.001
    assert r3net.bounds(r3net.init(key, 8, [4]))[0] == 0
    params = r3net.init(key, 300, [400])
    exact = np.linalg.svd(np.asarray(params[0], np.float64), compute_uv=False) ** 2
    lower, upper = r3net.bounds(params)
    assert exact[-1] / 2 * 0.999 < lower <= exact[-1] / 2 and exact[0] <= upper < exact[0] * 1.0001
    scaled = jax.tree.map(lambda w: 10 * w, r3net.init(key, 3, [4], "dct"))
    np.testing.assert_allclose(r3net.bounds(scaled), [50, 100], rtol=1e-5)


def test_a_matrix_of_low_rank_has_no_inverse():
    params = [np.array([[1.0, 2.0], [2.0, 4.0], [3.0, 6.0]])]
    assert np.isnan(r3net.invert(params, r3net.apply(params, [1.0, 1.0]))).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda key: r3net.init(key, 16, [8], "orthonormal"), "n ≥ m"),
        (lambda key: r3net.init(key, 16, [16, 16], "dct"), "widen it to 32"),
        (lambda key: r3net.init(key, 784, [784], "hadamard"), "512 and 1024"),
        (lambda key: r3net.init(key, 4, [4], "gausian"), "did you mean 'gaussian'"),
        (lambda key: r3net.init(key, 4, []), "widths"),
        (lambda key: r3net.init(key, 10**7, [10**7]), "GiB"),
        (lambda key: r3net.apply(r3net.init(key, 4, [4]), np.ones(5)), r"\[\.\.\., 4\]"),
        (lambda key: r3net.invert(r3net.init(key, 8, [4]), np.ones(8)), "no inverse"),
        (lambda key: r3net.Bernoulli(1), "below 1"),
    ],
)
def test_bad_input_is_named(key, call, message):
    with pytest.raises(InputError, match=message):
        call(key)
