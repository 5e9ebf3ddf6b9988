"""An R3Net block as a Flax NNX layer."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike

from r3jax import r3net
from r3jax.errors import InputError, whole_number
from r3jax.r3net.activations import ActivationLike, as_activation
from r3jax.r3net.families import as_family, orthonormalised
from r3jax.r3net.maps import as_map
from r3jax.r3net.network import draw_weights
from r3jax.r3net.vectors import as_vectors
from r3jax.training.orthonormal import OrthonormalParam, along_the_constraint


class R3NetBlock(nnx.Module):
    """y = sign_split(Wq), from `[..., m]` to `[..., 2n]`.

    Trainable orthonormal weights are made from their parameter by Gram–Schmidt, so no optimiser
    can spoil them. For n < m the rows are orthonormal, so the block never stretches a distance.
    `layer.block` gives the weights in use, as an `r3net.Block`.

    Args:
        in_features: m.
        units: n.
        weights: A name in `r3net.FAMILIES` or a family, or an `r3net.Block` to start from.
        trainable: Whether an optimiser changes the block. A fast transform then becomes a matrix.
        orthonormal: Whether trainable weights are kept orthonormal. By default they are if their
            family's are.
        offsets: Add a vector to Wq, which starts at 0.
        activation: A name in `r3net.ACTIVATIONS`, an `Activation` or a function.
    """

    _precomputed: Any = None
    _is_constrained = False
    _on_call: Any = None

    def __init__(
        self,
        in_features: int,
        units: int,
        *,
        weights: str | r3net.Family | r3net.Block = "orthonormal",
        trainable: bool = True,
        orthonormal: bool | None = None,
        offsets: bool = False,
        activation: ActivationLike = "split",
        rngs: nnx.Rngs,
    ) -> None:
        self.in_features = m = whole_number("in_features", in_features)
        self.units = n = whole_number("units", units)
        self.activation, self.trainable = as_activation(activation), bool(trainable)
        if isinstance(weights, r3net.Block):
            start, self.orthonormal = weights, bool(orthonormal)
        else:
            family = as_family(weights)
            start = r3net.Block(as_map(draw_weights(family, rngs.params(), n, m)))
            self.orthonormal = family.is_isometry if orthonormal is None else bool(orthonormal)
        if start.weights.shape != (n, m) or (trainable and start.pooling):
            raise InputError(f"weights must be a {n} × {m} block, which is frozen if it pools")
        self.out_features = start.outputs(self.activation)
        if not trainable:
            self.frozen = nnx.data(start)
            return
        # Held as [m, n], like a Flax kernel. In the paper's layout a step is a third slower.
        kernel = start.weights.as_matrix().T
        if self.orthonormal:
            self.kernel: nnx.Param = OrthonormalParam(orthonormalised(kernel))
        else:
            self.kernel = nnx.Param(kernel)
        first = jnp.zeros(n) if start.offsets is None else jnp.asarray(start.offsets)
        self.offsets = nnx.Param(first) if offsets or start.offsets is not None else None

    @property
    def block(self) -> r3net.Block:
        if not self.trainable:
            return self.frozen
        offsets = None if self.offsets is None else self.offsets[...]
        return r3net.Block(r3net.Matrix(self._kernel().T), offsets)

    def precompute(self) -> None:
        """Keep W, so that a prediction does not compute it. The parameter then has no effect."""
        if self.trainable:
            self._precomputed = nnx.data(self._kernel())

    def rely_on_constraints(self) -> None:
        """For `train`, which keeps the parameter itself orthonormal, at a fraction of the cost."""
        self._is_constrained = True

    def report_calls(self, listener: Callable[[], None]) -> None:
        self._on_call = listener

    def _kernel(self) -> jax.Array:
        if self._precomputed is not None:
            return self._precomputed
        if not self.orthonormal:
            return self.kernel[...]
        return (along_the_constraint if self._is_constrained else orthonormalised)(self.kernel[...])

    def __call__(self, x: ArrayLike) -> jax.Array:
        if self._on_call:
            self._on_call()
        return self.block.apply(as_vectors("x", x, self.in_features), self.activation)
