"""What a study perturbs: a user's description, checked and turned into a sampler's plan."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from r3jax import r3net
from r3jax.errors import InputError, one_of, whole_number
from r3jax.r3net.activations import ActivationLike, OwnActivation, as_activation
from r3jax.r3net.blocks import as_network
from r3jax.r3net.families import as_family
from r3jax.r3net.network import block_shapes
from r3jax.studies.inputs import as_inputs
from r3jax.studies.noise import as_noise
from r3jax.studies.own_code import OwnCode
from r3jax.studies.sampler import MeasuredPair, Plan
from r3jax.studies.sources import NoisyInputs, Pairs, Source
from r3jax.studies.subjects import FixedNetwork, Function, NewWeights, Subject


@dataclass(frozen=True, kw_only=True, eq=False)
class Setting:
    """The keyword arguments that `sample`, `study` and `sweep` share.

    Args:
        input_dim: The number of inputs. A network, examples or a sampler of inputs implies it.
        widths: The number of units in each block, before the activation.
        weights: A name in `r3net.FAMILIES`, or a family. Gaussian by default.
        activation: A name in `r3net.ACTIVATIONS`, an `Activation` such as `r3net.LeakyRelu(0.1)`,
            or a JAX function of a block's units. The sign splitter by default.
        fixed: Draw one network from the key, in place of a new one for each sample.
        network: In place of `widths` and `weights`: the params of an R3Net, an estimator's
            `network_`, or any JAX function of one input, such as a Flax model. A function has no
            blocks to report on.
        inputs: "gaussian" for N(0, I); `Sparse`; an array `[examples, ...]`, drawn from with
            replacement; or a function from a key to one input.
        noise: "gaussian" for N(0, σ²I); "fixed_norm" or "worst_case" (or `WorstCase`) for
            ‖Δ‖ = σ; `Sparse`; or a function `(key, x)` whose result σ scales.
        pairs: `Pairs` of examples, in place of `inputs`, `noise` and σ.
        statistics: Functions by name, each from a `MeasuredPair` to one number or truth value.
    """

    input_dim: int | None = None
    widths: Sequence[int] | None = None
    weights: str | r3net.Family | None = None
    activation: ActivationLike | None = None
    fixed: bool = False
    network: r3net.Params | Callable[[jax.Array], Any] | None = None
    inputs: Any = "gaussian"
    noise: Any = "gaussian"
    pairs: Pairs | None = None
    statistics: Mapping[str, Callable[[MeasuredPair], Any]] | None = None

    def plan(self, key: jax.Array, shallower: Sequence[int] = ()) -> Plan:
        """With `shallower` depths, new weights also report on those first parts of the network."""
        if (self.network is None) == (self.widths is None):
            raise InputError("give either widths, or a network of your own")
        if self.network is not None and self.weights is not None:
            raise InputError("a network of your own has its weights: leave `weights` out")
        subject: Subject
        if self.network is None:
            source = self._source(None)
            subject = self._new_weights(math.prod(source.shape), shallower)
            subject = subject.drawn(key) if self.fixed else subject
        elif callable(self.network):
            if self.activation not in (None, "split"):
                raise InputError("a function has its own activations: leave `activation` out")
            source, advice = (
                self._source(None),
                "give a JAX function of one input, with no batch axis",
            )
            what = f"the function, on one input of shape {source.shape},"
            subject = Function(OwnCode.of(what, self.network, advice, (jnp.zeros(source.shape),)))
        else:
            network = as_network(getattr(self.network, "network_", self.network), self.activation)
            widths = [block.weights.shape[0] for block in network.blocks]
            subject = FixedNetwork(replace(network, activation=_traced(network.activation, widths)))
            source = self._source(network.input_dim)
        return Plan(source, subject).with_statistics(self.statistics)

    def _new_weights(self, size: int, shallower: Sequence[int]) -> NewWeights:
        family = as_family(self.weights or "gaussian")
        activation = as_activation("split" if self.activation is None else self.activation)
        shapes = tuple(block_shapes(size, self.widths, family, activation))
        activation = _traced(activation, [n for n, _ in shapes])
        return NewWeights(family, shapes, activation, tuple(sorted({*shallower, len(shapes)})))

    def _source(self, needed: int | None) -> Source:
        size = None if self.input_dim is None else whole_number("input_dim", self.input_dim)
        source: Source
        if self.pairs is None:
            inputs, shape = as_inputs(self.inputs)
            if shape is None and (size or needed) is None:
                raise InputError("give input_dim, or inputs of your own")
            shape = (size or needed or 1,) if shape is None else shape or (1,)
            source = NoisyInputs(inputs, as_noise(self.noise, shape), shape)
        elif not isinstance(self.pairs, Pairs):
            raise InputError("pairs must be Pairs(x, labels, same_class=…) or Pairs.matched(a, b)")
        elif not all(
            isinstance(each, str) and each == "gaussian" for each in (self.inputs, self.noise)
        ):
            raise InputError("pairs take the place of inputs and noise: leave those out")
        else:
            source = self.pairs.source
        found = math.prod(source.shape)
        if size not in (None, found):
            raise InputError(
                f"input_dim is {size}, but the inputs have shape {source.shape}: leave it out"
            )
        if needed not in (None, found):
            raise InputError(f"the network takes {needed} inputs, not {found}")
        return source


def as_setting(arguments: dict[str, Any]) -> Setting:
    for name in arguments:
        one_of("setting", name, Setting.__dataclass_fields__)
    return Setting(**arguments)


def _traced(activation: r3net.Activation, widths: Sequence[int]) -> r3net.Activation:
    """A user's activation, as code that is known by what it computes."""
    if not isinstance(activation, OwnActivation):
        return activation
    examples = ((jnp.zeros(n),) for n in sorted(set(widths)))
    advice = "give a JAX function of one vector"
    return OwnActivation(OwnCode.of("the activation", activation.function, advice, *examples))
