from operator import attrgetter

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from r3jax import montecarlo
from r3jax.montecarlo import merge, summarise

quick_summary = jax.jit(summarise)


@given(
    st.integers(0, 2**32 - 1), st.floats(-15, 8), st.floats(0.01, 2), st.sampled_from([0, 0.3, 1])
)
def test_merged_summaries_match_numpy(seed, decade, spread, negative):
    rng = np.random.default_rng(seed)
    values = (10**decade * rng.lognormal(0, spread, 2000)).astype("f4")
    values[rng.random(2000) < negative] *= -1
    values[rng.random(2000) < 0.1] = np.nan
    summary = merge(quick_summary(values[:300]), quick_summary(values[300:]))
    known = values[~np.isnan(values)].astype(float)
    assert (summary.count, summary.min, summary.max) == (len(known), known.min(), known.max())
    assert summary.mean == pytest.approx(known.mean(), abs=1e-6 * np.abs(known).mean())
    assert summary.stderr == pytest.approx(known.std(ddof=1) / len(known) ** 0.5, rel=1e-4, abs=0)
    shares = [0, 0.0011, 0.2503, 0.5, 0.9007, 0.9993, 1]
    expected = np.quantile(known, shares, method="inverted_cdf")
    np.testing.assert_allclose(summary.quantile(shares), expected, rtol=montecarlo.QUANTILE_ERROR)
    counts, edges = summary.histogram(20)
    np.testing.assert_array_equal(counts, np.histogram(known, edges)[0])
    assert len(counts) <= 20


@pytest.mark.parametrize("most", [2, 4, 8, 100])
def test_values_on_an_edge_are_counted_as_numpy_counts_them(most):
    values = np.repeat(np.arange(-4, 5, dtype="f4"), np.arange(1, 10))
    counts, edges = quick_summary(values).histogram(most)
    np.testing.assert_array_equal(counts, np.histogram(values, edges)[0])


def test_a_summary_on_the_host_gives_the_same_figures_in_numpy(rng):
    values = rng.standard_normal((500, 5)).astype("f4")
    values[0, 1:3], values[:, 3], values[1:, 4] = (np.inf, -np.inf), np.nan, np.nan
    on_device = summarise(values)
    for figure in (
        *map(attrgetter, ("mean", "sd", "stderr", "resolved")),
        lambda s: s.quantile([0, 0.3, 0.9]),
    ):
        found = figure(jax.device_get(on_device))
        assert isinstance(found, np.ndarray)
        np.testing.assert_allclose(found, figure(on_device), rtol=1e-6)


def test_equal_samples_have_no_error():
    summary = summarise(np.full(10**5, 0.1, "f4"))
    assert summary.mean == summary.quantile(0.3) == np.float32(0.1)
    assert 0 <= summary.stderr < 1e-9


def test_zeros_are_exact_and_every_size_has_a_bin():
    assert summarise([-1.0, 0.0, 0.0, 0.0, 1e-20]).quantile([0.3, 0.7]).tolist() == [0, 0]
    assert summarise([1e-37, 1e-33, 1e30]).quantile(0.5) == pytest.approx(1e-33, rel=1 / 8, abs=0)


def test_a_failure_leaves_no_clean_mean():
    summary = summarise([1.0, 2.0, np.inf, np.nan])
    assert (summary.count, summary.failures, summary.max) == (2, 1, 2)
    assert np.isnan([summary.mean, summary.stderr, summary.quantile(0.5)]).all()
    assert "failures=1" in repr(summary)


@pytest.mark.parametrize("events", [0, 2, 500, 1000])
def test_a_share_has_the_exact_binomial_interval(events):
    expected = stats.binomtest(events, 1000).proportion_ci(0.99)
    np.testing.assert_allclose(summarise(np.arange(1000) < events).interval(0.99), expected)


def test_heavy_tails_are_unresolved(rng):
    assert summarise(rng.lognormal(0, [0.1, 1, 5], (10**5, 3))).resolved.tolist() == [1, 1, 0]


def test_counts_and_means_stay_right_past_two_to_the_32():
    part = summarise(np.linspace(0.5, 1.4, 1_000_003, dtype="f4"))
    total = jax.lax.fori_loop(1, 5001, lambda _, so_far: merge(so_far, part), part)
    assert total.count == total.histogram()[0].sum() == 5001 * 1_000_003
    assert total.mean == pytest.approx(float(part.mean), rel=2e-7)
    assert total.sd == pytest.approx(float(part.sd), rel=2e-6)


def index_bits(key):
    return {"u": jax.random.uniform(key, (2,))}


@pytest.mark.parametrize("estimate", [montecarlo.estimate, montecarlo.estimate_eagerly])
@pytest.mark.parametrize(("start", "chunk_size"), [(0, 7), (2**32 - 500, 64)])
def test_estimates_summarise_exactly_the_indexed_samples(key, estimate, start, chunk_size):
    values = np.asarray(montecarlo.draw(index_bits, key, np.arange(start, start + 40_001))["u"])
    summary = estimate(index_bits, key, 40_001, start=start, chunk_size=chunk_size)["u"]
    assert summary.count.tolist() == [40_001] * 2
    np.testing.assert_allclose(summary.mean, values.mean(0, dtype=float), rtol=1e-6)
    np.testing.assert_array_equal(summary[1].counts.high, summarise(values[:, 1]).counts.high)
    np.testing.assert_array_equal(
        values[600], index_bits(montecarlo.sample_key(key, start + 600))["u"]
    )


def test_indices_that_differ_only_above_32_bits_differ(key):
    assert montecarlo.sample_key(key, 5) != montecarlo.sample_key(key, 5 + 2**32)


def test_an_rbg_key_gives_samples_that_depend_on_their_index_alone():
    key = jax.random.key(0, impl="rbg")
    few, many = (montecarlo.draw(index_bits, key, range(9), chunk_size=n)["u"] for n in (2, 8))
    np.testing.assert_array_equal(few, many)
