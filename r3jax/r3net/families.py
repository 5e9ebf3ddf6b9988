"""The families from which a block's weights are drawn. Each has E‖Wq‖² = ‖q‖²."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from r3jax import draws, tuning
from r3jax.errors import InputError, one_of, real_number
from r3jax.r3net import transforms
from r3jax.r3net.maps import FastWeights, Weights, as_map
from r3jax.r3net.vectors import along_and_across, divide, norm, squared_norm

Pair = tuple[jax.Array, jax.Array]


class Family(ABC):
    """A distribution of n × m weights. A frozen dataclass with `draw` is a family of your own."""

    is_isometry: ClassVar[bool] = False  # whether WᵀW = I, which needs n ≥ m
    is_isotropic: ClassVar[bool] = False  # whether rotating W changes nothing

    @abstractmethod
    def draw(self, key: jax.Array, n: int, m: int) -> Weights: ...

    def check(self, n: int, m: int) -> None:
        if self.is_isometry and n < m:
            raise InputError(
                f"{self} weights need n ≥ m, but a block of width {n} has {m} inputs: widen it "
                f"to {m} (a splitter doubles the next block's inputs)"
            )

    def multiply_pair(self, key: jax.Array, n: int, q: jax.Array, dq: jax.Array) -> Pair:
        """(Wq, WΔq) for one pair and a new W, which a family need not build."""
        z, dz = as_map(self.draw(key, n, len(q))).apply(jnp.stack([q, dq]))
        return z, dz

    def values_held(self, n: int, m: int) -> int:
        """About how many values `multiply_pair` holds at once."""
        return 2 * n * m

    def values_stored(self, n: int, m: int) -> int:
        """How many values `draw` gives."""
        return n * m

    def __str__(self) -> str:
        return next((name for name, family in FAMILIES.items() if family == self), repr(self))


class Isotropic(Family):
    """Rotating such a W changes nothing, so two normal vectors say where it sends a pair."""

    is_isotropic = True

    @abstractmethod
    def pair_from_normals(
        self, u: jax.Array, v: jax.Array, q: jax.Array, dq: jax.Array
    ) -> Pair: ...

    def multiply_pair(self, key: jax.Array, n: int, q: jax.Array, dq: jax.Array) -> Pair:
        return self.pair_from_normals(*draws.normal_pair(key, n), q, dq)

    def values_held(self, n: int, m: int) -> int:
        return 0


@dataclass(frozen=True)
class Gaussian(Isotropic):
    """Independent N(0, 1/n) entries."""

    def draw(self, key: jax.Array, n: int, m: int) -> Weights:
        return draws.normal(key, (n, m)) / math.sqrt(n)

    def pair_from_normals(self, u: jax.Array, v: jax.Array, q: jax.Array, dq: jax.Array) -> Pair:
        # W maps the plane of q and Δq by two columns, and those are independent normal vectors.
        length, along, across = (each / math.sqrt(len(u)) for each in along_and_across(q, dq))
        return length * u, along * u + across * v


@dataclass(frozen=True)
class Orthonormal(Isotropic):
    """Uniformly random orthonormal columns. For n < m, `draw` gives orthonormal rows."""

    is_isometry = True

    def draw(self, key: jax.Array, n: int, m: int) -> Weights:
        return orthonormalised(draws.normal(key, (n, m)))

    def pair_from_normals(self, u: jax.Array, v: jax.Array, q: jax.Array, dq: jax.Array) -> Pair:
        length, along, across = along_and_across(q, dq)
        u = u * jax.lax.rsqrt(squared_norm(u))
        v = v - tuning.stored(u * v).sum() * u
        dz = along * u + (divide(across, norm(v), 0) * v if len(u) > 1 else 0)
        # Nearly parallel draws leave v short of orthogonal, so the norm is set once more.
        return length * u, dz * divide(norm(dq), norm(dz), 0)


@dataclass(frozen=True)
class Rademacher(Family):
    """Independent entries ±1/√n, from one random bit each."""

    def draw(self, key: jax.Array, n: int, m: int) -> Weights:
        bits = self._words(key, n, m)[:, None] >> jnp.arange(32, dtype=jnp.uint32)[None, :, None]
        return jnp.where(bits & 1 == 1, -1.0, 1.0).reshape(-1, n)[:m].T.astype(float) / math.sqrt(n)

    def multiply_pair(self, key: jax.Array, n: int, q: jax.Array, dq: jax.Array) -> Pair:
        pair = jnp.pad(jnp.stack([q, dq]) / math.sqrt(n), [(0, 0), (0, -len(q) % 32)])
        words = jax.lax.optimization_barrier(self._words(key, n, len(q)))
        z, dz = tuning.choose(words, pair.reshape(2, -1, 32), cpu=_bit_by_bit, plain=_in_one_sum)
        return z, dz

    def values_held(self, n: int, m: int) -> int:
        return 4 * n * -(-m // 32)

    @staticmethod
    def _words(key: jax.Array, n: int, m: int) -> jax.Array:
        return draws.words(key, -(-m // 32) * n)[0].reshape(-1, n)


def _in_one_sum(words: jax.Array, pair: jax.Array) -> jax.Array:
    """The products of `[2, words, 32]` values with the signs that `[words, n]` words hold."""
    # Each of the pair has its own masks. A GPU's compiler would store signs that both share.
    masks = jax.lax.optimization_barrier(np.tile(1 << np.arange(32, dtype=np.uint32), (2, 1)))
    is_set = words[None, :, None, :] & masks[:, None, :, None] != 0
    return jnp.where(is_set, -pair[..., None], pair[..., None]).sum((1, 2))


def _bit_by_bit(words: jax.Array, pair: jax.Array) -> jax.Array:
    """`_in_one_sum` written out, which a CPU fuses into one pass that never holds W."""

    def times(x: jax.Array) -> jax.Array:
        columns = (x[:, bit, None] for bit in range(32))
        terms = (jnp.where(words & jnp.uint32(1 << bit), -c, c) for bit, c in enumerate(columns))
        return jax.lax.optimization_barrier(sum(terms, jnp.zeros(words.shape, x.dtype))).sum(0)

    return jax.vmap(times)(pair)


@dataclass(frozen=True)
class Bernoulli(Family):
    """Bernoulli(p) entries, centred and scaled to variance 1/n. At p = 1/2 they are Rademacher.

    Uncentred, as the paper's Remark 2 could be read, they are far from an isometry.
    """

    p: float = 0.25

    def __post_init__(self) -> None:
        real_number("p", self.p, minimum=1e-6, below=1)

    def draw(self, key: jax.Array, n: int, m: int) -> Weights:
        ones = draws.words(key, n * m)[0].reshape(n, m) < jnp.uint32(int(self.p * 2**32))
        return (ones.astype(float) - self.p) / math.sqrt(n * self.p * (1 - self.p))


@dataclass(frozen=True)
class _Fast(Family):
    random_signs: bool = False

    is_isometry = True
    transform: ClassVar[str]

    def check(self, n: int, m: int) -> None:
        if self.transform != "dct":
            transforms.check_power_of_two(self.transform, n)
        super().check(n, m)

    def draw(self, key: jax.Array, n: int, m: int) -> Weights:
        signs = jnp.where(draws.words(key, m)[0] & 1, -1, 1) if self.random_signs else jnp.ones(m)
        return FastWeights(tuning.stored(signs.astype(float)), self.transform, n)

    def values_held(self, n: int, m: int) -> int:
        return 8 * n

    def values_stored(self, n: int, m: int) -> int:
        return m


class DCT(_Fast):
    """The DCT-II of the zero-padded input, after a random sign for each input if asked."""

    transform = "dct"


class HaarWavelet(_Fast):
    """As `DCT`, with the Haar transform. The width is a power of two."""

    transform = "haar_wavelet"


class Hadamard(_Fast):
    """As `DCT`, with the Walsh–Hadamard transform. The width is a power of two."""

    transform = "hadamard"


FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "rademacher": Rademacher(),
    "bernoulli": Bernoulli(),
    "orthonormal": Orthonormal(),
    **{kind.transform: kind() for kind in (DCT, HaarWavelet, Hadamard)},
    **{f"signed_{kind.transform}": kind(True) for kind in (DCT, HaarWavelet, Hadamard)},
}


@jax.jit
def orthonormalised(w: jax.Array) -> jax.Array:
    """Gram–Schmidt on the columns of w or, if it has more columns than rows, on the rows."""
    if w.shape[0] < w.shape[1]:
        return orthonormalised(w.T).T
    basis, triangle = jnp.linalg.qr(w)
    return jnp.where(triangle.diagonal()[None] < 0, -basis, basis)  # QR's own signs are biased


def as_family(weights: str | Family) -> Family:
    return (
        weights if isinstance(weights, Family) else FAMILIES[one_of("weights", weights, FAMILIES)]
    )
