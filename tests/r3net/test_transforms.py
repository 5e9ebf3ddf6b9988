import numpy as np
import pytest
import scipy.fft
import scipy.linalg

from r3jax import InputError, r3net


def haar_matrix(n):
    if n == 1:
        return np.ones((1, 1))
    return (
        np.vstack([np.kron(haar_matrix(n // 2), [1, 1]), np.kron(np.eye(n // 2), [1, -1])]) / 2**0.5
    )


# 1100 rows of 1024 go through the cache-sized groups, with an overlapping last one.
@pytest.mark.parametrize("shape", [(1,), (2, 3, 16), (0, 8), (1100, 1024)])
def test_transforms_match_their_matrices(rng, shape):
    x, n = rng.normal(size=shape), shape[-1]
    np.testing.assert_allclose(r3net.hadamard(x), x @ scipy.linalg.hadamard(n) / n**0.5, atol=1e-5)
    np.testing.assert_allclose(r3net.haar_wavelet(x), x @ haar_matrix(n).T, atol=1e-5)
    np.testing.assert_allclose(r3net.dct(x), scipy.fft.dct(x, norm="ortho"), atol=1e-5)


@pytest.mark.parametrize(
    ("n", "nearest"), [(3, "2 and 4"), (12, "8 and 16"), (784, "512 and 1024")]
)
def test_other_sizes_keep_the_norm_or_name_the_nearest(n, nearest):
    x = np.arange(1.0, n + 1)
    assert np.linalg.norm(r3net.dct(x)) == pytest.approx(np.linalg.norm(x))
    for transform in (r3net.hadamard, r3net.haar_wavelet):
        with pytest.raises(InputError, match=nearest):
            transform(x)
