"""What a block does to its units z: the sign splitter, its rivals, and any function."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from r3jax.errors import InputError, first_line, one_of, real_number
from r3jax.r3net.vectors import change_of, norm


class Folding(NamedTuple):
    """An activation that is, up to a rotation, linear in z and in |z|. That has a closed form."""

    power: float  # E‖y‖² / ‖z‖²
    folded_share: float  # the share of that which |z| carries


class Activation(ABC):
    """A map along the last axis. A frozen dataclass with `parts` is an activation of your own."""

    # Whether f(cz) = c f(z) for every c > 0, so that a pair may be rescaled on its way.
    is_scale_free: ClassVar[bool] = False
    has_kappa: ClassVar[bool] = False

    @abstractmethod
    def parts(self, z: Float[Array, "*batch n"]) -> list[jax.Array]:
        """The pieces of the output, which are joined along the last axis."""

    def changes(self, z: jax.Array, dz: jax.Array) -> list[jax.Array]:
        """Each piece of parts(z + dz) − parts(z)."""
        return change_of(self.parts, z, dz)

    def outputs(self, units: int) -> int:
        like = jax.eval_shape(self.parts, jax.ShapeDtypeStruct((units,), jnp.float32))
        return sum(part.shape[-1] for part in like)

    def contraction_range(self) -> tuple[float, float]:
        """Bounds on ‖Δy‖² / ‖Δz‖² for every pair."""
        raise InputError(
            f"the activation {self} has no known bound, so it gives no guarantee: use a named one"
        )

    def steepest_slope(self, readout: Float[Array, "*batch outputs"]) -> Float[Array, "*batch"]:
        """How fast `readout · y` can change with z."""
        return math.sqrt(self.contraction_range()[1]) * norm(readout)

    def folding(self) -> Folding | None:
        return None

    def apply(self, z: jax.Array) -> jax.Array:
        return jnp.concatenate(self.parts(z), axis=-1)

    def __str__(self) -> str:
        return next((name for name, each in ACTIVATIONS.items() if each == self), repr(self))


@dataclass(frozen=True)
class SignSplit(Activation):
    """[relu(z), relu(−z)], the paper's eq. 4."""

    is_scale_free = has_kappa = True

    def parts(self, z: jax.Array) -> list[jax.Array]:
        return [jnp.where(z < 0, 0, z), jnp.where(z < 0, -z, 0)]

    def changes(self, z: jax.Array, dz: jax.Array) -> list[jax.Array]:
        # A unit that keeps its sign passes dz exactly.
        moved = z + dz
        before, after = z < 0, moved < 0
        return [
            jnp.where(before, jnp.where(after, 0, moved), jnp.where(after, -z, dz)),
            jnp.where(before, jnp.where(after, -dz, z), jnp.where(after, -moved, 0)),
        ]

    def outputs(self, units: int) -> int:
        return 2 * units

    def contraction_range(self) -> tuple[float, float]:
        return 0.5, 1.0

    def steepest_slope(self, readout: jax.Array) -> jax.Array:
        # Only one output of a unit moves at a time.
        return norm(jnp.maximum(*jnp.split(jnp.abs(readout), 2, axis=-1)))

    def folding(self) -> Folding:
        return Folding(1.0, 0.5)


@dataclass(frozen=True)
class LeakyRelu(Activation):
    """scale · z for z ≥ 0, and scale · slope · z below. A slope of 0 is ReLU, and of −1 is |z|."""

    slope: float = 0.01
    scale: float = 1.0

    is_scale_free = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "slope", real_number("slope", self.slope, minimum=-1e3, below=1e3))
        object.__setattr__(self, "scale", real_number("scale", self.scale, minimum=1e-3, below=1e3))

    def parts(self, z: jax.Array) -> list[jax.Array]:
        return [self._mixed(*SignSplit().parts(z))]

    def changes(self, z: jax.Array, dz: jax.Array) -> list[jax.Array]:
        return [self._mixed(*SignSplit().changes(z, dz))]

    def outputs(self, units: int) -> int:
        return units

    def contraction_range(self) -> tuple[float, float]:
        least, most = max(min(self.slope, 1), 0), max(abs(self.slope), 1)
        return (self.scale * least) ** 2, (self.scale * most) ** 2

    def folding(self) -> Folding:
        straight, folded = (1 + self.slope) ** 2, (1 - self.slope) ** 2
        return Folding(self.scale**2 * (straight + folded) / 4, folded / (straight + folded))

    def _mixed(self, positive: jax.Array, negative: jax.Array) -> jax.Array:
        return self.scale * (positive - self.slope * negative if self.slope else positive)


@dataclass(frozen=True)
class MaxMin(Activation):
    """The larger of each two neighbouring units, and then the smaller (Anil et al., 2019)."""

    is_scale_free = True

    def parts(self, z: jax.Array) -> list[jax.Array]:
        a, b = z[..., 0::2], z[..., 1::2]
        return [jnp.where(a < b, b, a), jnp.where(a < b, a, b)]

    def changes(self, z: jax.Array, dz: jax.Array) -> list[jax.Array]:
        # The larger is b + relu(a − b), and the smaller a − relu(a − b).
        da, db = dz[..., 0::2], dz[..., 1::2]
        lead, _ = SignSplit().changes(z[..., 0::2] - z[..., 1::2], da - db)
        return [db + lead, da - lead]

    def outputs(self, units: int) -> int:
        if units % 2:
            raise InputError(f"maxmin sorts units in pairs: give an even width, not {units}")
        return units

    def contraction_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    def folding(self) -> Folding:
        return Folding(1.0, 0.5)


@dataclass(frozen=True)
class OwnActivation(Activation):
    """A JAX function from one vector of units to one vector."""

    function: Callable[[jax.Array], jax.Array]

    def parts(self, z: jax.Array) -> list[jax.Array]:
        return [jnp.vectorize(self._checked, signature="(n)->(k)")(z)]

    def _checked(self, z: jax.Array) -> jax.Array:
        try:
            y = jnp.asarray(self.function(z), z.dtype)
        except (TypeError, ValueError, IndexError) as error:
            raise InputError(
                f"the activation {self} fails on {len(z)} units ({first_line(error):.200}): give "
                "a JAX function of one vector"
            ) from error
        if y.ndim != 1 or not y.size:
            raise InputError(f"the activation {self} must give a vector, not shape {list(y.shape)}")
        return y

    def __str__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


ACTIVATIONS: dict[str, Activation] = {
    "split": SignSplit(),
    "relu": LeakyRelu(0),
    "scaled_relu": LeakyRelu(0, math.sqrt(2)),  # it keeps lengths on average, as the splitter does
    "leaky_relu": LeakyRelu(),
    "abs": LeakyRelu(-1),
    "maxmin": MaxMin(),
}

ActivationLike = str | Activation | Callable[[jax.Array], jax.Array]


def as_activation(activation: Any) -> Activation:
    if isinstance(activation, Activation):
        return activation
    if isinstance(activation, type):
        raise InputError(f"activation is a class: give an object, as in {activation.__name__}()")
    if callable(activation):
        return OwnActivation(activation)
    return ACTIVATIONS[one_of("activation", activation, ACTIVATIONS)]
