from functools import partial

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from r3jax import r3net, rnl
from r3jax.checkup import baselines, references, speeds
from r3jax.cli import main


@pytest.mark.slow
def test_this_device_passes(capsys, monkeypatch):
    monkeypatch.setattr(speeds, "_STUDIES", {"A small study": (8, (16,))})
    assert main(["check", "--seconds", "0.005"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("\nok ") == 14 and "Training three RNLs" in printed


def test_a_wrong_result_fails_the_command(monkeypatch, capsys):
    right = rnl.apply
    monkeypatch.setattr(rnl, "apply", lambda *arguments: 1.001 * right(*arguments))
    monkeypatch.setattr(references, "_PARTS", [references._ratio_layer])
    assert main(["check", "--seconds", "0"]) == 1
    assert "wrong on this device: An RNL." in capsys.readouterr().err


def test_the_plain_study_finds_the_closed_form(key):
    one_sample = partial(baselines.gain_with_whole_matrices, 8, (8,), 1.0)
    gains = np.asarray(jax.jit(jax.vmap(one_sample))(jax.random.split(key, 10**4)))
    assert abs(gains.mean() - r3net.mean_gain(8, 1.0)[0]) < 4 * gains.std() / 100


def test_the_plain_loop_learns(rng):
    def loss(model, x, y):
        return (model(x)[:, 0] - y) ** 2

    x = rng.standard_normal((32, 2), np.float32)
    step = baselines.flax_step(nnx.Linear(2, 1, rngs=nnx.Rngs(0)), loss, optax.sgd(0.2))
    assert [step(x, x.sum(1)) for _ in range(50)][-1] < 1e-6
