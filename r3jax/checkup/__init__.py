"""A check of the device at hand: results against float64, and speed beside plain JAX and Flax."""

from r3jax.checkup.references import Comparison, comparisons
from r3jax.checkup.speeds import Race, races

__all__ = ["Comparison", "Race", "comparisons", "races"]
