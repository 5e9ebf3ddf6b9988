import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from r3jax import montecarlo
from r3jax.montecarlo import merge, summarise

quick_summary = jax.jit(summarise)


@given(st.integers(0, 2**32 - 1), st.floats(-15, 8), st.floats(0.01, 2))
def test_merged_summaries_match_numpy(seed, decade, spread):
    rng = np.random.default_rng(seed)
    values = (10**decade * rng.lognormal(0, spread, 2000)).astype("f4")
    values[rng.random(2000) < 0.1] = np.nan
    summary = merge(quick_summary(values[:300]), quick_summary(values[300:]))
    known = values[~np.isnan(values)].astype(float)
    assert (summary.count, summary.min, summary.max) == (len(known), known.min(), known.max())
    assert summary.mean == pytest.approx(known.mean(), rel=1e-6, abs=0)
    assert summary.stderr == pytest.approx(known.std(ddof=1) / len(known) ** 0.5, rel=1e-4, abs=0)
    shares = [0, 0.0011, 0.2503, 0.5, 0.9007, 0.9993, 1]
    expected = np.quantile(known, shares, method="inverted_cdf")
    np.testing.assert_allclose(summary.quantile(shares), expected, rtol=montecarlo.QUANTILE_ERROR)
    counts, edges = summary.histogram(20)
    np.testing.assert_array_equal(counts, np.histogram(known, edges)[0])
    assert len(counts) <= 20


def test_equal_samples_have_no_error():
    summary = summarise(np.full(10**5, 0.1, "f4"))
    assert summary.mean == summary.quantile(0.3) == np.float32(0.1)
    assert 0 <= summary.stderr < 1e-9


def test_zeros_are_exact_and_values_outside_the_bins_are_nan():
    assert summarise([0.0, 0.0, 0.0, 1.0]).quantile(0.5) == 0
    assert np.isnan(summarise([-2.0, -1.0, 1.0]).quantile(0.5))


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
    np.testing.assert_array_equal(summary[1].bins.high, summarise(values[:, 1]).bins.high)
    np.testing.assert_array_equal(
        values[600], index_bits(montecarlo.sample_key(key, start + 600))["u"]
    )


def test_indices_that_differ_only_above_32_bits_differ(key):
    assert montecarlo.sample_key(key, 5) != montecarlo.sample_key(key, 5 + 2**32)
