"""The networks of a sweep, and how its table and its saved settings name them."""

import math
from collections.abc import Iterable
from itertools import product
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from r3jax import montecarlo, r3net, storage
from r3jax.errors import InputError, whole_number
from r3jax.r3net.families import as_family
from r3jax.r3net.network import MAX_DEPTH
from r3jax.r3net.splitter import outputs_per_unit
from r3jax.studies.perturbations import WorstCase
from r3jax.studies.sampler import Plan, one_sample
from r3jax.studies.setting import Setting, as_setting

# The samples by which another version of JAX knows a user's code. A search makes each one dear.
_PROBES, _FEW_PROBES = 256, 4


def as_axis(name: str, values: Any) -> list[Any]:
    """One value or several, as a list without repeats."""
    if isinstance(values, np.ndarray | jax.Array):
        values = values.ravel().tolist()
    several = isinstance(values, Iterable) and not isinstance(values, str)
    if not (values := list(dict.fromkeys(values)) if several else [values]):
        raise InputError(f"{name} is empty: give one value or several")
    return values


def settings_of(arguments: dict[str, Any]) -> list[Setting]:
    """A `Setting` for each combination of `weights`, `activation`, `width` and `depth`."""
    shared = dict(arguments)
    defaults = {"weights": None, "activation": "split", "width": None, "depth": None}
    axes = [as_axis(name, shared.pop(name, default)) for name, default in defaults.items()]
    settings = []
    for weights, activation, width, depth in product(*axes):
        if (width, depth) != (None, None) and (width is None or shared.get("widths") is not None):
            raise InputError("give either widths, or width with an optional depth")
        own = {"weights": weights, "activation": activation}
        if width is not None:
            # An isometry needs n ≥ m, so its chain has to double after each splitter.
            growth = (
                outputs_per_unit(activation) if as_family(weights or "gaussian").is_isometry else 1
            )
            blocks = whole_number("depth", 1 if depth is None else depth, maximum=MAX_DEPTH)
            own["widths"] = [
                whole_number("width", width) * growth**block for block in range(blocks)
            ]
        settings.append(as_setting(shared | own))
    return settings


def columns(setting: Setting, plan: Plan) -> dict[str, Any]:
    """The cells that name a network in each of its rows."""
    weights = str(as_family(setting.weights or "gaussian"))
    if setting.network is not None:
        weights = "function" if plan.is_function else "own"
    widths = [n for n, _ in plan.blocks]
    return {
        "weights": weights,
        "activation": None if plan.is_function else plan.activation,
        "input_dim": math.prod(plan.shape),
        "width": widths[0] if widths else None,
        "depth": len(widths),
        "widths": " ".join(map(str, widths)),
    }


def identity(setting: Setting, plan: Plan, key: jax.Array, sigma: jax.Array) -> dict[str, Any]:
    """What tells this network, its inputs and its noise from any others in a saved sweep."""

    def name(part: Any) -> str:
        is_arrays = isinstance(part, tuple | jax.Array)
        return storage.fingerprint(*jax.tree.leaves(part)) if is_arrays else str(part or "gaussian")

    found = columns(setting, plan) | {"fixed": setting.fixed}
    family = as_family(setting.weights or "gaussian")
    if plan.runs_own_code or type(family).__module__ != r3net.Family.__module__:
        sampler = Partial(_gain, plan, sigma)
        count = _FEW_PROBES if isinstance(plan.noise, WorstCase) else _PROBES
        gains = montecarlo.draw(sampler, key, range(count), chunk_size=1)
        found["computation"] = storage.describe_computation(_gain, plan, sigma, key, probe=gains)
    if not plan.runs_own_code:
        found |= {"inputs": name(plan.inputs), "noise": name(plan.noise)}
        if setting.network is not None:
            found["network"] = name(plan.network)
    return found


def _gain(plan: Plan, sigma: jax.Array, key: jax.Array) -> jax.Array:
    return one_sample(plan, sigma, key)["gain"]


def closed_forms(plan: Plan, sigma: float) -> dict[str, list[float]]:
    """Mean gain and flips at each block, if known: exact at the first, then a wide limit."""
    if not (
        plan.family
        and plan.family.is_isotropic
        and plan.inputs is None
        and plan.noise == "gaussian"
    ):
        return {}
    size, depth = math.prod(plan.shape), len(plan.blocks)
    return {
        "gain": r3net.mean_gain(size, sigma, depth, activation=plan.activation).tolist(),
        "flips": r3net.mean_flips(size, sigma, depth).tolist(),
    }
