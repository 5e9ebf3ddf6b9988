"""Searches in a ball: for worst-case noise, and for adversarial examples."""

from r3jax.attacks.accuracy import (
    accuracy_under_attack,
    accuracy_under_noise,
    attack,
    attack_in_batches,
)
from r3jax.attacks.ascent import maximise, unit
from r3jax.attacks.search import Box as Box

__all__ = [
    "accuracy_under_attack",
    "accuracy_under_noise",
    "attack",
    "attack_in_batches",
    "maximise",
    "unit",
]
