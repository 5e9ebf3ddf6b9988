"""The notebooks, the example script and every example in the manual run."""

import re
import runpy
import shlex
from importlib import import_module
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import r3jax
from r3jax.cli import main
from r3jax.cli.parsing import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.mark.slow
@pytest.mark.notebook
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_pictures(path, tmp_path):
    client = NotebookClient(nbformat.read(path, 4), resources={"metadata": {"path": tmp_path}})
    outputs = [each for cell in client.execute().cells for each in cell.get("outputs", [])]
    assert sum("image/png" in each.get("data", {}) for each in outputs) >= 2
    assert "Traceback" not in str(client.nb)  # a widget keeps its errors to itself


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "json":
            Path("network.json").write_text(code)
        for line in re.findall(r"^r3jax (.*)", code, re.MULTILINE):
            assert main(shlex.split(line, comments=True)) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_quoted_commands_parse_and_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    for command, rest in re.findall(r"`r3jax ([a-z]\w+) ([^`]+)`", text):
        assert parse(import_module(f"r3jax.cli.{command}").Options, command, shlex.split(rest))
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("part", [part for part in dir(r3jax) if part not in r3jax.__all__])
def test_the_reference_lists_every_public_name(part):
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    names = import_module(f"r3jax.{part}").__all__
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []


@pytest.mark.slow
def test_a_recurrent_network_learns_xor():
    script = runpy.run_path(str(ROOT / "scripts/recurrent_queues.py"))
    assert script["loss"](script["log_weights"]) < 1e-4


@pytest.mark.slow
def test_the_residual_network_learns(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["residual_rnl.py"])
    runpy.run_path(str(ROOT / "scripts/residual_rnl.py"), run_name="__main__")
    assert float(re.search(r"([\d.]+)%", capsys.readouterr().out)[1]) > 93
