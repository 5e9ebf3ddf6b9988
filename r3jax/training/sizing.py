"""The values that a recipe leaves to the data: epochs, batch size, shifts and noise."""

import math
from dataclasses import replace
from typing import Any

from r3jax.datasets import Dataset
from r3jax.datasets.extent import Extent
from r3jax.datasets.neighbours import has_noisy_labels
from r3jax.training.images import usual_shift
from r3jax.training.recipes import Recipe

_EPOCHS, _MOST_EPOCHS = 20, 300
_BATCH_SIZE, _SMALL_BATCH_SIZE = 128, 32
_FEW_EXAMPLES = 2000
_STEPS, _STEPS_ON_NOISY_LABELS = 1500, 100
_NOISE = 0.03


def sized_recipe(recipe: Recipe, data: Dataset, is_own_model: bool) -> Recipe:
    """The recipe with each None filled in. Nothing is assumed about a user's own model."""
    chosen: dict[str, Any] = {
        "epochs": _EPOCHS,
        "batch_size": _BATCH_SIZE,
        "shift": 0,
        "noise": 0.0,
    }
    if not is_own_model:
        chosen |= {"shift": usual_shift(data.examples.x.shape[1:]), "noise": _NOISE}
        if len(data.train.y) < _FEW_EXAMPLES:
            chosen["batch_size"] = _SMALL_BATCH_SIZE
        if recipe.epochs is None:
            chosen["epochs"] = _enough_epochs(data, recipe.batch_size or chosen["batch_size"])
    recipe = replace(recipe, **{k: v for k, v in chosen.items() if getattr(recipe, k) is None})
    if data.task == "regression":  # scaled targets take either sign, which a bare ratio cannot
        recipe = replace(recipe, logit_power=recipe.logit_power or 1.0, logit_dropout=0.0)
    return recipe


def _enough_epochs(data: Dataset, batch_size: int) -> int:
    """Twenty epochs of a small table are too few steps, but more would learn noise by heart."""
    x, y = data.train
    epoch_steps = math.ceil(len(y) / batch_size)
    if _EPOCHS * epoch_steps >= _STEPS:
        return _EPOCHS
    extent = Extent.of(x, data.scaling)
    if has_noisy_labels((data.scaling.apply(x) - extent.centre) / extent.spread, y):
        return max(math.ceil(_STEPS_ON_NOISY_LABELS / epoch_steps), _EPOCHS // 2)
    return min(math.ceil(_STEPS / epoch_steps), _MOST_EPOCHS)
