"""R3Net and Random Neural Layers in JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from r3jax.errors import InputError

if TYPE_CHECKING:
    from r3jax.studies import LeakyRelu, Pairs, sample, study, sweep

__all__ = ["InputError", "LeakyRelu", "Pairs", "sample", "study", "sweep"]

_PARTS = (
    "attacks",
    "classifier",
    "datasets",
    "montecarlo",
    "queues",
    "r3net",
    "report",
    "rnl",
    "studies",
    "training",
)


def __getattr__(name: str) -> Any:
    # Parts load on first use, so that `r3jax --help` does not wait for JAX.
    if name in _PARTS:
        return import_module(f"r3jax.{name}")
    if name in __all__:
        return getattr(import_module("r3jax.studies"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("r3jax")
    raise AttributeError(f"module 'r3jax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_PARTS])
