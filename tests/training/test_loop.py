import json
import shutil
import time

import chex
import jax
import numpy as np
import pytest
from flax import nnx

import r3jax
from r3jax import InputError, datasets
from r3jax.training import RNL, Architecture, DivergedError, load, train

SMALL = Architecture("mnist-mlp", "rnl fcl rnl", hidden=(48, 48))
QUICK = {"epochs": 4, "batch_size": 30, "dropout": 0.1, "progress": False}
COMMAND = (
    "-m r3jax train mnist-mlp --layers rnl fcl rnl --hidden 48 48 --data digits --epochs 4 "
    "--batch-size 30 --dropout 0.1"
)


class Own(nnx.Module):
    def __init__(self, seed):
        rngs = nnx.Rngs(seed)
        self.first, self.norm = (
            nnx.Linear(64, 32, rngs=rngs),
            nnx.BatchNorm(32, momentum=0.9, rngs=rngs),
        )
        self.dropout, self.last = nnx.Dropout(0.1, rngs=rngs), RNL(32, 10, rngs=rngs)

    def __call__(self, x):
        return self.last(self.dropout(nnx.relu(self.norm(self.first(x.reshape(-1, 64))))))


@pytest.fixture(scope="module")
def finished(digits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("a run")
    return train(SMALL, digits, out=folder, **QUICK), folder


def test_a_run_learns_and_loads_with_the_same_accuracy(finished, digits):
    run, folder = finished
    assert run.test_accuracy > 0.85
    assert json.loads((folder / "result.json").read_text())["test_accuracy"] == run.test_accuracy
    assert load(folder).evaluate("digits") == run.test_accuracy
    assert len((folder / "metrics.csv").read_text().splitlines()) == 5


def test_every_test_example_counts_once_at_any_batch_size(finished, digits):
    run, (x, y) = finished[0], digits.test
    labels = np.where(np.arange(10) < 7, run.predict(x[:10]), 99)
    assert [run.score(x[:10], labels, size) for size in (3, 10, 32)] == [0.7] * 3
    assert np.mean(run.model(run.scaling.apply(x)).argmax(-1) == y) == pytest.approx(
        run.test_accuracy
    )
    assert run.predict(x[:0]).shape == (0,)


def test_a_trained_model_can_be_studied(finished, digits, key):
    model, x = finished[0].model, digits.scaling.apply(digits.test.x[:1]) + 0.1
    expected = np.square(jax.jacobian(model)(x[0])).sum() / 64
    gain = r3jax.study(key, network=model, inputs=x, sigma=1e-3, samples=2000).gain
    assert abs(gain.mean - expected) < 4 * gain.stderr


def test_a_paused_run_resumes_to_the_same_weights(finished, digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paused = train(SMALL, digits, out="relative", stop_after=2, **QUICK)
    assert not paused.finished and not (tmp_path / "relative/result.json").exists()
    chex.assert_trees_all_equal(
        train(SMALL, digits, out="relative", **QUICK).arrays, finished[0].arrays
    )
    for folder in (tmp_path / "relative", finished[1]):
        header = (folder / "metrics.csv").read_text().splitlines()[0]
        assert header == "epoch,loss,training_accuracy,test_loss,test_accuracy,seconds"


def test_a_folder_with_another_run_is_left_alone(finished, digits):
    folder = finished[1]
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    other_data = datasets.load("digits", split_seed=1)
    for data, changes, name in [
        (digits, {"seed": 1}, "seed"),
        (digits, {"epochs": 5}, "epochs"),
        (other_data, {}, "split_seed"),
    ]:
        with pytest.raises(InputError, match=f"different run .*{name}"):
            train(SMALL, data, out=folder, **(QUICK | changes))
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_a_damaged_checkpoint_is_named(finished, tmp_path):
    shutil.copytree(finished[1], tmp_path / "copy")
    for path in (tmp_path / "copy/checkpoints").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "copy")


def test_your_own_model_trains_and_restores_into_another_seed(digits, tmp_path):
    model, x = Own(0), digits.scaling.apply(digits.test.x)
    run = train(model, digits, out=tmp_path, validation=0.1, **QUICK)
    assert run.history[-1]["validation_accuracy"] > 0.8 and "test_accuracy" not in run.history[-1]
    model.eval()
    np.testing.assert_allclose(load(tmp_path, Own(7)).logits(digits.test.x), model(x), rtol=1e-4)
    with pytest.raises(InputError, match="different run"):
        train(Own(1), digits, out=tmp_path, validation=0.1, **QUICK)


def test_projected_weights_stay_non_negative_through_a_restore(digits, tmp_path):
    for stop in (1, 2):
        run = train(
            "mnist-mlp",
            digits,
            "paper",
            learning_rate=10,
            epochs=2,
            out=tmp_path,
            stop_after=stop,
            progress=False,
        )
        assert min(run.arrays[name].min() for name, _ in run.skeleton.constraints) == 0


def test_a_cnn_learns_in_bfloat16_with_augmentation(digits):
    run = train(
        "cifar10-cnn",
        digits,
        dtype="bfloat16",
        epochs=8,
        flip=False,
        shift=1,
        batch_size=32,
        progress=False,
    )
    assert run.test_accuracy > 0.85
    assert {run.arrays[name].dtype for name in run.skeleton.trained} == {np.dtype("float32")}


class Fragile(nnx.Module):
    """Gives NaN from its fifth step."""

    def __init__(self):
        self.layer, self.calls = (
            nnx.Linear(2, 2, rngs=nnx.Rngs(0)),
            nnx.BatchStat(jax.numpy.zeros(())),
        )

    def __call__(self, x):
        self.calls[...] = self.calls[...] + 1
        return self.layer(x) * jax.numpy.sqrt(4.5 - self.calls[...])


def test_a_non_finite_loss_names_its_step_and_keeps_the_last_checkpoint(rng, tmp_path):
    examples = (rng.random((30, 2)), np.arange(30) % 2)
    with pytest.raises(DivergedError, match=r"at step 5, in epoch 2.*keeps epoch 1"):
        train(Fragile(), (examples, examples), batch_size=10, out=tmp_path, progress=False)
    assert len(load(tmp_path, Fragile()).history) == 1


def test_negative_arrays_are_refused_by_the_poster_s_rnl_but_a_file_is_rescaled(rng, tmp_path):
    labels = np.array(["low", "high"] * 50)
    x = rng.normal(size=(100, 3)) + np.where(labels == "high", 3, -3)[:, None]
    with pytest.raises(InputError, match="non-negative inputs"):
        train(SMALL, (x, labels), "paper", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    np.savez(tmp_path / "own.npz", x=x, y=labels)
    train(SMALL, tmp_path / "own.npz", out=tmp_path / "run", epochs=30, progress=False)
    assert load(tmp_path / "run").predict([[-3, -3, -3], [3, 3, 3]]).tolist() == ["low", "high"]


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the killed run is on a CPU")
def test_a_run_killed_during_a_save_ends_with_the_same_weights(
    finished, tmp_path, start_python, run_python
):
    (process,) = start_python(*COMMAND.split(), "--out", tmp_path)
    while process.poll() is None:
        if list(tmp_path.glob("checkpoints/[234].*")):
            process.kill()
        time.sleep(0.001)
    assert process.returncode < 0 and load(tmp_path).history
    run_python(*COMMAND.split(), "--out", tmp_path)
    chex.assert_trees_all_equal(load(tmp_path).arrays, finished[0].arrays)


@pytest.mark.slow
@pytest.mark.parametrize("machines", [{"devices": 4}, {"hosts": 2}])
def test_devices_and_hosts_match_one_device(digits, tmp_path, run_python, machines, full_precision):
    # SGD, since Adam turns the rounding of a gradient near 0 into a whole step.
    options = "--optimiser sgd --learning-rate 1e-4 --stop-after 3 --out"
    run_python(*COMMAND.split(), *options.split(), tmp_path, **machines)
    assert json.loads((tmp_path / "run.json").read_text())["device"]["count"] == max(
        machines.values()
    )
    resumed, alone = (
        train(SMALL, digits, optimiser="sgd", learning_rate=1e-4, out=out, **QUICK)
        for out in (tmp_path, None)
    )
    chex.assert_trees_all_close(resumed.arrays, alone.arrays, atol=2e-5)
