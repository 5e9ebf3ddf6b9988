from itertools import combinations

import numpy as np
import pytest
from scipy import integrate

from r3jax import InputError, r3net


def test_one_block_matches_independent_float64_values():
    sigma = np.array([0.01, 0.25, 1, 2, 4, 100])
    gain, flips = (
        [0.9980, 0.9517, 0.8665, 0.8565, 0.8897, 0.9933],
        [0.0032, 0.0780, 0.25, 0.3524, 0.4221, 0.4968],
    )
    np.testing.assert_allclose(r3net.mean_gain(16, sigma)[:, 0], gain, atol=1.5e-4)
    np.testing.assert_allclose(r3net.mean_flips(16, sigma)[:, 0], flips, atol=1.5e-4)


@pytest.mark.parametrize(
    ("size", "expected", "error"),
    [
        (16, [0.952, 0.907, 0.829, 0.703, 0.534, 0.211], 7e-4),
        (10**6, [0.9489, 0.9016, 0.8175, 0.6818, 0.4972, 0.1503], 1e-4),
    ],
)
def test_the_wide_limit_matches_independent_float64_values(size, expected, error):
    np.testing.assert_allclose(
        r3net.mean_gain(size, 0.25, 64)[np.array([0, 1, 3, 7, 15, 63])], expected, atol=error
    )


@pytest.mark.parametrize("angle", [1e-12, 1e-6, 1e-4, 1e-2, 0.99, 1.01, 3.0, np.pi])
def test_a_pair_at_any_angle(angle):
    lost = integrate.quad(lambda t: t * np.sin(t), 0, angle, epsabs=0)[0]  # = sin θ − θ cos θ
    expected = 1 - 2 * lost / np.pi / (2 * np.sin(angle / 2)) ** 2
    delta = [-2 * np.sin(angle / 2) ** 2, np.sin(angle)]
    assert r3net.expected_gain([1.0, 0.0], delta)[0] == pytest.approx(expected, abs=5e-7)


def test_pairs_on_one_ray_keep_their_distance():
    np.testing.assert_allclose(
        r3net.expected_gain([[0, 0], [1, 2], [1, 2]], [[1, 1], [1, 2], [0, 0]], 3), 1, rtol=1e-6
    )


def test_isometry_constants(key):
    w = np.asarray(r3net.init(key, 9, [20])[0])
    squares = [
        np.linalg.svd(w[:, each].astype(float))[1] ** 2 for each in combinations(range(9), 3)
    ]
    exact = r3net.isometry_constant(w, 3)
    assert exact == pytest.approx(np.abs(np.array(squares) - 1).max(), rel=1e-5)
    assert r3net.sampled_isometry_constant(key, w, 3, 2000) == pytest.approx(float(exact), rel=1e-5)
    assert r3net.sampled_isometry_constant(key, w, 3, 2) < exact
    with pytest.raises(InputError, match="sampled_isometry_constant"):
        r3net.isometry_constant(np.ones((5, 784)), 10)
