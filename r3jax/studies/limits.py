"""What a study can do: how many samples fit at once, and which σ its arithmetic can resolve."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from r3jax import devices, montecarlo, tuning
from r3jax.errors import InputError, whole_number
from r3jax.r3net.vectors import divide
from r3jax.studies.catalogue import Catalogue
from r3jax.studies.sampler import Plan
from r3jax.studies.sources import ExamplePairs
from r3jax.studies.subjects import Function

SMALLEST_SIGMA, LARGEST_SIGMA = 1e-24, 1e24

_ROUNDINGS = 100  # a difference this many roundings wide has a gain that is right to 0.1%
_VALUES_A_BLOCK = 32  # its six quantities and its key, as they are stacked and summarised
_COPIES_OF_SUMMARIES = 4


class Pace(NamedTuple):
    chunk_size: int  # samples computed at once
    chunks_a_call: int  # chunks between two returns to Python


def pace(plan: Plan, chunk_size: int | None, samples: Any, copies: int = 1) -> Pace:
    """A chunk is no larger than the job, and all hosts agree on its size."""
    working, total = bytes_a_sample(plan)
    if chunk_size is not None:
        chunk_size = whole_number("chunk_size", chunk_size)
        devices.check_fits(f"a chunk of {chunk_size} samples", chunk_size * total, "leave it out")
    else:
        advice = "narrow the network, or use Gaussian, orthonormal or fast weights"
        devices.check_fits("one sample", total, advice)
        samples = whole_number("samples", samples, maximum=montecarlo.MAX_SAMPLES)
        share = -(-samples // jax.device_count())
        chunk_size = tuning.samples_at_once(working, copies * total, plan.subject.shares_matrices)
        chunk_size = devices.least_on_any_host(min(chunk_size, 1 << (share - 1).bit_length()))
    return Pace(chunk_size, tuning.chunks_a_call(chunk_size * total))


def bytes_a_sample(plan: Plan) -> tuple[int, int]:
    """What one block of one sample works on, and what the whole sample holds."""
    shape, itemsize = plan.source.shape, jnp.dtype(jnp.result_type(float)).itemsize
    working = 6 * math.prod(shape) + plan.subject.values_held(shape, plan.source.searches)
    return itemsize * working, itemsize * (working + _VALUES_A_BLOCK * len(plan.subject.widths))


def checked_catalogue(catalogue: Catalogue, copies: int = 1) -> Catalogue:
    size = _COPIES_OF_SUMMARIES * copies * catalogue.size
    devices.check_fits("this study's histograms", size, "leave histograms out, or vmap over less")
    return catalogue


def checked_sigma(plan: Plan, key: jax.Array, sigma: Any) -> jax.Array:
    """Refuse a σ that cannot be resolved. Under `jit` or `vmap` it and the results become NaN."""
    if isinstance(plan.source, ExamplePairs):
        if sigma is not None:
            raise InputError("pairs of examples have no noise: leave sigma out")
        return jnp.ones(())
    if np.ndim(sigma) or isinstance(sigma, str) or sigma is None:
        raise InputError(
            f"sigma must be one number, not {sigma!r:.40}: use r3jax.sweep or jax.vmap for several"
        )
    is_known = not isinstance(sigma, jax.core.Tracer)
    if is_known and not SMALLEST_SIGMA <= float(sigma) <= LARGEST_SIGMA:
        raise InputError(
            f"sigma must be positive, from {SMALLEST_SIGMA:g} to {LARGEST_SIGMA:g}, not {sigma}"
        )
    if is_known and not isinstance(plan.subject, Function):
        return jax.device_put(np.asarray(sigma, jnp.result_type(float)))
    floor = SMALLEST_SIGMA
    if isinstance(plan.subject, Function):
        floor = _resolution(plan.source, plan.subject, key)
    sigma = jnp.asarray(sigma, float)
    if isinstance(resolved := (sigma >= floor) & (sigma <= LARGEST_SIGMA), jax.core.Tracer):
        return jnp.where(resolved, sigma, jnp.nan)
    if not resolved:
        raise InputError(
            f"sigma {sigma:g} is below {floor:.1g}, where the function's difference is lost in "
            "rounding: raise sigma, or compute in float64 with jax_enable_x64"
        )
    return sigma


@jax.jit
def _resolution(source: Any, function: Function, key: jax.Array) -> jax.Array:
    """The σ at which the noise, or the change that it causes, is `_ROUNDINGS` roundings wide."""

    def pilot(key: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        x, noise = source.draw(jax.random.split(key), jnp.ones(()), lambda x, delta: 0 * x.sum())
        return x, noise, function.output(x)

    x, noise, y = jax.vmap(pilot)(jax.random.split(key, 32))
    floats = (each.dtype for each in (x, y) if jnp.issubdtype(each.dtype, jnp.floating))
    eps = max(float(jnp.finfo(dtype).eps) for dtype in floats)
    size = jnp.linalg.norm(jnp.where(noise == 0, 0, x).ravel())
    as_large = divide(size, jnp.linalg.norm(noise.ravel()), 0)
    y, moved = y.astype(float), jax.vmap(function.output)(x + as_large * noise).astype(float)
    offset = divide(jnp.linalg.norm(y), jnp.linalg.norm(moved - y), 1)
    return jnp.nan_to_num(_ROUNDINGS * eps * as_large * jnp.fmax(offset, 1), posinf=0)
