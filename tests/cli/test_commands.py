import io
import json
import os
import re
import subprocess
import sys

import pytest

from r3jax.cli import COMMANDS, main
from r3jax.studies import Claim


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert not stop.value.code and f"Example: r3jax {command}" in capsys.readouterr().out


def test_the_top_help_loads_no_jax(run_python):
    code = "import sys, r3jax.cli; r3jax.cli.main(['--help']); print('jax' in sys.modules)"
    assert run_python("-c", code).split()[-1] == "False"


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_has_left_gets_no_trace(unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        ended = subprocess.run(
            [sys.executable, "-m", "r3jax", "--help"],
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=pipe,
            stderr=subprocess.PIPE,
            check=False,
        )
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_a_command_runs_without_a_standard_output(monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)  # as Python sets it after `>&-`
    assert main(["--version"]) == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("frobnicate", "unknown command"),
        ("study --sigma -1", "sigma must be positive"),
        ("study --weights orthonormal --widths 8", "n ≥ m"),
        ("study --samples many", "--samples"),
        ("study --bogus", "--bogus"),
        ("figure1 --out file/below", "file"),
        ("train", "mnist-mlp"),
        ("train resnet --data digits", "unknown model"),
        ("train mnist-mlp --layers rnl lstm rnl --data digits", "unknown layer"),
        ("train mnist-mlp --data no/such/folder", "does not exist"),
        ("train mnist-mlp --data digits --epochs 0", "epochs"),
        ("evaluate . --data digits", "run.json is missing"),
    ],
)
def test_bad_input_gets_one_line(line, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    assert main(line.split()) in (1, 2)
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith("r3jax: ") and cause in message


def test_train_then_evaluate(tmp_path, capsys):
    out = str(tmp_path / "with space")
    options = "--layers rnl fcl --hidden 16 --data digits --epochs 2 --recipe paper --no-flip --out"
    assert main(["train", "mnist-mlp", *options.split(), out]) == 0
    result = json.loads((tmp_path / "with space/result.json").read_text())
    assert result["settings"]["recipe"]["optimiser"] == "rmsprop"
    assert (tmp_path / "with space/curves.png").exists()
    capsys.readouterr()
    assert main(["evaluate", out, "--data", "digits"]) == 0
    assert f"{result['test_accuracy']:.2%} of {result['test_examples']}" in capsys.readouterr().out


@pytest.mark.slow
def test_the_demo(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    expected = {"figure1.png", "figure1.pdf", "table.md", "table.tex", "table.csv", "table.png"}
    assert expected <= {path.name for path in tmp_path.iterdir()}
    shares = [
        panel["share_above"]
        for panel in json.loads((tmp_path / "figure1.json").read_text())["panels"]
    ]
    assert shares == pytest.approx([0.394, 0.397, 0.387, 0.093, 0.044, 0.010, 0, 0], abs=0.007)
    printed = capsys.readouterr().out
    assert f"{shares[0]:.1%}" in printed and "To try next" in printed
    assert "Poster's" not in printed and "holds" not in printed
    assert (
        min(
            row["accuracies"][0]
            for row in json.loads((tmp_path / "table.json").read_text())["rows"]
        )
        > 95
    )


def test_queue(tmp_path, capsys):
    assert main(["queue", "--out", str(tmp_path)]) == 0
    assert "0.6180" in capsys.readouterr().out and (tmp_path / "queue.png").exists()


@pytest.mark.slow
def test_a_trained_model_as_queues_and_under_attack(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in (
        "train mnist-mlp --hidden 16 --data digits --epochs 20 --out run",
        "queue run --data digits",
        "evaluate run --data digits --noise 0 --attack 0 2",
    ):
        assert main(line.split()) == 0
    text = capsys.readouterr().out
    assert "RNL 1: " in text
    assert float(re.search(r"at most ([\d.]+) standard", text)[1]) < 4
    *same, attacked = map(float, re.findall(r": ([\d.]+)% of 357", text))
    assert len(set(same)) == 1 and attacked < 5


@pytest.mark.slow
def test_certify(tmp_path, capsys):
    options = ["certify", "--widths", "64", "--radii", "0", "0.2", "--out", str(tmp_path)]
    assert main(options) == 0
    assert "broke 0 of 357" in capsys.readouterr().out and (tmp_path / "certify.png").exists()
    assert main([*options, "--seed", "1"]) == 2


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_greek_letters_print_in_any_encoding(encoding, monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(written := io.BytesIO(), encoding))
    claim = Claim._make(["σ and κ"] * len(Claim._fields))._replace(holds=True)
    monkeypatch.setattr("r3jax.cli.claims.check_claims", lambda *_: [claim])
    assert main(["claims"]) == 0
    assert rb"\u03c3 and \u03ba" in written.getvalue()


@pytest.mark.slow
def test_a_command_keeps_its_programs_and_works_without_the_folder(
    run_python, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    run_python("-m", "r3jax", "queue", "--out", tmp_path / "first")
    assert list((tmp_path / "r3jax/compiled").glob("jit_*"))
    (tmp_path / "a file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a file"))
    assert "Wrote" in run_python("-m", "r3jax", "queue", "--out", tmp_path / "second")


@pytest.mark.slow
def test_no_programs_are_kept_with_convolutions_in_cuda_graphs(run_python, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_enable_command_buffer=+CONVOLUTION,+WHILE")
    run_python("-m", "r3jax", "queue", "--out", tmp_path / "out")
    assert not (tmp_path / "r3jax").exists()
