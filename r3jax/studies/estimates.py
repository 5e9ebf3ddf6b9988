"""The two pure levels of a study: raw samples, and their summary."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike

from r3jax import devices, montecarlo
from r3jax.draws import as_key
from r3jax.studies import limits
from r3jax.studies.catalogue import Catalogue, stacked_values
from r3jax.studies.results import Samples, Study
from r3jax.studies.sampler import Plan, one_sample
from r3jax.studies.setting import as_setting


def sample(
    key: jax.Array,
    indices: ArrayLike | Sequence[int],
    *,
    sigma: ArrayLike | None = None,
    **setting: Any,
) -> Samples:
    """The raw samples that a study with the same key, σ and `Setting` has at these indices."""
    key = as_key(key)
    plan = as_setting(setting).plan(key)
    sampler = Partial(_raw_sample, plan, limits.checked_sigma(plan, key, sigma))
    chunk_size = limits.pace(plan, None, max(np.size(indices), 1)).chunk_size
    return montecarlo.draw(sampler, key, indices, chunk_size=chunk_size)


def study(
    key: jax.Array,
    *,
    samples: int,
    sigma: ArrayLike | None = None,
    histograms: bool | None = None,
    chunk_size: int | None = None,
    **setting: Any,
) -> Study:
    """Draw `samples` pairs of inputs, and summarise what a network does to them.

    It runs on all devices, in constant memory, and under `jit`, `vmap` and `grad`.

    Args:
        key: A JAX key. With a sample's index it fixes that sample.
        samples: How many pairs.
        sigma: The size of the noise. `pairs` of examples need none.
        histograms: Whether every block keeps histograms, which its quantiles need. By default they
            are kept as far as 32 MiB allow. The output's gain, log gain and statistics always have.
        chunk_size: Samples computed at once. It is sized from the network, and changes no result.
        **setting: The network, the pairs and your own statistics: see `Setting`.

    >>> result = study(jax.random.key(0), input_dim=16, widths=(32,), sigma=0.25, samples=10**5)
    >>> round(float(result.gain.mean), 2)
    0.95
    """
    key = as_key(key)
    plan = as_setting(setting).plan(key)
    size = limits.checked_sigma(plan, key, sigma)
    copies = devices.copies_under_vmap((plan, size, jax.random.key_data(key)))
    catalogue = limits.checked_catalogue(Catalogue.of(plan, histograms, copies), copies)
    pace = limits.pace(plan, chunk_size, samples, copies)
    sampler = Partial(stacked_values, plan, catalogue, size)
    own_code = [*plan.own_code, *(each.code for each in plan.statistics)]
    if devices.is_traced((sampler, key)) or any(code.may_hold_tracers for code in own_code):
        stacks = montecarlo.estimate(sampler, key, samples, chunk_size=pace.chunk_size)
    else:
        stacks = montecarlo.estimate_eagerly(sampler, key, samples, **pace._asdict())
    result = Study(stacks, catalogue)
    if not devices.is_traced(result):
        result.warn_of_failures()
    return result


def _raw_sample(plan: Plan, sigma: jax.Array, key: jax.Array) -> Samples:
    x, delta, blocks, at_output = one_sample(plan, sigma, key)
    statistics = {each.name: at_output[each.name][0] for each in plan.statistics}
    of_blocks = blocks if plan.subject.widths else None
    return Samples(x, delta, blocks.gain[-1], blocks.log_gain[-1], statistics, of_blocks)
