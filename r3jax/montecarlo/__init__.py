"""Vmap a sampler in chunks, and keep only summaries that can be merged."""

from r3jax.montecarlo.bins import QUANTILE_ERROR
from r3jax.montecarlo.engine import MAX_SAMPLES, draw, empty, estimate, estimate_eagerly, sample_key
from r3jax.montecarlo.summary import Summary, merge, summarise

__all__ = [
    "MAX_SAMPLES",
    "QUANTILE_ERROR",
    "Summary",
    "draw",
    "empty",
    "estimate",
    "estimate_eagerly",
    "merge",
    "sample_key",
    "summarise",
]
