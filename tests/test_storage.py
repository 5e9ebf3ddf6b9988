import csv
import json

import pytest

from r3jax import InputError, storage


def test_a_failed_write_leaves_the_old_file_and_no_scraps(tmp_path):
    storage.write_text(path := tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), storage.atomic(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_newer_format_is_refused(tmp_path):
    storage.write_json(path := tmp_path / "r.json", "result", {"x": 1})
    content = storage.read_json(path, "result")
    assert content["x"] == 1 and {"versions", "device"} <= set(content)
    path.write_text(json.dumps(content | {"format_version": 99}))
    with pytest.raises(InputError, match="upgrade r3jax"):
        storage.read_json(path, "result")


def test_text_in_a_csv_file_is_no_formula(tmp_path):
    storage.write_csv(tmp_path / "a.csv", [{"name": "=1+1", "value": -1}])
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))[1] == ["'=1+1", "-1"]


@pytest.mark.slow
def test_the_mathematics_loads_no_heavy_library_and_changes_no_setting(run_python):
    code = """
import sys, jax
before = dict(jax.config.values)
import r3jax
from r3jax import r3net, rnl
r3jax.study
assert {name: jax.config.values[name] for name in before} == before
print(sorted({"flax", "tensorflow_datasets", "sklearn", "matplotlib"} & set(sys.modules)))
"""
    assert run_python("-c", code).strip().endswith("[]")
