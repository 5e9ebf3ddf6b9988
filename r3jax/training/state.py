"""An NNX model as named plain arrays, which `jit` takes quickly and a checkpoint can hold."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax import nnx

from r3jax.errors import InputError
from r3jax.training.layers import Rate

Arrays = dict[str, Any]


@jax.tree_util.register_static
@dataclass(frozen=True)
class Skeleton:
    """All of a model but its arrays. It is hashable, so `jit` compiles once for equal models."""

    graph: Any
    tree: Any
    names: tuple[str, ...]
    trained: frozenset[str]
    rates: frozenset[str]
    key_types: tuple[tuple[str, Any], ...]

    def __hash__(self) -> int:
        return hash(self.trained)  # hashing the graph at every step would slow a small model

    def join(self, arrays: Arrays) -> Any:
        """The model that holds `arrays`."""
        keys = {
            name: jax.random.wrap_key_data(arrays[name], impl=impl) for name, impl in self.key_types
        }
        leaves = [keys.get(name, arrays[name]) for name in self.names]
        return nnx.merge(self.graph, jax.tree.unflatten(self.tree, leaves))


def take_apart(model: nnx.Module) -> tuple[Skeleton, Arrays]:
    """Split a model into its skeleton and its arrays: weights, statistics and random state."""
    graph, state = nnx.split(model)
    leaves = _named(state)
    keys = {
        name: leaf
        for name, leaf in leaves.items()
        if jax.dtypes.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)
    }
    skeleton = Skeleton(
        graph,
        jax.tree.structure(state),
        names=tuple(leaves),
        trained=frozenset(_named(nnx.filter_state(state, nnx.Param))),
        rates=frozenset(_named(nnx.filter_state(state, Rate))),
        key_types=tuple((name, jax.random.key_impl(key)) for name, key in keys.items()),
    )
    return skeleton, leaves | {name: jax.random.key_data(key) for name, key in keys.items()}


def check_fit(saved: Arrays, expected: Arrays) -> None:
    """Refuse saved arrays that are not exactly the expected ones in name and shape."""
    for name in sorted(saved | expected):
        there, here = (np.shape(a[name]) if name in a else "missing" for a in (saved, expected))
        if there != here:
            raise InputError(
                f"{name} is {there} in the checkpoint and {here} in the model: build the model "
                "as it was trained"
            )


def _named(state: Any) -> Arrays:
    # Paths end in a Variable's own field, whose name differs between Flax versions.
    def name(path: Any) -> str:
        return ".".join(str(part.key) for part in path if isinstance(part, jax.tree_util.DictKey))

    return {name(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}
