"""Normal and sign draws for the inner loop of a study.

On a CPU, `jax.random` runs its generator as a loop that XLA cannot fuse, throws half of the bits
away, and spends 32 bits on a coin. These draws use the same generator (Threefry-2x32 with 20
rounds; Salmon et al., 2011), seeded by any JAX key, without those costs.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from r3jax import tuning
from r3jax.errors import InputError

_ROTATIONS = ((17, 29, 16, 24), (13, 15, 26, 6))
_PARITY = np.uint32(0x1BD11BDA)
# Taylor's series of sin(πx/2) / x in x², highest term first. Its error on [−1, 1] is under 6e-8.
_SINE = [
    (-1) ** k * (math.pi / 2) ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(5, -1, -1)
]


def is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)


def as_key(key: Any) -> jax.Array:
    """A typed key from a typed or an old-style one."""
    dtype = getattr(key, "dtype", None)
    if dtype == np.uint32 and key.ndim == 1:
        return jax.random.wrap_key_data(key)
    if not is_key(key) or key.ndim:
        raise InputError("key must be one JAX key: make it with jax.random.key(seed)")
    return key


def as_threefry(key: Any) -> jax.Array:
    """A Threefry key from any. What other generators give under `vmap` depends on the batch."""
    data = jax.random.key_data(as_key(key))
    key = jax.random.wrap_key_data(data[:2], impl="threefry2x32")
    for at in range(2, len(data)):
        key = jax.random.fold_in(key, data[at])
    return key


def describe_key(key: jax.Array) -> dict[str, Any]:
    """A key as plain values, for a result file."""
    return {"generator": str(jax.random.key_impl(key)), "key": jax.random.key_data(key).tolist()}


def words(key: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """Two arrays of `count` random uint32 values."""
    data = jax.random.key_data(key)
    seed = data if len(data) == 2 else jax.random.bits(key, (2,), jnp.uint32)
    return _threefry(seed[0], seed[1], jnp.arange(count, dtype=jnp.uint32))


def fold_in(key: jax.Array, number: jax.Array) -> jax.Array:
    """`jax.random.fold_in` for a Threefry key, and a uint32 or an array of them."""
    seed = jax.random.key_data(key)
    data = jnp.stack(tuning.stored(_threefry(seed[0], seed[1], number)), -1)
    return jax.random.wrap_key_data(data, impl="threefry2x32")


def split(key: jax.Array, count: int) -> jax.Array:
    """`jax.random.split` for a Threefry key."""
    return fold_in(key, jnp.arange(count, dtype=jnp.uint32))


@jax.jit
def _threefry(first: jax.Array, second: jax.Array, counters: jax.Array) -> tuple[Any, Any]:
    schedule = (first, second, first ^ second ^ _PARITY)
    a, b = first, second + counters
    for group in range(1, 6):
        for shift in _ROTATIONS[group % 2]:
            a += b
            b = ((b << shift) | (b >> (32 - shift))) ^ a
        a, b = a + schedule[group % 3], b + schedule[(group + 1) % 3] + group
    return a, b


def normal_pair(key: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """Two arrays of `count` standard normals, by the Box–Muller transform."""
    if jax.config.jax_enable_x64:
        u, v = jax.random.normal(key, (2, count))
        return u, v
    a, b = words(key, count)
    uniform = jnp.minimum((a | 1).astype(jnp.float32) * 2.0**-32, 1 - 2.0**-24)
    radius = jnp.sqrt(-2 * jnp.log(uniform))
    # The angle stays an integer until here, so that both results are finely spaced around 0.
    angle = lax.bitcast_convert_type(b | 1, jnp.int32)
    sine, cosine = _quarter_sine(angle), _quarter_sine(2**31 - 1 - jnp.abs(angle) + 1)
    return tuning.in_one_pass(radius * sine, jnp.where(a & 1 == 1, radius, -radius) * cosine)


def normal(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Standard normals."""
    size = math.prod(shape)
    return jnp.concatenate(normal_pair(key, -(-size // 2)))[:size].reshape(shape)


def _quarter_sine(angle: jax.Array) -> jax.Array:
    """sin(π/2 · angle / 2³¹). XLA's own sine is twice as slow as all the rest of a draw."""
    x = angle.astype(jnp.float32) * 2.0**-31
    total: Any = 0.0
    for coefficient in _SINE:
        total = total * (x * x) + coefficient
    return x * total
