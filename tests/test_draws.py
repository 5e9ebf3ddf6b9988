import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import stats

from r3jax import InputError, draws


def test_words_are_threefry_bit_for_bit():
    key = jax.random.key(123456789)
    counters = jnp.concatenate([jnp.zeros(50, "u4"), jnp.arange(50, dtype="u4")])
    expected = threefry_2x32(jax.random.key_data(key), counters)
    np.testing.assert_array_equal(np.concatenate(draws.words(key, 50)), expected)


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_normal_pairs_are_independent_standard_normals(generator):
    count = 10**6
    pair = jax.jit(draws.normal_pair, static_argnums=1)(jax.random.key(1, impl=generator), count)
    u, v = np.asarray(pair, np.float64)
    for values in (u, v, (u + v) / 2**0.5, (u[1:] - v[:-1]) / 2**0.5):
        assert stats.kstest(values, "norm").pvalue > 1e-3
    assert abs(np.corrcoef(u**2, v**2)[0, 1]) < 4 / count**0.5
    assert stats.binomtest(int((abs(u) > 4).sum()), count, 2 * stats.norm.sf(4)).pvalue > 1e-3


def test_old_style_keys_are_the_same_keys():
    assert draws.as_key(jax.random.PRNGKey(3)) == jax.random.key(3)
    with pytest.raises(InputError, match=r"jax\.random\.key"):
        draws.as_key(3)
