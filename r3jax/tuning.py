"""All that r3jax does differently on a CPU. Each function names its plain JAX form too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from r3jax import devices

_CACHED_VALUES = 2**19  # in one core's cache
_ACCELERATOR_VALUES = 2**27
_CACHED_CHUNK_BYTES = 2**20
_MATRIX_ROWS = 512  # a product with shared weights needs about this many rows to be efficient


_is_allowed = True


def is_on() -> bool:
    return _is_allowed and jax.default_backend() == "cpu"


@contextmanager
def plain_jax() -> Iterator[None]:
    """A scope in which a CPU runs the plain forms, as accelerators do. It drops compiled code."""
    global _is_allowed
    _is_allowed = False
    jax.clear_caches()
    try:
        yield
    finally:
        _is_allowed = True
        jax.clear_caches()


def choose(*arguments: Any, cpu: Callable[..., Any], plain: Callable[..., Any]) -> Any:
    """Call one of two equal functions, by the platform that the program is compiled for."""
    if not is_on():
        return plain(*arguments)
    return lax.platform_dependent(*arguments, cpu=cpu, default=plain)


def in_one_pass(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Two float32 arrays that share most of their work, which a CPU would do once for each."""

    def as_one_complex_array(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
        both = lax.optimization_barrier(lax.complex(a, b))
        return both.real, both.imag

    return choose(a, b, cpu=as_one_complex_array, plain=lambda a, b: (a, b))


def stored(tree: Any) -> Any:
    """Arrays that are used many times, and that a CPU would compute again at each use."""
    return choose(tree, cpu=lax.optimization_barrier, plain=lambda tree: tree)


def over_rows(
    function: Callable[[jax.Array], jax.Array], rows: jax.Array, values_a_row: int
) -> jax.Array:
    """`function(rows)`, in groups whose values stay in a CPU's cache or an accelerator's memory."""

    def in_groups(values_at_once: int, rows: jax.Array) -> jax.Array:
        size = max(values_at_once // max(values_a_row, 1), 1)
        if len(rows) < 2 * size:
            return function(rows)

        def write(group: jax.Array, out: jax.Array) -> jax.Array:
            # Slices are clamped, so the last group overlaps the one before it.
            part = function(lax.dynamic_slice_in_dim(rows, group * size, size))
            return lax.dynamic_update_slice_in_dim(out, part, group * size, 0)

        like = jax.eval_shape(function, rows)
        return lax.fori_loop(0, -(-len(rows) // size), write, jnp.empty(like.shape, like.dtype))

    return choose(
        rows, cpu=partial(in_groups, _CACHED_VALUES), plain=partial(in_groups, _ACCELERATOR_VALUES)
    )


def over_problems(solve: Callable[[Any], Any], problems: jax.Array) -> Any:
    """`vmap`. A CPU takes one at a time, so that its arrays stay in cache through all its steps."""
    return choose(problems, cpu=partial(lax.map, solve), plain=jax.vmap(solve))


def threads() -> int:
    """How many programs to run at once. XLA runs a cache-sized one on a single core."""
    return devices.cores() if is_on() and jax.device_count() == 1 else 1


def samples_at_once(working_bytes: int, all_bytes: int, shares_matrices: bool) -> int:
    """A power of two of samples, which take a sixteenth of a device's memory at most.

    On a CPU, the bytes that they work on at one time also fit a core's cache.
    """
    count = min(devices.memory() // 16 // all_bytes, 2**18)
    if is_on():
        cached = max(_CACHED_CHUNK_BYTES // working_bytes, _MATRIX_ROWS * shares_matrices)
        count = min(count, cached, 2**12, 2**27 // all_bytes)
    return 1 << (max(count, 1).bit_length() - 1)


def chunks_a_call(chunk_bytes: int) -> int:
    """How many chunks of samples take a fraction of a second, after which Ctrl-C can act."""
    return max(2**28 // chunk_bytes, 1) if is_on() else 64


def replicas_at_once(values_a_replica: int) -> int:
    if is_on():
        return min(max(2**16 // values_a_replica, 8), 128)
    return max(devices.memory() // (1024 * values_a_replica), 8)


def seeds_gain_from_vmap() -> bool:
    return not is_on()


def has_bfloat16_for_products_only() -> bool:
    """A CPU does all else in float32, convolutions too, so more bfloat16 only adds conversions."""
    return is_on()


def is_slow_in_a_loop(program: Any) -> bool:
    """Inside a compiled loop, a CPU is many times slower at JAX's gradient of a convolution."""
    return is_on() and "conv_general_dilated" in str(program)


@cache
def outermost_jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for a call from plain Python, where XLA can be told to use all of AVX-512."""
    wide = {"xla_cpu_prefer_vector_width": 512} if is_on() else None
    return jax.jit(function, compiler_options=wide, **options)
