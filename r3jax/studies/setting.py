"""What a study perturbs: a user's description, checked and turned into a sampler's plan."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from r3jax import r3net
from r3jax.errors import InputError, one_of, whole_number
from r3jax.r3net import network as networks
from r3jax.r3net.families import as_family
from r3jax.studies.perturbations import Own, Sparse, WorstCase
from r3jax.studies.sampler import Plan

NOISES = ("gaussian", "fixed_norm", "worst_case")


@dataclass(frozen=True, kw_only=True, eq=False)
class Setting:
    """The keyword arguments that `sample`, `study` and `sweep` share.

    Args:
        input_dim: m. A network, an array of inputs or a sampler of them implies it.
        widths: n of each block, before the split.
        weights: A name in `r3net.FAMILIES`, or a family. Gaussian by default.
        activation: "split", or "relu" for the paper's control.
        fixed: Draw one network from the key, in place of a new one for each sample.
        network: In place of `widths` and `weights`: the params of a fixed R3Net, or any JAX
            function of one input, such as a Flax model. A function gives gain only.
        inputs: "gaussian" for N(0, I); `Sparse`; an array `[examples, ...]`, drawn from with
            replacement; or a function from a key to one input.
        noise: "gaussian" for N(0, σ²I); "fixed_norm" or "worst_case" (or `WorstCase`) for
            ‖Δ‖ = σ; `Sparse`; or a function `(key, x)` whose result σ scales.
    """

    input_dim: int | None = None
    widths: Sequence[int] | None = None
    weights: str | r3net.Family | None = None
    activation: str = "split"
    fixed: bool = False
    network: r3net.Params | Callable[[jax.Array], Any] | None = None
    inputs: Any = "gaussian"
    noise: Any = "gaussian"

    def plan(self, key: jax.Array) -> Plan:
        inputs, shape = self._inputs()
        noise = self._noise()
        if (self.network is None) == (self.widths is None):
            raise InputError("give either widths, or a network of your own")
        if self.network is not None and self.weights is not None:
            raise InputError("a network of your own has its weights: leave `weights` out")
        network: Any = self.network
        if network is not None and not callable(network):
            network = networks.checked(network, self.activation)
            shape = shape or network[0].shape[1:]
            if math.prod(shape) != network[0].shape[1]:
                raise InputError(
                    f"the network takes {network[0].shape[1]} inputs, not {math.prod(shape)}"
                )
        if shape is None:
            raise InputError("give input_dim, or inputs of your own")
        if callable(network):
            return Plan(Own(network), inputs, noise, shape)
        if network is not None:
            return Plan(network, inputs, noise, shape, activation=self.activation)
        family, size = as_family(self.weights or "gaussian"), math.prod(shape)
        blocks = networks.block_shapes(size, self.widths, family, self.activation)
        if self.fixed:
            network = r3net.init(
                key, size, [n for n, _ in blocks], family, activation=self.activation
            )
            return Plan(network, inputs, noise, shape, activation=self.activation)
        return Plan(None, inputs, noise, shape, family, tuple(blocks), self.activation)

    def _inputs(self) -> tuple[Any, tuple[int, ...] | None]:
        size = None if self.input_dim is None else whole_number("input_dim", self.input_dim)
        inputs = self.inputs
        if isinstance(inputs, str):
            one_of("inputs", inputs, ["gaussian"])
        if isinstance(inputs, str | Sparse):
            return (inputs if isinstance(inputs, Sparse) else None), (
                None if size is None else (size,)
            )
        if callable(inputs):
            inputs = Own(inputs)
            shape = jax.eval_shape(
                lambda key: jnp.asarray(self.inputs(key)), jax.random.key(0)
            ).shape
        else:
            inputs = _examples(inputs)
            shape = inputs.shape[1:]
        if size not in (None, math.prod(shape)):
            raise InputError(
                f"input_dim is {size}, but the inputs have shape {shape}: leave it out"
            )
        return inputs, shape or (1,)

    def _noise(self) -> Any:
        if isinstance(self.noise, Sparse | WorstCase):
            return self.noise
        if callable(self.noise):
            return Own(self.noise)
        return WorstCase() if one_of("noise", self.noise, NOISES) == "worst_case" else self.noise


def as_setting(arguments: dict[str, Any]) -> Setting:
    for name in arguments:
        one_of("setting", name, Setting.__dataclass_fields__)
    return Setting(**arguments)


def _examples(inputs: Any) -> jax.Array:
    if not isinstance(inputs, jax.core.Tracer):
        inputs = np.asarray(inputs)
        if inputs.dtype.kind not in "biufV" or not np.isfinite(inputs).all():
            raise InputError("inputs must be finite numbers: fill in or drop the other examples")
    if inputs.ndim < 2 or not inputs.size:
        raise InputError(f"inputs must be [examples, ...] and not empty, not {list(inputs.shape)}")
    return jnp.asarray(inputs)
