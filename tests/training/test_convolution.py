import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.signal import correlate

from r3jax.training.convolution import FOR_USE, convolve, max_pool


def assert_same_with_gradients(ours, reference, *inputs):
    y, pull = jax.vjp(ours, *inputs)
    expected, expected_pull = jax.vjp(reference, *inputs)
    np.testing.assert_allclose(y, expected, atol=1e-4)
    dy = jax.random.normal(jax.random.key(9), y.shape)
    for found, wanted in zip(pull(dy), expected_pull(dy), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5 * float(jnp.abs(wanted).max()))


def test_convolution_matches_scipy():
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(1, 6, 7, 2)), rng.normal(size=(3, 3, 2, 1))
    expected = correlate(x[0], kernel[..., 0], mode="valid")
    with jax.default_matmul_precision("highest"):
        found = convolve(jnp.asarray(x, "f4"), jnp.asarray(kernel, "f4"), 0)[0]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "out", "pad"),
    [((3, 7, 6, 2), 4, 0), ((5, 1, 4, 3), 2, 1), ((14, 30, 30, 3), 64, 1)],
)
def test_convolution_gradients_match_jax(shape, out, pad):
    x = jax.random.normal(jax.random.key(0), shape)
    kernel = jax.random.normal(jax.random.key(1), (3, 3, shape[-1], out))

    def reference(x, kernel):
        layout = ("NHWC", "HWIO", "NHWC")
        padding = "SAME" if pad else "VALID"
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=layout)

    assert_same_with_gradients(lambda x, kernel: convolve(x, kernel, pad), reference, x, kernel)


@pytest.mark.parametrize("shape", [(2, 6, 6, 3), (2, 5, 7, 1), (2, 1, 4, 2)])
@pytest.mark.parametrize("pool", [max_pool, FOR_USE[1]])
def test_pooling_and_its_gradient_match_flax(shape, pool):
    window = (min(shape[1], 2), min(shape[2], 2))
    x = jax.random.normal(jax.random.key(0), shape)
    assert_same_with_gradients(pool, lambda x: nnx.max_pool(x, window, window), x)
