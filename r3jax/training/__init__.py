"""Flax NNX layers, the poster's models, and one trainer for them and for your own."""

from r3jax.training.architecture import Architecture
from r3jax.training.layers import RNL
from r3jax.training.loop import DivergedError
from r3jax.training.r3net_block import R3NetBlock
from r3jax.training.recipes import Recipe, named_recipe
from r3jax.training.runs import load, resume, train
from r3jax.training.tables import Table, run_table
from r3jax.training.trained import Trained

__all__ = [
    "RNL",
    "Architecture",
    "DivergedError",
    "R3NetBlock",
    "Recipe",
    "Table",
    "Trained",
    "load",
    "named_recipe",
    "resume",
    "run_table",
    "train",
]
