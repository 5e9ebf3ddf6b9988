"""The mean gain and flips that a study should find at each block, where they are known."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from r3jax import montecarlo
from r3jax.r3net.closed_forms import expected_gain_and_flips, mean_gain_and_flips
from r3jax.studies.sampler import Plan, draw_pair
from r3jax.studies.subjects import NewWeights

_MOST_PAIRS, _LEAST_PAIRS, _MOST_VALUES = 2**16, 2**12, 2**24


def closed_forms(
    plan: Plan, key: jax.Array, sigma: jax.Array, samples: int
) -> dict[str, list[float]]:
    """They are exact at the first block, and then the limit of a wide network.

    For other pairs than Gaussian ones, each pair's form is averaged over the study's first pairs.
    """
    subject = plan.subject
    if not isinstance(subject, NewWeights) or not subject.family.is_isotropic:
        return {}
    if plan.source.searches or subject.activation.folding() is None:
        return {}
    size, depth = math.prod(plan.source.shape), len(subject.widths)
    if plan.source.is_standard:
        gain, flips = mean_gain_and_flips(size, sigma, depth, subject.activation)
    else:
        count = min(samples, _MOST_PAIRS, max(_MOST_VALUES // (size + depth), _LEAST_PAIRS))
        forms = montecarlo.draw(
            Partial(_of_one_pair, plan, sigma), key, range(count), chunk_size=256
        )
        gain, flips = np.ma.masked_invalid(np.asarray(forms, float)).mean(0).filled(np.nan)
    return {"gain": gain.tolist(), "flips": flips.tolist()}


def _of_one_pair(plan: Plan, sigma: jax.Array, key: jax.Array) -> jax.Array:
    x, delta, subject = draw_pair(plan, sigma, key)
    forms = expected_gain_and_flips(
        x.ravel(), delta.ravel(), len(subject.widths), subject.activation
    )
    return jnp.where(delta.any(), jnp.stack(forms), jnp.nan)
