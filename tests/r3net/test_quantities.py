import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from r3jax import InputError, r3net

# Quarters are exact in float32, and give ties and zeros often.
units = arrays(np.float64, 4, elements=st.integers(-12, 12).map(lambda k: k / 4))


def split(z):
    return np.concatenate([np.maximum(z, 0), np.maximum(-z, 0)])


@given(units, units, st.sampled_from([2.0**-90, 1.0, 2.0**90]))
def test_quantities_match_their_definitions_at_any_scale(z1, z2, scale):
    agree = (np.sign(z1) == np.sign(z2)) & (z1 != 0)
    distance = np.sum((z1 - z2) ** 2)
    gamma = max(np.sum((z1 - z2)[agree] ** 2), np.sum((z1**2 + z2**2)[~agree]))
    kappa, contraction = (
        float(f(scale * z1, scale * z2)) for f in (r3net.kappa, r3net.contraction)
    )
    assert kappa == pytest.approx(gamma / distance if distance else 1)
    assert contraction == pytest.approx(
        np.sum((split(z1) - split(z2)) ** 2) / distance if distance else 1
    )
    assert 1 / 3 <= kappa <= contraction <= min(2 * kappa, 1) + 1e-6 and contraction >= 1 / 2
    assert r3net.flips(z1, z2) == np.mean(np.sign(z1) != np.sign(z2))


@given(units)
def test_the_splitter_is_undone_by_its_inverse(z):
    np.testing.assert_array_equal(r3net.sign_split(z), split(z))
    np.testing.assert_array_equal(r3net.sign_merge(r3net.sign_split(z)), z)


def test_the_bounds_are_attained():
    z1, z2 = [1, 1 + 2**0.5], [-1, 1]
    assert r3net.kappa(z1, z2) == pytest.approx(1 / 3)
    assert r3net.contraction(z1, z2) == pytest.approx(2 / 3)


def test_gradients_at_zero_and_at_identical_pairs():
    zero = jnp.zeros(3)
    np.testing.assert_array_equal(
        jax.grad(lambda z: r3net.sign_merge(r3net.sign_split(z)).sum())(zero), 1
    )
    for quantity in (r3net.kappa, r3net.contraction, r3net.gain):
        np.testing.assert_array_equal(jax.grad(quantity)(zero, zero), 0)


def test_a_small_difference_of_large_values_is_exact():
    assert r3net.contraction([10000.0], [10001.0]) == 1
    assert np.square(r3net.apply_pair([np.eye(1)], [10000.0], [1.0])[1]).sum() == 1


@pytest.mark.parametrize("dtype", ["uint8", "int32", "bfloat16"])
def test_other_types_and_empty_batches(dtype):
    z = jnp.array([[1, 2], [3, 0]], dtype)
    assert r3net.kappa(z, z[::-1]).tolist() == [0.5, 0.5]
    assert r3net.contraction(z[:0], z[:0]).shape == (0,)


def test_wrong_shapes_are_named():
    with pytest.raises(InputError, match=r"\[2\] and \[3\]"):
        r3net.kappa(np.ones(2), np.ones(3))
    with pytest.raises(InputError, match="even"):
        r3net.sign_merge(np.ones(3))
