"""Flax NNX layers: the Random Neural Layer, and a quick dropout."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from r3jax import rnl
from r3jax.errors import one_of, real_number, whole_number

PARAMETRISATIONS = ("log", "projected")

# Keeps exp, and the sums and squares made from it, positive and finite in float32.
_LOG_LIMIT = 30.0
_START_LOG_SD = 1.25
_START_ROW_SUM = 8.0


class Rate(nnx.Param):
    """A parameter that `train` sets to 0 wherever an update made it negative."""


class RNL(nnx.Module):
    """A = W⁺x / (W⁻x + M), with weights that no optimiser can make negative.

    Negative inputs count as 0; see `r3jax.rnl.apply`. `layer.params` gives W⁺, W⁻ and M.

    Args:
        in_features: m.
        out_features: n.
        parametrisation: With "log", W = (8 / m) · exp(speed · θ) for the trained θ, and W starts
            log-normal. With "projected", as in the poster, W = max(θ, 0) starts from U(0, 0.2).
        speed: How much faster log W moves than θ. At 25, Adam's usual learning rates suit both
            this layer and its neighbours.
        m: The service rate M, which is fixed.
        dtype: The type to compute in. Parameters stay in float32.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        parametrisation: str = "log",
        speed: float = 25.0,
        m: float = 1.0,
        dtype: Any = None,
        rngs: nnx.Rngs,
    ) -> None:
        self.in_features = whole_number("in_features", in_features)
        self.out_features = whole_number("out_features", out_features)
        self.parametrisation = one_of("parametrisation", parametrisation, PARAMETRISATIONS)
        self.speed = real_number("speed", speed, minimum=1e-6)
        self.m = real_number("m", m)
        self.dtype = dtype
        shape = (2, self.out_features, self.in_features)
        if parametrisation == "log":
            log_w = _START_LOG_SD * jax.random.normal(rngs.params(), shape) - _START_LOG_SD**2 / 2
            kind: Any = nnx.Param
            start = log_w / speed
        else:
            kind, start = Rate, jax.random.uniform(rngs.params(), shape, maxval=0.2)
        # Held as [m, n], like a Flax kernel. In the papers' layout a step is a third slower.
        self.plus, self.minus = map(kind, start.mT)

    @property
    def params(self) -> rnl.Params:
        m = jnp.full(self.out_features, self.m, self.dtype or self.plus[...].dtype)
        return rnl.Params(self._weights(self.plus[...]), self._weights(self.minus[...]), m)

    def freeze(self) -> None:
        """Replace θ by the weights themselves, so that a prediction does not compute them."""
        self.plus, self.minus = map(nnx.Param, self.params[:2])
        self.parametrisation = "frozen"

    def _weights(self, theta: jax.Array) -> jax.Array:
        if self.parametrisation == "frozen":
            return theta
        if self.parametrisation == "log":
            log_w = jnp.clip(self.speed * theta, -_LOG_LIMIT, _LOG_LIMIT)
            weights = _START_ROW_SUM / self.in_features * jnp.exp(log_w)
        else:
            weights = theta - jax.lax.stop_gradient(jnp.minimum(theta, 0))  # relu would trap a 0
        return weights.T.astype(self.dtype or weights.dtype)

    def __call__(self, x: jax.Array) -> jax.Array:
        return rnl.apply(self.params, jnp.asarray(x, self.dtype))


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
