"""Other activations, a user's statistics, pairs of examples, and deep networks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import r3jax
from r3jax import InputError, Pairs, r3net, studies

IN_NUMPY = {
    "split": lambda z: np.maximum(np.concatenate([z, -z], 1), 0),
    "scaled_relu": lambda z: 2**0.5 * np.maximum(z, 0),
    r3net.LeakyRelu(0.3): lambda z: np.where(z > 0, z, 0.3 * z),
    "abs": np.abs,
    "maxmin": lambda z: np.sort(z.reshape(len(z), -1, 2, 2), 2).reshape(z.shape),
    jnp.tanh: np.tanh,
}


def assert_agrees(summary, values):
    error = np.hypot(summary.stderr, values.std() / len(values) ** 0.5)
    assert abs(summary.mean - values.mean()) < 4 * error


@pytest.mark.parametrize(
    "activation", IN_NUMPY, ids=lambda each: getattr(each, "__name__", str(each))
)
def test_an_activation_and_a_signed_statistic_agree_with_whole_matrices(key, rng, activation):
    x, delta = rng.normal(size=(2, 100_000, 3, 1))
    pair = np.concatenate([x, x + delta], -1)
    for _ in range(2):
        pair = IN_NUMPY[activation](rng.normal(size=(len(x), 6, pair.shape[1])) / 6**0.5 @ pair)
    y, dy = pair[..., 0], pair[..., 1] - pair[..., 0]
    setting = {"input_dim": 3, "widths": (6, 6), "activation": activation, "sigma": 1}
    result = r3jax.study(key, samples=10**5, statistics={"dot": lambda p: p.y @ p.dy}, **setting)
    assert_agrees(result.gain, (dy**2).sum(1) / (delta**2).sum((1, 2)))
    assert_agrees(result.statistics["dot"], dot := (y * dy).sum(1))
    assert result.statistics["dot"].quantile(0.1) == pytest.approx(np.quantile(dot, 0.1), rel=0.05)
    assert (result.layers[0].kappa is None) == (activation != "split")
    if not callable(activation):
        first = result.layers[0].gain
        assert abs(first.mean - r3net.mean_gain(3, 1, activation=activation)[0]) < 4 * first.stderr


@pytest.mark.parametrize(
    "activation", IN_NUMPY, ids=lambda each: getattr(each, "__name__", str(each))
)
@pytest.mark.parametrize("size", [1e-20, 1e-6, 1.0])
def test_the_difference_does_not_cancel(rng, activation, size):
    z, dz = rng.normal(size=(2, 50, 8))
    step = max(size, 1e-9)  # float64 would cancel too
    pair = IN_NUMPY[activation](np.stack([z, z + step * dz], -1))
    expected = np.square(np.diff(pair)).sum((1, 2)) / np.square(step * dz).sum(1)
    found = r3net.measure([np.eye(8)], z, size * dz, activation=activation).gain[:, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["split", "tanh", "relu as a function"])
def test_log_gain_at_depth_1000(key, rng, activation):
    n, count = (8, 1000) if activation != "relu as a function" else (24, 200)
    function = {"split": "split", "tanh": jnp.tanh}.get(activation, jax.nn.relu)
    in_numpy = IN_NUMPY.get(function, lambda z: np.maximum(z, 0))
    x, delta = rng.normal(size=(2, count, n, 1))
    pair = np.concatenate([x, x + delta], -1)
    for _ in range(1000):
        pair = in_numpy(rng.normal(size=(count, n, pair.shape[1])) / n**0.5 @ pair)
    logs = 2 * np.log(
        np.hypot.reduce(np.diff(pair)[..., 0], 1) / np.linalg.norm(delta, axis=(1, 2))
    )
    setting = {"input_dim": n, "widths": [n] * 1000, "activation": function}
    result = r3jax.study(key, sigma=1, samples=2 * count, **setting)
    assert_agrees(result.log_gain, logs)
    assert result.layers[-1].contraction.count == 2 * count and not result.gain.resolved
    if activation == "split":
        assert result.blocks.kappa.min.min() > 0.333 and result.blocks.contraction.min.min() > 0.499
    with pytest.raises(InputError, match="histograms=True"):
        result.layers[5].gain.quantile(0.5)


def test_a_large_vmap_pays_for_few_histograms(key):
    def study(sigma):
        return r3jax.study(key, sigma=sigma, samples=100, input_dim=16, widths=[32] * 8)

    result = jax.eval_shape(jax.vmap(study), jnp.ones(1000))
    assert sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(result)) < 0.5e9


@pytest.mark.parametrize("same_class", [True, False, None])
def test_pairs_are_drawn_from_all_that_are_allowed(key, same_class):
    labels = np.array(["b", "a", "c", "a", "b", "a"])
    pairs = Pairs(np.arange(6, dtype=np.uint8)[:, None], labels, same_class=same_class)
    found = r3jax.sample(key, range(2000), pairs=pairs, widths=[2])
    seen = {tuple(each) for each in np.hstack([found.x, found.x + found.delta]).tolist()}
    others = [(i, j) for i in range(6) for j in range(6) if i != j]
    assert seen == {(i, j) for i, j in others if same_class in (None, labels[i] == labels[j])}


def test_matched_pairs(key, rng):
    a = rng.normal(size=(5, 3))
    found = r3jax.sample(key, range(50), pairs=Pairs.matched(a, -a), network=[np.eye(3)])
    np.testing.assert_allclose(found.gain, 0.5, rtol=1e-6)


@pytest.mark.parametrize(
    "setting", [{"network": jnp.sqrt}, {"widths": [1], "activation": jnp.sqrt}]
)
def test_a_function_that_gives_nan_has_no_mean(key, setting):
    with pytest.warns(RuntimeWarning, match="gain is NaN or infinite"):
        result = r3jax.study(key, sigma=0.1, samples=2000, input_dim=1, **setting)
    assert result.gain.failures + result.gain.count == 2000 > 3 * 300 < result.gain.failures
    assert np.isnan([result.gain.mean, result.expanded.mean]).all()


def test_the_same_code_compiles_once_and_changed_code_again(key):
    compiled, slope = [], [0.5]
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiled.append(event) if "backend_compile" in event else None
    )

    def mean():
        own = {"activation": lambda z: slope[0] * z, "statistics": {"s": lambda p: p.gain}}
        result = r3jax.study(key, sigma=1, samples=9, network=[np.eye(2)], **own)
        return float(result.statistics["s"].mean)

    assert mean() == pytest.approx(0.25)
    before = len(compiled)
    assert mean() == pytest.approx(0.25) and len(compiled) == before
    slope[0] = 2.0
    assert mean() == pytest.approx(4)


def test_figure_1_has_the_samples_of_a_study(key):
    cloud = studies.figure1(key, 100)[3]
    setting = {"input_dim": 16, "widths": [cloud.width], "activation": "relu", "sigma": 0.25}
    expected = r3jax.sample(key, range(100), **setting).gain
    np.testing.assert_allclose(cloud.after / cloud.before, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"statistics": {"y": lambda p: p.y}}, r"gives float32\[8\], not one real number"),
        ({"statistics": {"y": lambda p: p.output}}, "the statistic 'y' fails"),
        ({"statistics": {"gain": lambda p: p.gain}}, "another name"),
        ({"inputs": (np.ones((5, 2)), np.ones((5, 2)))}, "Pairs.matched"),
        ({"pairs": Pairs(np.eye(2))}, "leave sigma out"),
        ({"activation": "maxmin", "widths": [3]}, "even width"),
        ({"activation": jnp.sum}, "must give a vector"),
    ],
)
def test_bad_input_is_named(key, changes, message):
    with pytest.raises(InputError, match=message):
        r3jax.study(key, **({"sigma": 1, "samples": 10, "input_dim": 2, "widths": [4]} | changes))


def test_the_doubling_of_orthonormal_widths_is_named(key):
    with pytest.raises(InputError, match="doubles"):
        r3jax.sweep(key, sigma=1, samples=9, input_dim=4, width=4, depth=32, weights="orthonormal")
