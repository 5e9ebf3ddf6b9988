import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft
from scipy import stats

import r3jax
from r3jax import InputError, r3net
from r3jax.studies import Sparse, WorstCase

BLOCK = {"input_dim": 16, "widths": (32,)}


def assert_near(summary, expected, rounding=0.0):
    """Within 4 standard errors. A table from as many samples has an equal error of its own."""
    assert abs(summary.mean - expected) <= 4 * 2**0.5 * summary.stderr + rounding


@pytest.mark.parametrize(
    ("sigma", "gain", "flips"),
    [
        (0.01, 0.9980, 0.0032),
        (0.25, 0.9517, 0.0780),
        (1, 0.8665, 0.25),
        (2, 0.8565, 0.3524),
        (4, 0.8897, 0.4221),
        (100, 0.9933, 0.4968),
    ],
)
def test_a_million_samples_match_the_closed_forms(key, sigma, gain, flips):
    block = r3jax.study(key, sigma=sigma, samples=1e6, **BLOCK).layers[0]
    assert abs(block.gain.mean - gain) <= 4 * block.gain.stderr + 1e-4
    assert abs(block.flips.mean - flips) <= 4 * block.flips.stderr + 1e-4


@pytest.mark.parametrize(
    ("n", "sd", "above", "contraction", "kappa", "above_with_relu"),
    [
        (8, 0.475, 0.394, 0.956, 0.877, 0.093),
        (16, 0.336, 0.397, 0.954, 0.864, 0.044),
        (32, 0.238, 0.387, 0.953, 0.859, 0.010),
    ],
)
@pytest.mark.slow
def test_a_million_samples_match_figure_1_in_float64(
    key, n, sd, above, contraction, kappa, above_with_relu
):
    setting = {"sigma": 0.25, "samples": 10**6, "input_dim": 16, "widths": [n]}
    result, control = r3jax.study(key, **setting), r3jax.study(key, activation="relu", **setting)
    block = result.layers[0]
    pairs = [
        (result.gain, 0.952),
        (result.expanded, above),
        (block.contraction, contraction),
        (block.kappa, kappa),
        (control.expanded, above_with_relu),
        (control.gain, 0.476),
    ]
    for summary, expected in pairs:
        assert_near(summary, expected, rounding=5e-4)
    assert abs(result.gain.sd - sd) < 4 * 2**0.5 * result.gain.stderr + 5e-4


def whole_matrices(rng, count, size, widths, weights, activation):
    """The last block's gain, contraction and flips, in NumPy's float64 and by subtraction."""
    first = rng.normal(size=(count, size, 1))
    pair = np.concatenate([first, first + 0.5 * rng.normal(size=first.shape)], -1)
    start = np.square(np.diff(pair)).sum((1, 2))
    for n in widths:
        w = rng.normal(size=(count, n, pair.shape[1])) / n**0.5
        if weights == "orthonormal":
            basis, triangle = np.linalg.qr(w)
            w = basis * np.sign(triangle.diagonal(0, 1, 2))[:, None]
        z = w @ pair
        pair = np.maximum(np.concatenate([z, -z], 1) if activation == "split" else z, 0)
    dy, dz = (np.square(np.diff(each)).sum((1, 2)) for each in (pair, z))
    return {"gain": dy / start, "contraction": dy / dz, "flips": (z.prod(-1) < 0).mean(1)}


@pytest.mark.parametrize(
    ("weights", "widths", "activation"),
    [
        ("gaussian", [5], "split"),
        ("gaussian", [4, 6, 6, 6], "split"),
        ("gaussian", [24, 24, 24, 24], "relu"),
        ("orthonormal", [4], "split"),
        ("orthonormal", [3, 6, 12, 24], "split"),
    ],
)
@pytest.mark.slow
def test_the_fast_sampler_agrees_with_whole_matrices(key, rng, weights, widths, activation):
    setting = {"input_dim": 3, "widths": widths, "weights": weights, "activation": activation}
    fast = r3jax.sample(key, np.arange(20_000), sigma=0.5, **setting).layers[-1]
    for name, expected in whole_matrices(rng, 20_000, 3, widths, weights, activation).items():
        found = np.asarray(getattr(fast, name), float)
        assert stats.ks_2samp(found.round(4), expected.round(4), method="asymp").pvalue > 1e-3, name


@pytest.mark.parametrize("widths", [(1, 2, 4), (2, 4), (16, 32, 64, 128)])
@pytest.mark.slow
def test_theorem_2_holds_at_every_sigma(key, widths):
    for sigma in (1e-24, 1e-12, 1e-9, 1e-7, 1e-6, 1e-3, 1.0, 1e6, 1e24):
        result = r3jax.study(
            key,
            sigma=sigma,
            samples=10**5,
            input_dim=widths[0],
            widths=widths,
            weights="orthonormal",
        )
        assert result.gain.count == 10**5
        assert 0.5 ** len(widths) <= result.gain.min and result.gain.max <= 1 + r3net.TOLERANCE
        assert sigma > 1e-6 or result.gain.mean == pytest.approx(1, abs=2e-6)


def test_zero_inputs_and_zero_noise(key):
    def half_the_time(key, x):
        return jax.random.bernoulli(key) * jnp.ones_like(x)

    result = r3jax.study(
        key,
        sigma=1,
        samples=1000,
        widths=[1],
        weights="orthonormal",
        inputs=np.zeros((1, 1)),
        noise=half_the_time,
    )
    assert result.gain.mean == pytest.approx(1)
    assert 400 < result.gain.count == result.layers[0].flips.count == result.expanded.count < 600


def test_a_study_summarises_its_samples_at_any_chunk_size(key):
    gains = np.asarray(r3jax.sample(key, np.arange(1003), sigma=1, **BLOCK).gain)
    result = r3jax.study(jax.random.PRNGKey(0), sigma=1, samples=1003, chunk_size=10, **BLOCK)
    assert result.gain.count == 1003
    np.testing.assert_allclose(
        [result.gain.mean, result.gain.max], [gains.mean(), gains.max()], rtol=1e-5
    )


@pytest.mark.slow
def test_vmap_over_keys_and_sigma_and_grad(key):
    def study(key, sigma):
        return r3jax.study(key, sigma=sigma, samples=20_000, **BLOCK)

    keys, sigmas = jax.random.split(key, 2), jnp.array([0.1, 1.0, -1.0])
    grid = jax.vmap(jax.vmap(study, (None, 0)), (0, None))(keys, sigmas)
    alone = study(keys[1], 0.1).layers[0].kappa
    assert grid.layers[0].kappa.mean[1, 0] == pytest.approx(float(alone.mean), rel=1e-5)
    assert grid.layers[0].kappa.quantile(0.5)[1, 0] == pytest.approx(
        float(alone.quantile(0.5)), rel=1e-4
    )
    assert np.isnan(grid.gain.mean[:, 2]).all()
    slope = jax.grad(lambda sigma: study(key, sigma).gain.mean)(0.25)
    assert slope == pytest.approx(
        float(jax.grad(lambda s: r3net.mean_gain(16, s)[0])(0.25)), abs=0.01
    )


def test_a_fixed_network_on_own_inputs_recovers_its_pairs(key, rng):
    images, params = rng.integers(0, 256, (7, 2, 3), np.uint8), r3net.init(key, 6, [9, 20])
    found = r3jax.sample(
        key, [3, 2**40], sigma=2, network=params, inputs=images, noise="fixed_norm"
    )
    x, delta = found.x.reshape(2, 6), found.delta.reshape(2, 6)
    assert all((each == images).all((1, 2)).any() for each in np.asarray(found.x))
    np.testing.assert_allclose(np.linalg.norm(delta, axis=1), 2, rtol=1e-6)
    np.testing.assert_allclose(
        found.gain, r3net.gain(delta, r3net.apply_pair(params, x, delta)[1]), rtol=1e-5
    )


def test_sparse_inputs_and_noise(key):
    found = r3jax.sample(
        key, np.arange(200), sigma=1, inputs=Sparse(3, "dct"), noise=Sparse(2), **BLOCK
    )
    assert (np.sum(np.abs(scipy.fft.dct(np.asarray(found.x), norm="ortho")) > 1e-5, -1) == 3).all()
    assert (np.count_nonzero(found.delta, axis=-1) == 2).all()
    assert np.count_nonzero(found.delta, axis=0).min() > 5


@pytest.mark.slow
def test_the_worst_case_finds_the_largest_singular_value(key):
    setting = {"sigma": 1e-9, "samples": 50, "noise": WorstCase(40)}
    result = r3jax.study(key, network=[np.diag([10.0] + [1.0] * 99)], **setting)
    assert result.gain.min == pytest.approx(100, rel=1e-4)
    # For 32 × 16 Gaussian matrices, the largest squared singular value is a little under (1 + √½)².
    assert 2.3 < r3jax.study(key, **setting, **BLOCK).gain.mean < 2.92


def test_any_function_and_never_with_stale_weights(key):
    scale = [3.0]

    def function(x):
        return {"y": scale[0] * x}

    for expected in (9, 25):
        result = r3jax.study(
            key,
            sigma=1e-3,
            samples=100,
            network=function,
            inputs=lambda key: jax.random.uniform(key, (2, 2)),
        )
        assert result.gain.mean == pytest.approx(expected, rel=1e-3) and len(result.layers) == 0
        scale[0] = 5.0


@pytest.mark.parametrize(
    ("function", "sigma"),
    [(jnp.tanh, 1e-7), (lambda x: x + 1e5, 1e-3), (lambda x: x.astype("bfloat16"), 1e-2)],
)
def test_a_function_refuses_noise_that_rounding_would_hide(key, function, sigma):
    with pytest.raises(InputError, match="jax_enable_x64"):
        r3jax.study(key, sigma=sigma, samples=10, network=function, input_dim=4)


@pytest.mark.slow
def test_float64_is_the_way_out(run_python):
    code = """
import jax, r3jax
jax.config.update("jax_enable_x64", True)
for network in ({"network": lambda x: 2 * x}, {"widths": [4], "weights": "orthonormal"}):
    result = r3jax.study(jax.random.key(0), sigma=1e-9, samples=99, input_dim=4, **network)
    print(f"{result.gain.mean:.4f}")
"""
    assert run_python("-c", code).split()[-2:] == ["4.0000", "1.0000"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sigma": -1}, "sigma must be positive"),
        ({"sigma": [1, 2]}, "sweep"),
        ({"samples": 0.5}, "whole number"),
        ({"widths": [8], "weights": "orthonormal"}, "n ≥ m"),
        ({"widths": [10**7] * 2, "weights": "bernoulli"}, "GiB"),
        ({"noise": "pink"}, "choose from"),
        ({"inputs": np.full((2, 16), np.nan)}, "finite"),
        ({"inputs": np.ones((2, 3))}, "input_dim is 16"),
        ({"widht": 3}, "unknown setting"),
        ({"network": jnp.tanh}, "either"),
    ],
)
def test_bad_input_is_named(key, changes, message):
    with pytest.raises(InputError, match=message):
        r3jax.study(key, **({"sigma": 1, "samples": 10} | BLOCK | changes))
