"""Run a sampler over a range of sample indices, in constant memory, on all devices."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec
from jax.tree_util import Partial
from jax.typing import ArrayLike

from r3jax import devices, tuning
from r3jax.draws import as_threefry, fold_in
from r3jax.errors import InputError, whole_number
from r3jax.montecarlo.pool import Pool, is_binned
from r3jax.montecarlo.summary import Binned, merge

# Maps one key to a pytree of arrays. As a `jax.tree_util.Partial`, its arrays are arguments of
# the compiled program, and may change without a new compilation.
Sampler = Callable[[jax.Array], Any]

MAX_SAMPLES = 10**13

# Samples are summarised a block at a time.
_BLOCK_SAMPLES, _BLOCK_VALUES = 2**15, 2**21


class _Shape(NamedTuple):
    blocks: int | None  # None leaves their number to the count, which `grad` cannot follow
    chunks_a_block: int
    chunk_size: int


def sample_key(key: jax.Array, index: ArrayLike) -> jax.Array:
    """The key of the sample with this 64-bit index."""
    return _key_of(as_threefry(key), *_index_words(index))


def draw(
    sampler: Sampler, key: jax.Array, indices: ArrayLike | Sequence[int], *, chunk_size: int = 1024
) -> Any:
    """The sampler's raw values at the given indices, whose axes come first."""
    high, low = _index_words(indices)
    chunk_size = min(whole_number("chunk_size", chunk_size), max(low.size, 1))
    return _draw(_as_pytree(sampler), as_threefry(key), high, low, chunk_size)


def estimate(
    sampler: Sampler, key: jax.Array, samples: int, *, start: int = 0, chunk_size: int = 1024
) -> Any:
    """A `Summary` of each of the sampler's arrays, over `samples` indices from `start`.

    It works under `jit`, `vmap` and `grad`. The chunk size and the number of devices change the
    result by rounding alone.
    """
    samples, start, chunk_size = _checked(samples, start, chunk_size)
    sampler, key = _as_pytree(sampler), as_threefry(key)
    share = -(-samples // jax.device_count())
    chunk_size = math.ceil(share / math.ceil(share / chunk_size))
    chunks = math.ceil(share / chunk_size)
    blocks = math.ceil(chunks / _chunks_a_block(sampler, key, chunk_size))
    shape = _Shape(blocks, math.ceil(chunks / blocks), chunk_size)
    return _estimate_fixed(sampler, key, _ranges(start, samples), shape)


def estimate_eagerly(
    sampler: Sampler,
    key: jax.Array,
    samples: int,
    *,
    start: int = 0,
    chunk_size: int = 1024,
    chunks_a_call: int = 256,
) -> Any:
    """`estimate`, outside JAX's transformations: quicker, and compiled once for all counts.

    It returns to Python after `chunks_a_call` chunks on each core or device, so that Ctrl-C works.
    """
    samples, start, chunk_size = _checked(samples, start, chunk_size)
    sampler, key = _as_pytree(sampler), as_threefry(key)
    workers = tuning.threads()
    most = min(chunks_a_call * chunk_size, 2**30) * jax.device_count()
    calls = workers * math.ceil(samples / (most * workers))
    size = chunk_size * math.ceil(samples / (calls * chunk_size))
    shape = _Shape(None, min(_chunks_a_block(sampler, key, chunk_size), chunks_a_call), chunk_size)
    traced = tuning.outermost_jit(_estimate, static_argnums=3).trace(
        sampler, key, _ranges(0, 1), shape
    )
    program = traced.lower().compile()

    def part(first: int) -> Any:
        ranges = _ranges(start + first, min(size, samples - first))
        return jax.block_until_ready(program(sampler, key, ranges))

    with ThreadPoolExecutor(workers) as pool:
        waves = (
            pool.map(part, range(first, min(first + workers * size, samples), size))
            for first in range(0, samples, workers * size)
        )
        return reduce(merge, (each for wave in waves for each in wave))


def _checked(samples: int, start: int, chunk_size: int) -> tuple[int, int, int]:
    return (
        whole_number("samples", samples, maximum=MAX_SAMPLES),
        whole_number("start", start, 0, 2**64 - MAX_SAMPLES),
        whole_number("chunk_size", chunk_size, maximum=2**24),
    )


def _chunks_a_block(sampler: Partial, key: jax.Array, chunk_size: int) -> int:
    values = sum(leaf.size for leaf in jax.tree.leaves(_binned_values.eval_shape(sampler, key)))
    return max(min(_BLOCK_SAMPLES, _BLOCK_VALUES // max(values, 1)) // chunk_size, 1)


def _as_pytree(sampler: Sampler) -> Partial:
    return sampler if isinstance(sampler, Partial) else Partial(sampler)


def _index_words(indices: Any) -> tuple[Any, Any]:
    """The high and low 32 bits of indices. JAX has no 64-bit integers by default."""
    if isinstance(indices, jax.core.Tracer):
        return (indices >> 16 >> 16).astype(jnp.uint32), indices.astype(jnp.uint32)
    indices = np.asarray(indices)
    if indices.dtype.kind not in "iuf" or np.any((indices < 0) | (indices % 1 != 0)):
        raise InputError("sample indices must be whole numbers from 0 to 2⁶⁴ − 1")
    high, low = np.divmod(indices.astype(np.uint64), np.uint64(2**32))
    return high.astype(np.uint32), low.astype(np.uint32)


def _key_of(key: jax.Array, high: jax.Array, low: jax.Array) -> jax.Array:
    return fold_in(fold_in(key, high), low)


@partial(jax.jit, static_argnums=4)
def _draw(sampler: Partial, key: jax.Array, high: Any, low: Any, chunk_size: int) -> Any:
    # Padded to whole chunks, since a shorter last one would be compiled apart.
    chunks = jnp.pad(
        jnp.stack([high.ravel(), low.ravel()], 1), [(0, -low.size % chunk_size), (0, 0)]
    )
    one_chunk = jax.vmap(lambda index: sampler(_key_of(key, *index)))
    values = lax.map(one_chunk, chunks.reshape(-1, chunk_size, 2))
    return jax.tree.map(
        lambda a: lax.collapse(a, 0, 2)[: low.size].reshape(low.shape + a.shape[2:]), values
    )


def _ranges(start: int, samples: int) -> np.ndarray:
    """[devices, 2, 2]: the first index and the count of each device, in high and low words."""
    count = jax.device_count()
    cuts = np.array([start + samples * device // count for device in range(count + 1)], np.uint64)
    return np.stack(_index_words(np.stack([cuts[:-1], np.diff(cuts)], 1)), -1)


def _estimate(sampler: Partial, key: jax.Array, ranges: jax.Array, shape: _Shape) -> Any:
    if jax.device_count() == 1:
        pool = _on_one_device(sampler, key, ranges[0], shape)
    else:
        pool = _on_all_devices(sampler, key, ranges, shape)
    return pool.summaries(_binned_values.eval_shape(sampler, key))


def _on_all_devices(sampler: Partial, key: jax.Array, ranges: jax.Array, shape: _Shape) -> Pool:
    def share(sampler: Partial, key: jax.Array, ranges: jax.Array) -> Pool:
        mine = _on_one_device(sampler, key, ranges[lax.axis_index(devices.AXIS)], shape)
        everyone, nothing = lax.all_gather(mine, devices.AXIS), Pool.of(_blank(sampler, key, 0))
        return lax.scan(lambda so_far, one: (so_far.plus(one), None), nothing, everyone)[0]

    whole = PartitionSpec()
    sharded = jax.shard_map(
        share, mesh=devices.mesh(), in_specs=whole, out_specs=whole, check_vma=False
    )
    return sharded(sampler, key, ranges)


_estimate_fixed = jax.jit(_estimate, static_argnums=3)


def _on_one_device(sampler: Partial, key: jax.Array, span: jax.Array, shape: _Shape) -> Pool:
    """`span` is the first index and the count, each as its high and its low word."""
    blocks, chunks, chunk_size = shape
    block_size = np.uint32(chunks * chunk_size)
    lanes = jnp.arange(chunk_size, dtype=jnp.uint32)

    @jax.checkpoint  # a gradient then stores no chunk's intermediate values
    def one_chunk(high: jax.Array, low: jax.Array) -> Any:
        lows = low + lanes
        keys = jax.vmap(partial(_key_of, key))(high + (lows < low), lows)
        return jax.vmap(partial(_binned_values, sampler), out_axes=-1)(keys)

    def add_block(_: jax.Array, state: Any) -> Any:
        so_far, (high, low), (left_high, left_low) = state
        wanted = jnp.where(left_high > 0, block_size, jnp.minimum(left_low, block_size))

        def add_chunk(chunk: jax.Array, values: Any) -> Any:
            at = chunk.astype(jnp.uint32) * np.uint32(chunk_size)
            new = one_chunk(high + (low + at < low), low + at)
            return jax.tree.map(partial(_write, at, at + lanes < wanted), values, new)

        needed = chunks if blocks else ((wanted + chunk_size - 1) // chunk_size).astype(int)
        values = lax.fori_loop(0, needed, add_chunk, _blank(sampler, key, chunks * chunk_size))
        next_index = (high + (low + wanted < low), low + wanted)
        left = (left_high - (left_low < wanted), left_low - wanted)
        return so_far.plus(Pool.of(values)), next_index, left

    first, count = map(tuple, span)
    steps = blocks or ((count[1] + block_size - 1) // block_size).astype(int)
    nothing = Pool.of(_blank(sampler, key, 0))
    return lax.fori_loop(0, steps, add_block, (nothing, first, count))[0]


def _write(at: jax.Array, wanted: jax.Array, values: jax.Array, new: jax.Array) -> jax.Array:
    new = jnp.where(jnp.broadcast_to(wanted, new.shape), new.astype(values.dtype), jnp.nan)
    return lax.dynamic_update_slice_in_dim(values, new, at, values.ndim - 1)


def _blank(sampler: Partial, key: jax.Array, count: int) -> Any:
    """Room for `count` samples along the last axis, all undefined."""

    def room(like: Any) -> jax.Array:
        return jnp.full((*like.shape, count), jnp.nan, jnp.promote_types(like.dtype, jnp.float32))

    return jax.tree.map(room, _binned_values.eval_shape(sampler, key))


@jax.jit
def _binned_values(sampler: Partial, key: jax.Array) -> Any:
    return jax.tree.map(Binned.of, sampler(key), is_leaf=is_binned)


@jax.jit
def empty(sampler: Partial, key: jax.Array) -> Any:
    """The summaries of no samples, which `merge` leaves others unchanged by."""
    key = as_threefry(key)
    return Pool.of(_blank(sampler, key, 0)).summaries(_binned_values.eval_shape(sampler, key))
