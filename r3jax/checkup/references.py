"""Each part of the library on the device, beside NumPy in float64 or a closed form."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import RidgeClassifier

from r3jax import datasets, queues, r3net, rnl, studies
from r3jax.classifier import R3NetClassifier, put_on_trial
from r3jax.studies.lab import gain_in_float64
from r3jax.training.convolution import convolve

_FLOAT32 = 1e-4
# Training leaves the precision of products to the device, which may round to bfloat16.
_TRAINING = 2e-2
_STANDARD_ERRORS = 4.5


class Comparison(NamedTuple):
    name: str
    error: float
    allowed: float
    unit: str = "relative error"

    @property
    def passes(self) -> bool:
        return self.error <= self.allowed


def comparisons(key: jax.Array) -> Iterator[Comparison]:
    """Run every comparison, and yield each as it comes."""
    rng = np.random.default_rng(jax.random.key_data(key).tolist())
    for part in _PARTS:
        yield from part(key, rng)


def _pairs(key: jax.Array, rng: np.random.Generator) -> Iterator[Comparison]:
    x, noise = rng.standard_normal((2, 256, 32), np.float32)
    delta = noise * np.geomspace(1e-8, 10, len(x), dtype=np.float32)[:, None]
    for weights in ("gaussian", "signed_dct", "signed_hadamard", "haar_wavelet"):
        params = r3net.init(key, 32, (32, 64), weights)
        exact = gain_in_float64([r3net.as_matrix(w) for w in params], x, delta)
        error = _error(r3net.measure(params, x, delta).gain[:, -1], exact)
        yield Comparison(f"Gain of {weights} blocks, for σ from 1e-8 to 10", error, _FLOAT32)


def _studies(key: jax.Array, rng: np.random.Generator) -> Iterator[Comparison]:
    normal = rng.standard_normal((10**5, 16, 8))
    whole_matrices = {
        "gaussian": normal / 4,
        "rademacher": np.sign(normal) / 4,
        "orthonormal": np.linalg.qr(normal)[0],
    }
    x, delta = rng.standard_normal((2, len(normal), 8))
    for weights, w in whole_matrices.items():
        z = np.einsum("snm,psm->psn", w, [x, x + delta])
        y = np.maximum(np.concatenate([z, -z], -1), 0)
        gains = np.square(y[1] - y[0]).sum(-1) / np.square(delta).sum(-1)
        setting: dict[str, Any] = {"input_dim": 8, "widths": (16,), "weights": weights}
        found = studies.study(key, sigma=1, samples=10**6, **setting).gain
        stderr = math.hypot(found.stderr, gains.std() / math.sqrt(len(gains)))
        gap = abs(float(found.mean) - gains.mean()) / stderr
        yield Comparison(
            f"Mean gain with {weights} weights", gap, _STANDARD_ERRORS, "standard errors"
        )


def _ratio_layer(key: jax.Array, rng: np.random.Generator) -> Iterator[Comparison]:
    plus, minus, x = rng.random((3, 64, 256))
    params = rnl.Params(plus, minus, 1.0)
    below = x @ minus.T + 1
    ratio = x @ plus.T / below
    yield Comparison("An RNL", _error(rnl.apply(params, x, "highest"), ratio), _FLOAT32)
    gradient = jax.grad(lambda params: rnl.apply(params, x).sum())(params).w_minus
    yield Comparison("An RNL's gradient", _error(gradient, -(ratio / below).T @ x), _TRAINING)


def _convolution(key: jax.Array, rng: np.random.Generator) -> Iterator[Comparison]:
    x, dy = rng.standard_normal((2, 8, 12, 12, 32))
    kernel = rng.standard_normal((3, 3, 32, 32))

    def windows(images: np.ndarray) -> np.ndarray:
        padded = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)])
        return sliding_window_view(padded, (3, 3), axis=(1, 2))

    y, backward = jax.vjp(lambda x, kernel: convolve(x, kernel, 1), x, kernel)
    exact = (
        np.einsum("bhwiuv,uvio->bhwo", windows(x), kernel),
        np.einsum("bhwouv,uvio->bhwi", windows(dy), kernel[::-1, ::-1]),
        np.einsum("bhwiuv,bhwo->uvio", windows(x), dy),
    )
    error = max(map(_error, (y, *backward(dy.astype(y.dtype))), exact))
    yield Comparison("A convolution and its gradients", error, _TRAINING)


def _queues(key: jax.Array, rng: np.random.Generator) -> Iterator[Comparison]:
    # Two queues that inhibit each other have q = 1 / (1 + q).
    network, exact = queues.Network(0, [[0, 1], [1, 0]], 1, 1), (math.sqrt(5) - 1) / 2
    error = _error(queues.steady_state(network).q, exact)
    yield Comparison("The steady state of two queues", error, _FLOAT32)
    gap = float(np.abs(queues.simulate(key, network).q.errors_from(exact)).max())
    yield Comparison("Their simulation", gap, _STANDARD_ERRORS, "standard errors")


def _classifier(key: jax.Array, rng: np.random.Generator) -> Iterator[Comparison]:
    data = datasets.load("digits")
    x, x_test = (each.x.reshape(len(each.x), -1) / 16 for each in (data.train, data.test))
    model = R3NetClassifier((128,), alpha=1.0).fit(x, data.train.y)
    features, test_features = (
        np.asarray(r3net.apply(model.network_, q), float) for q in (x, x_test)
    )
    exact = RidgeClassifier(1.0).fit(features, data.train.y).decision_function(test_features)
    yield Comparison("A ridge readout", _error(model.decision_function(x_test), exact), 1e-3)
    model = R3NetClassifier((64,), radius=0.3, epochs=2, progress=False).fit(x, data.train.y)
    broken = put_on_trial(model, x_test, data.test.y, [0.3]).broken
    yield Comparison("Certificates under attack", broken, 0, "broken")


def _error(found: Any, exact: Any) -> float:
    return float(np.abs(np.asarray(found, float) - exact).max() / np.abs(exact).max())


_PARTS = (_pairs, _studies, _ratio_layer, _convolution, _queues, _classifier)
