"""The settings of a sweep, and how its table and its saved record name them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from r3jax import montecarlo, r3net, storage
from r3jax.errors import InputError, whole_number
from r3jax.r3net.activations import as_activation
from r3jax.r3net.families import as_family
from r3jax.r3net.network import MAX_DEPTH
from r3jax.studies.own_code import name_of
from r3jax.studies.sampler import Plan, one_sample
from r3jax.studies.setting import Setting, as_setting

# The samples by which another version of JAX knows a user's code. A search makes each one dear.
_PROBES, _FEW_PROBES = 256, 4
# From the slowest to vary to the quickest. A saved sweep depends on this order.
_AXES = ("network", "pairs", "noise", "input_dim", "weights", "activation", "width")


class Series(NamedTuple):
    """Settings that differ in their depth alone, where each is the start of the deeper ones."""

    settings: list[Setting]
    names: dict[str, str]  # of the values of those axes that the user named, or that vary


def as_axis(name: str, values: Any) -> dict[str, Any]:
    """One value, a list without its repeats, or a dict, as values by their names."""
    if isinstance(values, Mapping):
        named = {str(label): value for label, value in values.items()}
    else:
        if name != "network" and isinstance(values, np.ndarray | jax.Array):
            values = values.ravel().tolist()
        listed = list(values) if _are_several(name, values) else [values]
        named = _by_name(listed if name == "network" else list(dict.fromkeys(listed)))
    if not named:
        raise InputError(f"{name} is empty: give one value or several")
    return named


def all_series(arguments: dict[str, Any]) -> list[Series]:
    shared = dict(arguments)
    given = {name: shared.pop(name) for name in _AXES if name in shared}
    axes = {name: as_axis(name, values) for name, values in given.items()}
    depths = list(as_axis("depth", shared.pop("depth", None)).values())
    found = []
    for labels in product(*axes.values()):
        names = dict(zip(axes, labels, strict=True))
        own = shared | {name: axes[name][label] for name, label in names.items()}
        width = own.pop("width", None)
        if (width, depths) != (None, [None]) and (width is None or own.get("widths") is not None):
            raise InputError("give either widths, or width with an optional depth")
        chains = [{} if width is None else {"widths": _widths(own, width, d)} for d in depths]
        shown = [name for name in axes if len(axes[name]) > 1 or isinstance(given[name], Mapping)]
        names = {name: names[name] for name in shown if name not in ("input_dim", "width")}
        found.append(Series([as_setting(own | chain) for chain in chains], names))
    return found


def network_columns(setting: Setting, plan: Plan, depth: int) -> dict[str, Any]:
    widths, activation = plan.subject.widths[:depth], plan.subject.activation
    weights = str(as_family(setting.weights or "gaussian"))
    if setting.network is not None:
        weights = "own" if widths else "function"
    return {
        "weights": weights,
        "activation": activation and str(activation),
        "input_dim": math.prod(plan.source.shape),
        "width": widths[0] if widths else None,
        "depth": len(widths),
        "widths": " ".join(map(str, widths)),
    }


def identity(setting: Setting, plan: Plan, key: jax.Array, sigma: jax.Array) -> dict[str, Any]:
    """What tells this network, its pairs and its statistics from any others in a saved sweep."""
    found = network_columns(setting, plan, len(plan.subject.widths)) | {"fixed": setting.fixed}
    parts = (as_family(setting.weights or "gaussian"), plan.subject.activation or r3net.SignSplit())
    has_own_class = any(not type(part).__module__.startswith("r3jax.") for part in parts)
    if plan.own_code or has_own_class or plan.statistics:
        count = _FEW_PROBES if plan.source.searches else _PROBES
        values = montecarlo.draw(Partial(_probe, plan, sigma), key, range(count), chunk_size=1)
        described = [
            storage.describe_computation(_probe, plan, sigma, key, probe=each) for each in values.T
        ]
        found["computation"] = described[0]
        for statistic, each in zip(plan.statistics, described[1:], strict=True):
            found[f"the statistic {statistic.name}"] = {"computation": each}
    if not plan.own_code:
        found |= plan.source.identity()
        if setting.network is not None:
            found["network"] = storage.fingerprint(*jax.tree.leaves(plan.subject))
    return found


def _probe(plan: Plan, sigma: jax.Array, key: jax.Array) -> jax.Array:
    sample = one_sample(plan, sigma, key)
    return jnp.hstack(
        [sample.blocks.gain[-1], *(sample.at_output[s.name] for s in plan.statistics)]
    )


def _widths(setting: dict[str, Any], width: Any, depth: Any) -> list[int]:
    widths = [whole_number("width", width)]
    activation = as_activation(setting.get("activation") or "split")
    # An isometry needs n ≥ m, so its chain has to double after each splitter.
    grows = as_family(setting.get("weights") or "gaussian").is_isometry
    depth = whole_number("depth", 1 if depth is None else depth, maximum=MAX_DEPTH)
    while len(widths) < depth:
        widths.append(max(activation.outputs(widths[-1]), widths[-1]) if grows else widths[0])
        if widths[-1] > 2**31:
            raise InputError(
                f"orthonormal weights need n ≥ m, so the width doubles after each splitter, to "
                f"{widths[-1]:,} at block {len(widths)}: lower the depth, or use Gaussian weights"
            )
    return widths


def _are_several(name: str, values: Any) -> bool:
    if name != "network":
        return isinstance(values, Iterable) and not isinstance(values, str)

    def is_a_block(value: Any) -> bool:
        if isinstance(value, list | tuple):  # a matrix as nested lists, and not a list of blocks
            return bool(value) and isinstance(value[0], list | tuple) and np.isscalar(value[0][0])
        return isinstance(value, np.ndarray | jax.Array | r3net.LinearMap | r3net.Block)

    return isinstance(values, list | tuple) and not all(map(is_a_block, values))


def _by_name(values: list[Any]) -> dict[str, Any]:
    def name(value: Any) -> str:
        if isinstance(value, list | tuple | np.ndarray | jax.Array | r3net.Network):
            return "R3Net"
        return name_of(value) if callable(value) else getattr(value, "label", None) or str(value)

    names = list(map(name, values))
    counts = Counter(names)
    numbered = (f"{each} {at}" if counts[each] > 1 else each for at, each in enumerate(names, 1))
    return dict(zip(numbered, values, strict=True))
