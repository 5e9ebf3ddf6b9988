"""The families from which a block's weights are drawn. Each has E‖Wq‖² = ‖q‖²."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp

from r3jax import draws
from r3jax.errors import InputError, one_of, real_number
from r3jax.r3net import transforms
from r3jax.r3net.vectors import along_and_across, divide, norm, squared_norm
from r3jax.r3net.weights import FastWeights, Weights, multiply

Pair = tuple[jax.Array, jax.Array]


class Family(ABC):
    """A distribution of n × m weights. A frozen dataclass with `draw` is a family of your own."""

    is_isometry: ClassVar[bool] = False  # whether WᵀW = I, which needs n ≥ m
    is_isotropic: ClassVar[bool] = (
        False  # whether rotating W changes nothing: the closed forms hold
    )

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
        z, dz = multiply(self.draw(key, n, len(q)), jnp.stack([q, dq]))
        return z, dz

    def values_held(self, n: int, m: int) -> int:
        """About how many values `multiply_pair` holds at once."""
        return 2 * n * m

    def __str__(self) -> str:
        return next((name for name, family in FAMILIES.items() if family == self), repr(self))


@dataclass(frozen=True)
class Gaussian(Family):
    """Independent N(0, 1/n) entries."""

    is_isotropic = True

    def draw(self, key: jax.Array, n: int, m: int) -> Weights:
        return draws.normal(key, (n, m)) / math.sqrt(n)

    def multiply_pair(self, key: jax.Array, n: int, q: jax.Array, dq: jax.Array) -> Pair:
        # W maps the plane of q and Δq by two columns, and those are independent normal vectors.
        length, along, across = (each / math.sqrt(n) for each in along_and_across(q, dq))
        u, v = draws.normal_pair(key, n)
        return length * u, along * u + across * v

    def values_held(self, n: int, m: int) -> int:
        return 0


@dataclass(frozen=True)
class Orthonormal(Family):
    """Uniformly random orthonormal columns."""

    is_isometry = is_isotropic = True

    def draw(self, key: jax.Array, n: int, m: int) -> Weights:
        basis, triangle = jnp.linalg.qr(draws.normal(key, (n, m)))
        return jnp.where(triangle.diagonal()[None] < 0, -basis, basis)  # QR's own signs are biased

    def multiply_pair(self, key: jax.Array, n: int, q: jax.Array, dq: jax.Array) -> Pair:
        length, along, across = along_and_across(q, dq)
        u, v = draws.normal_pair(key, n)
        u = u * jax.lax.rsqrt(squared_norm(u))
        v = v - (u * v).sum() * u
        dz = along * u + (divide(across, norm(v), 0) * v if n > 1 else 0)
        # Nearly parallel draws leave v short of orthogonal, so the norm is set once more.
        return length * u, dz * divide(norm(dq), norm(dz), 0)

    def values_held(self, n: int, m: int) -> int:
        return 0


@dataclass(frozen=True)
class Rademacher(Family):
    """Independent entries ±1/√n, from one random bit each."""

    def draw(self, key: jax.Array, n: int, m: int) -> Weights:
        bits = self._words(key, n, m)[:, None] >> jnp.arange(32, dtype=jnp.uint32)[None, :, None]
        return jnp.where(bits & 1 == 1, -1.0, 1.0).reshape(-1, n)[:m].T.astype(float) / math.sqrt(n)

    def multiply_pair(self, key: jax.Array, n: int, q: jax.Array, dq: jax.Array) -> Pair:
        words = jax.lax.optimization_barrier(self._words(key, n, m := len(q)))

        def times(x: jax.Array) -> jax.Array:
            x = jnp.pad(x / math.sqrt(n), (0, -m % 32)).reshape(-1, 32, 1)
            # Written out, the 32 bits of a word fuse into one pass that never holds W.
            terms = (
                jnp.where(words & jnp.uint32(1 << bit), -x[:, bit], x[:, bit]) for bit in range(32)
            )
            return jax.lax.optimization_barrier(sum(terms, jnp.zeros(words.shape, x.dtype))).sum(0)

        z, dz = jax.vmap(times)(jnp.stack([q, dq]))
        return z, dz

    def values_held(self, n: int, m: int) -> int:
        return 4 * n * -(-m // 32)

    @staticmethod
    def _words(key: jax.Array, n: int, m: int) -> jax.Array:
        return draws.words(key, -(-m // 32) * n)[0].reshape(-1, n)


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
        # Without the barrier, XLA draws each sign again wherever it is used.
        return FastWeights(jax.lax.optimization_barrier(signs.astype(float)), self.transform, n)

    def values_held(self, n: int, m: int) -> int:
        return 8 * n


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


def as_family(weights: str | Family) -> Family:
    return (
        weights if isinstance(weights, Family) else FAMILIES[one_of("weights", weights, FAMILIES)]
    )
