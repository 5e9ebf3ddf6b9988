"""No command or function loses a file, or hands back another job's results."""

import json
import shutil
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import r3jax
from r3jax import InputError, r3net, storage
from r3jax.cli import main
from r3jax.storage import identity
from r3jax.storage.folders import OUTPUTS
from r3jax.training import Architecture, load, train

TINY = Architecture("mnist-mlp", "rnl fcl", (8,))
TRAIN = "train mnist-mlp --layers rnl fcl --hidden 64 --data digits"
COMMANDS = {
    "run": TRAIN,
    "table": "tables mnist-mlp --data digits",
    "sweep": "study",
    "figure1": "figure1",
    "claims": "claims",
    "queue": "queue",
    "certify": "certify",
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", COMMANDS)
def test_no_command_replaces_a_file_that_it_did_not_write(kind, tmp_path, capsys):
    for name in (f"{kind}.json", *OUTPUTS[kind]):
        (folder := tmp_path / name).mkdir()
        (folder / name).write_text("a,label\n1,2\n")
        assert main([*COMMANDS[kind].split(), "--out", str(folder)]) == 2
        assert name in capsys.readouterr().err
        assert contents(folder) == {folder / name: b"a,label\n1,2\n"}


def test_a_file_that_was_edited_or_added_later_is_kept(tmp_path):
    def write(name):
        with storage.claim(tmp_path, "table", {"model": "a"}) as folder:
            folder.write(name, storage.write_text, "ours")
            folder.write_record()

    write("table.tex")
    write("table.tex")
    for name in ("table.tex", "table.md"):
        (tmp_path / name).write_text("theirs")
        with pytest.raises(InputError, match=name):
            write(name)
        assert (tmp_path / name).read_text() == "theirs"
        (tmp_path / name).unlink()


def test_copies_of_a_checkpoint_and_notes_in_it_stay(digits, tmp_path):
    options = {"epochs": 3, "out": tmp_path, "progress": False}
    train(TINY, digits, stop_after=1, **options)
    first = tmp_path / "checkpoints/1"
    copies = [shutil.copytree(first, first.with_name(name)) for name in ("1.best", "100")]
    before = [contents(copy) for copy in copies]
    (first / "notes.txt").write_text("mine")
    run = train(TINY, digits, **options)
    assert [contents(copy) for copy in copies] == before
    assert contents(first) == {first / "notes.txt": b"mine"}
    assert load(tmp_path).history == run.history and len(run.history) == 3


@pytest.mark.parametrize(
    ("line", "change"),
    [
        ("certify --widths 16 --examples 8 --radii 0.1", "--radii 0.2"),
        ("queue --replicas 8", "--seed 1"),
    ],
)
def test_other_settings_do_not_replace_results(line, change, tmp_path):
    arguments = [*line.split(), "--out", str(tmp_path)]
    assert main(arguments) == 0
    before = contents(tmp_path)
    assert main(arguments + change.split()) == 2
    assert contents(tmp_path) == before
    assert main(arguments) == 0


class Mine(nnx.Module):
    activation = staticmethod(nnx.relu)

    def __init__(self, mask=1.0):
        self.first, self.last = (nnx.Linear(64, n, rngs=nnx.Rngs(0)) for n in (64, 10))
        mask = np.where(np.arange(64) == 7, mask, 1.0)[None]
        self.masked = lambda x: x * mask

    def __call__(self, x):
        return self.last(self.masked(self.activation(self.first(x.reshape(-1, 64)))))


@pytest.mark.parametrize("activation", [nnx.gelu, lambda x: -nnx.relu(x), nnx.relu6])
def test_a_model_is_known_by_what_it_computes(activation, digits, tmp_path, monkeypatch):
    options = {"epochs": 1, "out": tmp_path, "progress": False}
    first = train(Mine(), digits, **options)
    renamed = type("Renamed", (Mine,), {})
    assert train(renamed(), digits, **options).history == first.history
    with pytest.raises(InputError, match="model computes something else"):
        train(Mine(mask=0.99), digits, **options)
    monkeypatch.setattr(Mine, "activation", staticmethod(activation))
    with pytest.raises(InputError, match="model computes something else"):
        train(Mine(), digits, **options)


def test_a_new_jax_still_knows_a_model(digits, tmp_path, monkeypatch):
    options = {"epochs": 1, "out": tmp_path, "progress": False}
    first = train(Mine(), digits, **options)
    monkeypatch.setattr(identity, "_tracer", lambda: "a later version")
    monkeypatch.setattr(Mine, "activation", staticmethod(lambda x: jnp.where(x > 0, x, 0)))
    assert train(Mine(), digits, **options).history == first.history
    monkeypatch.setattr(Mine, "activation", staticmethod(nnx.gelu))
    with pytest.raises(InputError, match="computes something else"):
        train(Mine(), digits, **options)


def spikes(chance):
    def noise(key, x):
        size_key, spike_key = jax.random.split(key)
        size = jax.random.normal(size_key, x.shape)
        return size * jnp.where(jax.random.uniform(spike_key) < chance, 100, 1)

    return noise


class Scaled(r3net.Family):
    factor = 1.0

    def draw(self, key, n, m):
        return self.factor * jax.random.normal(key, (n, m))

    def __repr__(self):
        return "Scaled"


def test_a_sweep_is_known_by_what_it_computes(key, tmp_path):
    def sweep(folder, **own):
        setting = {"input_dim": 4, "widths": (4,), "sigma": 1, "samples": 50, "progress": False}
        return r3jax.sweep(key, out=tmp_path / folder, **setting, **own).rows

    assert sweep("a", noise=spikes(0.01)) == sweep("a", noise=spikes(0.01))
    for chance in (0.1, 0.010001):
        with pytest.raises(InputError, match="computes something else"):
            sweep("a", noise=spikes(chance))
    with r3jax.devices.float64(), pytest.raises(InputError, match="x64"):
        sweep("a", noise=spikes(0.01))
    sweep("b", weights=Scaled())
    with pytest.raises(InputError, match="computes something else"):
        sweep("b", weights=type("Other", (Scaled,), {"factor": 2.0})())


def test_one_writer_at_a_time(tmp_path):
    with storage.claim(tmp_path, "sweep", {}):
        for kind in ("sweep", "queue"):
            with pytest.raises(InputError, match="another job"), storage.claim(tmp_path, kind, {}):
                pass
    with storage.claim(tmp_path, "sweep", {}) as folder:
        assert folder.saved is None


@pytest.mark.slow
def test_a_second_process_is_refused_and_a_kill_frees_the_folder(tmp_path, start_python, capsys):
    arguments = [*TRAIN.split(), "--epochs", "100000", "--out", str(tmp_path)]
    (process,) = start_python("-m", "r3jax", *arguments)
    while not (tmp_path / "metrics.csv").exists():
        assert process.poll() is None
        time.sleep(0.05)
    assert main(arguments) == 2 and "another job is writing" in capsys.readouterr().err
    process.kill()
    process.wait()
    assert main([*arguments, "--stop-after", "1"]) == 0
    assert not list(tmp_path.rglob("*.partial*"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="has no limit on the size of a file")
@pytest.mark.parametrize(("line", "limit"), [(TRAIN, 8192), (TRAIN, 24576), ("queue", 8192)])
def test_a_write_that_fails_gets_one_line(line, limit, tmp_path, start_python):
    code = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}));"
        "from r3jax import cli; raise SystemExit(cli.main())"
    )
    (process,) = start_python("-B", "-c", code, *line.split(), "--out", tmp_path)
    output = process.stdout.read()
    assert process.wait() == 1 and "Traceback" not in output
    assert output.splitlines()[-1].startswith("r3jax: ") and str(tmp_path) in output


@pytest.mark.parametrize("url", ["gs://bucket/run", "s3://bucket/run"])
def test_a_url_is_refused(url, digits, key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="is a URL"):
        train(TINY, digits, out=url)
    with pytest.raises(InputError, match="is a URL"):
        r3jax.sweep(key, input_dim=2, widths=(2,), sigma=1, samples=10, out=url)
    assert main(["queue", "--out", url]) == 2
    assert not list(tmp_path.iterdir())


def test_a_saved_classifier_does_not_replace_a_data_set(digits, tmp_path):
    from r3jax.classifier import R3NetClassifier

    np.savez(path := tmp_path / "data.npz", x=digits.test.x, y=digits.test.y)
    with pytest.raises(InputError, match="not an r3jax classifier"):
        R3NetClassifier((16,)).fit(*digits.test).save(path)
    assert set(np.load(path)) == {"x", "y"}


@pytest.mark.slow
def test_the_same_code_resumes_in_a_new_process(tmp_path, run_python):
    code = """
import sys, optax
from flax import nnx
from r3jax.training import RNL, train
rngs = nnx.Rngs(0)
layers = lambda x: x.reshape(-1, 64), RNL(64, 8, rngs=rngs), nnx.relu, nnx.Linear(8, 10, rngs=rngs)
loss = lambda model, x, y: optax.softmax_cross_entropy_with_integer_labels(model(x), y)
train(nnx.Sequential(*layers), "digits", loss=loss, optimiser=optax.adamw(1e-2), epochs=2,
      stop_after=int(sys.argv[2]), out=sys.argv[1])
"""
    for stop in (1, 2):
        run_python("-c", code, tmp_path, stop)
    assert json.loads((tmp_path / "result.json").read_text())["epochs"] == 2
