"""The main programs lower for GPUs and TPUs, and the plain forms agree with the CPU's own."""

import re
from functools import partial

import jax
import numpy as np
import pytest
from flax import nnx

import r3jax
from r3jax import attacks, devices, queues, r3net, tuning
from r3jax.classifier import R3NetClassifier
from r3jax.training import Architecture, R3NetBlock, named_recipe, steps
from r3jax.training.preparation import OwnParts, prepare

KEY = jax.random.key(0)
SMALL = {"sigma": 0.5, "samples": 300, "input_dim": 8, "widths": (8, 16)}


def study(**changes):
    return lambda _: (lambda key: r3jax.study(key, **SMALL | changes).gain.mean, KEY)


def training(model):
    def build(digits):
        recipe = named_recipe("tuned", getattr(model, "model", "mnist-mlp"), epochs=1)
        prepared = prepare(model, digits, recipe, 0, OwnParts())
        state = steps.epoch_start(
            prepared.job, prepared.run.arrays, prepared.run.optimiser_state, 0
        )
        return lambda data: steps.one_step(prepared.job, state, data).sums, prepared.epoch_data(1)

    return build


def flax_r3net():
    layers = R3NetBlock(64, 8, rngs=nnx.Rngs(0)), nnx.Linear(16, 10, rngs=nnx.Rngs(0))
    return nnx.Sequential(lambda x: x.reshape(len(x), -1), *layers)


def attack_on_images(digits):
    model = R3NetClassifier((32,), alpha=1).fit(*digits.train).as_function()
    return lambda x: model(
        attacks.attack(model, x, digits.test.y[:4], 1e-3, steps=2)
    ), digits.test.x[:4]


def steady_states(_):
    def solve(arrivals):
        return queues.steady_state(queues.Network(0.1, np.eye(2)[::-1], 2, arrivals)).q

    return solve, np.random.default_rng(0).random((5, 2))


PROGRAMS = {
    "Gaussian study": study(),
    "Rademacher study": study(weights="rademacher", activation="maxmin"),
    "DCT study": study(weights="signed_dct"),
    "transforms": lambda _: (
        lambda x: r3net.hadamard(x) + r3net.haar_wavelet(x),
        np.random.default_rng(0).random((2100, 512), "f4"),
    ),
    "MLP step": training(Architecture("mnist-mlp", hidden=(8, 8))),
    "CNN step": training(Architecture("mnist-cnn", hidden=(8,))),
    "R3Net step": lambda digits: training(flax_r3net())(digits),
    "attack": attack_on_images,
    "steady states": steady_states,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_lowers_for_accelerators_and_agrees_with_its_plain_form(name, digits):
    function, argument = PROGRAMS[name](digits)
    traced = jax.jit(function).trace(argument)
    assert traced.lower(lowering_platforms=("cuda",)).as_text()
    for_tpu = traced.lower(lowering_platforms=("tpu",)).as_text()
    assert not re.search(r"[x<]f64>|optimization_barrier.*complex", for_tpu)
    tuned = traced.lower().compile()(argument)
    with tuning.plain_jax():
        plain = jax.jit(partial(function))(argument)
    np.testing.assert_allclose(tuned, plain, rtol=1e-3, atol=1e-4)


def test_a_chunk_is_no_larger_than_the_job():
    with tuning.plain_jax():
        plan = r3jax.studies.Setting(input_dim=16, widths=[32], noise="worst_case").plan(KEY)
        assert r3jax.studies.limits.pace(plan, None, 500).chunk_size == 512


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "limit").write_text(f"{2**30}\n")
    monkeypatch.setattr(
        devices, "_CONTAINER_LIMITS", [tmp_path / n for n in ("none", "limit", "x")]
    )
    with pytest.raises(r3jax.InputError, match=r"the host has 1\.0"):
        R3NetClassifier((10_000,)).fit(np.eye(2), [0, 1])


def test_a_tpu_pod_is_left_to_jax_to_detect(monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: calls.append(options))
    devices.start_hosts()
    monkeypatch.setenv("TPU_WORKER_HOSTNAMES", "a,b")
    devices.start_hosts()
    assert calls == [{}]
