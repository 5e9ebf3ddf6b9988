"""Random Neural Layers in Flax NNX: the layer, the poster's models, and their training."""

from r3jax.training.layers import RNL
from r3jax.training.loop import DivergedError, train
from r3jax.training.models import Architecture
from r3jax.training.recipes import Recipe, named_recipe
from r3jax.training.tables import Table, run_table
from r3jax.training.trained import Trained, load

__all__ = [
    "RNL",
    "Architecture",
    "DivergedError",
    "Recipe",
    "Table",
    "Trained",
    "load",
    "named_recipe",
    "run_table",
    "train",
]
