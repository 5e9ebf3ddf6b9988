"""Flax NNX layers: the Random Neural Layer, and a quick dropout."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from r3jax import r3net, rnl
from r3jax.errors import one_of, real_number, whole_number
from r3jax.r3net.vectors import as_vectors

PARAMETRISATIONS = ("log", "projected")

# Keeps exp, and the sums and squares made from it, positive and finite in float32.
_LOG_LIMIT = 30.0
_START_LOG_SD = 1.25
_START_ROW_SUM = 8.0
_FASTEST = 25.0


class Rate(nnx.Param):
    """A parameter that `train` sets to 0 wherever an update made it negative."""

    @staticmethod
    def constrain(value: jax.Array) -> jax.Array:
        return jnp.maximum(value, 0)


class RNL(nnx.Module):
    """A = W⁺x / (W⁻x + M), with weights that no optimiser can make negative.

    Without `split`, negative inputs count as 0. `layer.params` gives W⁺, W⁻ and M.

    Args:
        in_features: m.
        out_features: n.
        split: Feed the layer [relu(x), relu(−x)], so that it takes any real x. W is then n × 2m.
        parametrisation: With "log", W = (8 / m) · exp(speed · θ) for the trained θ, and W starts
            log-normal. With "projected", as in the poster, W = max(θ, 0) starts from U(0, 0.2).
        speed: How much faster log W moves than θ. At the default, √m up to 25, θ moves the output
            about as much as a linear layer's weight does, so one learning rate suits both.
        m: The service rate M, which is fixed.
        dtype: The type to compute in. Parameters stay in float32.
    """

    _precomputed: Any = None
    _observer: Any = None
    inner: Any = staticmethod(jnp.inner)

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        split: bool = False,
        parametrisation: str = "log",
        speed: float | None = None,
        m: float = 1.0,
        dtype: Any = None,
        rngs: nnx.Rngs,
    ) -> None:
        self.in_features = whole_number("in_features", in_features)
        self.out_features = whole_number("out_features", out_features)
        self.split = bool(split)
        self.parametrisation = one_of("parametrisation", parametrisation, PARAMETRISATIONS)
        speed = min(math.sqrt(self.in_features), _FASTEST) if speed is None else speed
        self.speed = real_number("speed", speed, minimum=1e-6)
        self.m = real_number("m", m)
        self.dtype = dtype
        shape = (2, self.out_features, (2 if split else 1) * self.in_features)
        if parametrisation == "log":
            log_w = _START_LOG_SD * jax.random.normal(rngs.params(), shape) - _START_LOG_SD**2 / 2
            kind: Any = nnx.Param
            start = log_w / speed
        else:
            kind, start = Rate, jax.random.uniform(rngs.params(), shape, maxval=0.2)
        if split:
            # What x excites, −x inhibits. A start that is smooth at 0 generalises better.
            start = jnp.stack([start[0], jnp.roll(start[0], self.in_features, axis=1)])
        # Held as [m, n], like a Flax kernel. In the papers' layout a step is a third slower.
        self.plus, self.minus = map(kind, start.mT)

    @property
    def params(self) -> rnl.Params:
        m = jnp.full(self.out_features, self.m, self.dtype or self.plus[...].dtype)
        weights = self._precomputed or map(self._weights, (self.plus[...], self.minus[...]))
        w_plus, w_minus = weights
        return rnl.Params(w_plus, w_minus, m)

    def precompute(self) -> None:
        """Keep W⁺ and W⁻, so that a prediction does not compute them. θ then has no effect."""
        self._precomputed = nnx.data(list(self.params[:2]))

    def observe(self, observer: Callable[[rnl.Params, jax.Array], None]) -> None:
        """Have each call hand its weights and inputs to `observer`, also under a transformation."""
        self._observer = observer

    def _weights(self, theta: jax.Array) -> jax.Array:
        if self.parametrisation == "log":
            log_w = jnp.clip(self.speed * theta, -_LOG_LIMIT, _LOG_LIMIT)
            weights = _START_ROW_SUM / self.in_features * jnp.exp(log_w)
        else:
            weights = theta - jax.lax.stop_gradient(jnp.minimum(theta, 0))  # relu would trap a 0
        return weights.T.astype(self.dtype or weights.dtype)

    def __call__(self, x: jax.Array) -> jax.Array:
        params, x = self.params, jnp.asarray(x, self.dtype)
        if self.split:
            x = r3net.sign_split(as_vectors("x", x, self.in_features)).astype(self.dtype or float)
        if self._observer:
            jax.debug.callback(self._observer, params, x)
        return rnl.apply(params, x, inner=self.inner)


class Dropout(nnx.Module):
    """Dropout that spends 8 random bits a value, not 32. The rate is rounded to 256ths."""

    def __init__(self, rate: float, *, rngs: nnx.Rngs) -> None:
        self.dropped = min(round(256 * rate), 255)
        self.rngs = rngs.dropout.fork()
        self.deterministic = False

    def __call__(self, x: jax.Array) -> jax.Array:
        if self.deterministic or not self.dropped:
            return x
        size = math.prod(x.shape[1:])
        words = jax.random.bits(self.rngs(), (len(x), -(-size // 4)), jnp.uint32)
        draws = jax.lax.collapse(jax.lax.bitcast_convert_type(words, jnp.uint8), 1)
        kept = draws[:, :size].reshape(x.shape) >= self.dropped
        return jnp.where(kept, x * (256 / (256 - self.dropped)), 0)
