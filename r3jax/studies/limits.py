"""What a study can do: how many samples fit at once, and which σ its arithmetic can resolve."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr

from r3jax import devices
from r3jax.errors import InputError, first_line, whole_number
from r3jax.r3net.network import drawing_bytes
from r3jax.r3net.vectors import divide
from r3jax.studies.perturbations import WorstCase, draw_input, draw_noise
from r3jax.studies.sampler import Plan, output_of

SMALLEST_SIGMA, LARGEST_SIGMA = 1e-24, 1e24

_CACHE_BYTES = 2**20
_MATRIX_ROWS = 512  # a product with shared weights needs about this many rows to be efficient
_ROUNDINGS = 100  # a difference this many roundings wide has a gain that is right to 0.1%


class Pace(NamedTuple):
    chunk_size: int  # samples computed at once
    chunks_a_call: int  # chunks between two returns to Python


def pace(plan: Plan, chunk_size: int | None) -> Pace:
    """Chunks that fit a CPU core's cache, or a sixteenth of an accelerator's memory."""
    size = _bytes_a_sample(plan)
    chunk_size = _chunk_size(plan, size, chunk_size)
    return Pace(chunk_size, max(2**28 // (chunk_size * size), 1) if devices.on_cpu() else 64)


def _chunk_size(plan: Plan, size: int, wanted: int | None) -> int:
    if wanted is not None:
        wanted = whole_number("chunk_size", wanted)
        devices.check_fits(f"a chunk of {wanted} samples", wanted * size, "leave chunk_size out")
        return wanted
    devices.check_fits(
        "one sample", size, "narrow the network, or use Gaussian, orthonormal or fast weights"
    )
    roomy = devices.memory() // 16
    if not devices.on_cpu():
        count = min(roomy // size, 2**18)
    elif plan.is_function or any(isinstance(w, jax.Array) for w in plan.network or ()):
        count = max(_CACHE_BYTES // size, min(_MATRIX_ROWS, min(roomy, 2**27) // size))
    else:
        count = _CACHE_BYTES // size
    return 1 << (max(min(count, 2**12) if devices.on_cpu() else count, 1).bit_length() - 1)


def checked_sigma(plan: Plan, key: jax.Array, sigma: Any) -> jax.Array:
    """Refuse a σ that cannot be resolved. Under `jit` or `vmap` it and the results become NaN."""
    if np.ndim(sigma) or isinstance(sigma, str) or sigma is None:
        raise InputError(
            f"sigma must be one number, not {sigma!r:.40}: use r3jax.sweep or jax.vmap for several"
        )
    if (
        not isinstance(sigma, jax.core.Tracer)
        and not SMALLEST_SIGMA <= float(sigma) <= LARGEST_SIGMA
    ):
        raise InputError(
            f"sigma must be positive, from {SMALLEST_SIGMA:g} to {LARGEST_SIGMA:g}, not {sigma}"
        )
    floor = _resolution(plan, key) if plan.is_function else SMALLEST_SIGMA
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
def _resolution(plan: Plan, key: jax.Array) -> jax.Array:
    """The σ at which the noise, or the change that it causes, is `_ROUNDINGS` roundings wide."""

    def pilot(key: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        input_key, noise_key = jax.random.split(key)
        x = draw_input(plan.inputs, input_key, plan.shape)
        return x, draw_noise(plan.noise, noise_key, x), output_of(plan.network, x)

    x, noise, y = jax.vmap(pilot)(jax.random.split(key, 32))
    eps = max(
        jnp.finfo(each.dtype).eps for each in (x, y) if jnp.issubdtype(each.dtype, jnp.floating)
    )
    size = jnp.linalg.norm(jnp.where(noise == 0, 0, x).ravel())
    as_large = divide(size, jnp.linalg.norm(noise.ravel()), 0)
    moved = jax.vmap(lambda each: output_of(plan.network, each))(x + as_large * noise)
    y, moved = y.astype(float), moved.astype(float)
    offset = divide(jnp.linalg.norm(y), jnp.linalg.norm(moved - y), 1)
    return _ROUNDINGS * float(eps) * as_large * jnp.fmax(offset, 1)


def _bytes_a_sample(plan: Plan) -> int:
    searches = isinstance(plan.noise, WorstCase)
    values = 6 * math.prod(plan.shape)
    if plan.is_function:
        values += 4 * _values_in(_traced(plan))
    elif searches:
        values += sum(24 * n for n, _ in plan.blocks)
        values += drawing_bytes(plan.family, plan.blocks) // 4 if plan.family else 0
    else:
        held = plan.family.values_held if plan.family else lambda n, m: 0
        values += max(8 * n + held(n, m) for n, m in plan.blocks)
    return values * jnp.dtype(jnp.result_type(float)).itemsize


def _traced(plan: Plan) -> Jaxpr:
    try:
        return jax.make_jaxpr(lambda x: output_of(plan.network, x))(jnp.zeros(plan.shape)).jaxpr
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"the function fails on one input of shape {plan.shape} ({first_line(error):.200}): "
            "give a JAX function of one input, with no batch axis"
        ) from error


def _values_in(jaxpr: Jaxpr) -> int:
    """The largest array that depends on the input. Those made from weights alone are shared."""
    varying, largest = set(jaxpr.invars), 0
    for equation in jaxpr.eqns:
        if any(not hasattr(each, "val") and each in varying for each in equation.invars):
            varying.update(equation.outvars)
            inner = (
                each.jaxpr for each in equation.params.values() if isinstance(each, ClosedJaxpr)
            )
            sizes = (math.prod(getattr(each.aval, "shape", ())) for each in equation.outvars)
            largest = max(largest, *sizes, *map(_values_in, inner), 0)
    return largest
