"""An NNX model as named plain arrays, which `jit` takes quickly and a checkpoint can hold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from r3jax.draws import is_key
from r3jax.errors import InputError

Arrays = dict[str, Any]


@jax.tree_util.register_static
@dataclass(frozen=True)
class Skeleton:
    """All of a model but its arrays. It is hashable, so `jit` compiles once for equal models."""

    graph: Any
    tree: Any
    names: tuple[str, ...]
    trained: frozenset[str]
    # A kind of parameter may have a method `constrain`, which is applied after every update.
    constraints: tuple[tuple[str, Callable[[jax.Array], jax.Array]], ...]
    key_types: tuple[tuple[str, Any], ...]
    # A user's code can change while its graph stays equal, so each of its runs compiles anew.
    code_version: object = None

    def __hash__(self) -> int:
        # Hashing the graph at every step would slow a small model.
        return hash((self.trained, self.code_version))

    def join(self, arrays: Arrays) -> Any:
        """A new model that holds `arrays`."""
        keys = {
            name: jax.random.wrap_key_data(arrays[name], impl=impl) for name, impl in self.key_types
        }
        leaves = [keys.get(name, arrays[name]) for name in self.names]
        # A copy, so that the model's own state may change under the present trace.
        return nnx.clone(nnx.merge(self.graph, jax.tree.unflatten(self.tree, leaves)))

    def for_inference(self, arrays: Arrays) -> Any:
        model = self.join(arrays)
        model.eval()
        return model

    def weights(self, arrays: Arrays) -> Arrays:
        return {name: arrays[name] for name in self.names if name in self.trained}


def take_apart(model: nnx.Module, code_version: object = None) -> tuple[Skeleton, Arrays]:
    """Split a model into its skeleton and its arrays: weights, statistics and random state."""
    graph, state = nnx.split(model)
    leaves = named_leaves(state)
    keys = {name: leaf for name, leaf in leaves.items() if is_key(leaf)}
    parameters = nnx.filter_state(state, nnx.Param)
    constrained = (pair for pair in nnx.to_flat_state(parameters) if hasattr(pair[1], "constrain"))
    skeleton = Skeleton(
        graph,
        jax.tree.structure(state),
        names=tuple(leaves),
        trained=frozenset(
            name
            for name, leaf in named_leaves(parameters).items()
            if jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)
        ),
        constraints=tuple((".".join(map(str, path)), kind.constrain) for path, kind in constrained),
        key_types=tuple((name, jax.random.key_impl(key)) for name, key in keys.items()),
        code_version=code_version,
    )
    return skeleton, leaves | {name: jax.random.key_data(key) for name, key in keys.items()}


def modules_with(method: str, model: nnx.Module) -> Iterator[Any]:
    """The model's modules that have a method of this name."""
    for _, node in list(nnx.iter_graph(model)):
        if isinstance(node, nnx.Module) and callable(getattr(node, method, None)):
            yield node


def check_fit(saved: Arrays, expected: Arrays) -> None:
    """Refuse saved arrays that are not exactly the expected ones in name and shape."""
    for name in sorted(saved | expected):
        there, here = (np.shape(a[name]) if name in a else "missing" for a in (saved, expected))
        if there != here:
            raise InputError(
                f"{name} is {there} in the checkpoint and {here} in the model: build the model "
                "as it was trained"
            )


def named_leaves(state: Any) -> Arrays:
    """Each array of an NNX state under a name such as layers.0.kernel."""

    def name(path: Any) -> str:
        # Paths hold a Variable's own field, whose name differs between Flax versions.
        parts = [part for part in path if not getattr(part, "name", "").endswith("value")]
        return jax.tree_util.keystr(tuple(parts), simple=True, separator=".")

    return {name(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}
