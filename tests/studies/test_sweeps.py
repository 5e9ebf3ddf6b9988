import json
import time

import jax
import numpy as np
import pandas as pd
import pytest

import r3jax
from r3jax import InputError, montecarlo
from r3jax.studies import load_sweep

BLOCK = {"input_dim": 16, "widths": (32,), "progress": False}
COMMAND = ("-m", "r3jax", "study", "--widths", 8, 8, "--sigma", 0.1, 2)


@pytest.mark.slow
def test_a_grid_gives_a_tidy_table_of_studies(key, tmp_path):
    grid = {"sigma": [0.1, 1.0], "width": 4, "depth": [1, 2], "weights": ["gaussian", "signed_dct"]}
    result = r3jax.sweep(key, samples=5000, input_dim=4, out=tmp_path, progress=False, **grid)
    frame = result.frame.set_index(["weights", "depth", "sigma", "layer", "quantity"])
    assert frame.index.is_unique and len(frame) == 2 * 2 * (7 + 13)
    assert frame.loc["signed_dct", 2, 1.0, 2, "gain"].widths == "4 8"
    row = frame.loc["gaussian", 2, 1.0, 1, "gain"]
    alone = r3jax.study(key, sigma=1.0, samples=5000, input_dim=4, widths=(4, 4)).layers[0].gain
    assert (row["mean"], row["median"]) == pytest.approx(
        (float(alone.mean), float(alone.quantile(0.5)))
    )
    assert abs(row["mean"] - row.closed_form) < 4 * row.stderr
    np.testing.assert_allclose(pd.read_csv(tmp_path / "sweep.csv")["mean"], result.frame["mean"])
    assert load_sweep(tmp_path).rows == result.rows


@pytest.mark.slow
def test_a_sweep_over_sigma_traces_its_sampler_no_more_than_one_point(key):
    def traces(sigma):
        calls = []
        r3jax.sweep(
            key, sigma=sigma, samples=100, noise=lambda key, x: calls.append(1) or x, **BLOCK
        )
        return len(calls)

    first = traces(0.1)
    assert traces([0.1, 0.2, 0.3, 0.4]) <= first


def test_stopping_depends_on_counts_alone(key):
    rule = {"sigma": 1.0, "samples": 10**8, "stderr": 5e-4, "quantity": "kappa"} | BLOCK
    rows = [
        r3jax.sweep(key, chunk_size=size, **rule).frame.set_index("quantity").loc["kappa"]
        for size in (None, 37)
    ]
    assert rows[0].samples == rows[1].samples
    assert 5e-4 / 2**0.25 < rows[0].stderr <= 5e-4


def test_an_event_not_yet_seen_does_not_stop_a_sweep(key):
    frame = r3jax.sweep(
        key, sigma=1e-12, samples=10**7, stderr=1e-5, quantity="flips", **BLOCK
    ).frame
    assert frame.set_index("quantity").loc["flips", "max"] == 0
    assert 10**5 <= frame.samples[0] < 10**7


def test_an_interrupted_sweep_resumes_inside_a_point(key, tmp_path, monkeypatch):
    settings = {"sigma": [0.1, 1.0], "samples": 30_000, "stderr": 1e-4} | BLOCK
    expected, real, starts = r3jax.sweep(key, **settings), montecarlo.estimate_eagerly, []

    def failing(*arguments, start, **options):
        starts.append(start)
        if len(starts) == 7:
            raise KeyboardInterrupt
        return real(*arguments, start=start, **options)

    monkeypatch.setattr(montecarlo, "estimate_eagerly", failing)
    with pytest.raises(KeyboardInterrupt):
        r3jax.sweep(key, out=tmp_path, **settings)
    assert r3jax.sweep(key, out=tmp_path, **settings).rows == expected.rows
    assert starts[7] == starts[6] > 0


def test_a_folder_with_another_sweep_is_left_alone(key, tmp_path):
    settings = {"sigma": 1, "samples": 10, "input_dim": 3, "out": tmp_path, "progress": False}
    r3jax.sweep(key, network=lambda x: 2 * x, **settings)
    before = (tmp_path / "sweep.json").read_bytes()
    for other_key, function in ((jax.random.key(1), lambda x: 2 * x), (key, lambda x: 3 * x)):
        with pytest.raises(InputError, match="different sweep"):
            r3jax.sweep(other_key, network=function, **settings)
    assert (tmp_path / "sweep.json").read_bytes() == before


@pytest.mark.slow
def test_a_killed_sweep_ends_with_the_same_table(tmp_path, start_python, run_python):
    saving_often = (
        "from r3jax import cli; from r3jax.studies import journal, sweeps; "
        "journal._SECONDS_BETWEEN_SAVES, sweeps._CALLS_A_ROUND = 0, 1; raise SystemExit(cli.main())"
    )
    command = ("-c", saving_often, *COMMAND[2:], "--samples", 1e6, "--out")
    record = tmp_path / "killed/sweep.json"
    (process,) = start_python(*command, record.parent)
    while process.poll() is None:
        saved = json.loads(record.read_text()) if record.exists() else {}
        if saved.get("done") or any(saved.get("points", [])):
            process.kill()
        time.sleep(0.02)
    assert process.returncode < 0
    for name in ("killed", "whole"):
        run_python(*command, tmp_path / name)
    assert (tmp_path / "killed/sweep.csv").read_text() == (tmp_path / "whole/sweep.csv").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("machines", [{"devices": 4}, {"hosts": 2}])
def test_devices_and_hosts_change_only_the_rounding(key, tmp_path, run_python, machines):
    run_python(*COMMAND, "--samples", 50_003, "--out", tmp_path, **machines)
    assert json.loads((tmp_path / "sweep.json").read_text())["device"]["count"] == max(
        machines.values()
    )
    expected = r3jax.sweep(
        key, sigma=[0.1, 2.0], samples=50_003, input_dim=16, widths=(8, 8), progress=False
    )
    found = load_sweep(tmp_path).frame
    quantiles = found.filter(regex=r"^(q\d+|median)$").columns
    pd.testing.assert_frame_equal(
        found.drop(columns=quantiles), expected.frame.drop(columns=quantiles), rtol=1e-3
    )
    # The command ran on a CPU. Another platform's rounding can move a quantile across a bin.
    rtol = 1e-3 if jax.default_backend() == "cpu" else montecarlo.QUANTILE_ERROR
    pd.testing.assert_frame_equal(found, expected.frame, rtol=rtol)
    np.testing.assert_allclose(found["mean"], expected.frame["mean"], rtol=1e-5)
    assert set(load_sweep(tmp_path).frame["count"]) == {50_003}


def test_depths_in_one_run_are_the_studies_of_each(key):
    setting = {"sigma": 0.5, "samples": 3000, "input_dim": 4, "statistics": {"y": lambda p: p.y[0]}}
    frame = r3jax.sweep(key, width=4, depth=[4, 1, 2], progress=False, **setting).frame
    assert list(frame.depth.unique()) == [4, 1, 2]
    for depth, rows in frame.query("layer == depth").groupby("depth"):
        alone, means = r3jax.study(key, widths=[4] * depth, **setting), rows.set_index("quantity")
        for name in ("gain", "kappa", "log_gain", "y"):
            assert means["mean"][name] == pytest.approx(float(alone.summary(name).mean), rel=1e-4)


def test_a_mean_that_a_few_samples_decide_stops_nothing(key, tmp_path):
    grid = {"input_dim": 16, "width": 2, "depth": [1, 60], "sigma": 1e-6, "progress": False}
    frame = r3jax.sweep(key, samples=60_000, stderr=0.01, out=tmp_path, **grid).frame
    shallow, deep = frame.query("layer == depth and quantity == 'gain'").itertuples()
    assert shallow.resolved and shallow.samples < 20_000 and shallow.low < 1 < shallow.high
    assert not deep.resolved and deep.samples == 60_000 and deep.high == np.inf
    assert frame.query("layer == 60 and quantity == 'log_gain'").resolved.all()


def test_an_own_statistic_stops_a_sweep_and_tells_it_from_others(key, tmp_path):
    rule = {"sigma": 1, "samples": 10**7, "stderr": 0.004, "quantity": "big", "out": tmp_path}
    row = r3jax.sweep(key, statistics={"big": lambda p: p.gain > 1}, **rule, **BLOCK).rows[-1]
    assert row["quantity"] == "big" and row["samples"] < 30_000 and row["low"] < row["mean"]
    with pytest.raises(InputError, match="computes something else"):
        r3jax.sweep(key, statistics={"big": lambda p: p.gain > 1.001}, **rule, **BLOCK)


def test_lists_of_noise_input_size_and_network(key):
    networks = {"double": lambda x: 2 * x, "half": lambda x: x / 2}
    grid = {"noise": ["gaussian", "fixed_norm"], "input_dim": [2, 3], "network": networks}
    frame = r3jax.sweep(key, sigma=1, samples=8, progress=False, **grid).frame
    gains = frame.query("quantity == 'gain'").set_index(["network", "noise", "input_dim"])["mean"]
    assert gains.index.is_unique and len(gains) == 8
    np.testing.assert_allclose(gains["double"], 4, rtol=1e-4)
    matrices = [[np.eye(2)], [3 * np.eye(2), np.eye(4)]]
    frame = r3jax.sweep(key, sigma=1e-6, samples=8, network=matrices, progress=False).frame
    assert frame.query("quantity == 'gain'")["mean"].tolist() == pytest.approx([1, 9, 9])


def test_closed_forms_for_pairs_of_examples(key, digits):
    pairs = [r3jax.Pairs(*digits.train, same_class=each) for each in (True, False)]
    frame = r3jax.sweep(key, pairs=pairs, widths=[8], samples=50_000, progress=False).frame
    rows = frame.query("quantity in ['gain', 'flips']")
    assert list(rows.noise.unique()) == ["same class", "different classes"]
    assert (abs(rows["mean"] - rows.closed_form) < 4 * rows.stderr).all()
