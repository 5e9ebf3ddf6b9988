"""A Flax model of `R3NetBlock`s and a linear head, as a `Model`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx

from r3jax import datasets, r3net
from r3jax.classifier.model import Model
from r3jax.errors import InputError
from r3jax.training import R3NetBlock, Trained

_ONLY = (
    "only R3NetBlocks of one activation and then one float32 nnx.Linear can be certified, with "
    "nothing before or between them but flattening: "
)


def read(source: Any, shape: tuple[int, ...] | None) -> tuple[Model, np.ndarray, tuple[int, ...]]:
    """The model, its classes and the shape of its examples."""
    scaling, classes, module = datasets.Scaling(), None, source
    if isinstance(source, Trained):
        if source.classes is None:
            raise InputError("certificates are about classes, and this run is a regression")
        scaling, classes, module = source.scaling, source.classes, source.model
        shape = tuple(source.details["shape"])
    if not isinstance(module, nnx.Module):
        raise InputError(f"give a Flax NNX module or a run of `train`, not {source!r:.60}")
    module = nnx.clone(module)
    module.eval()
    layers, shape = _chain_of(module, shape)
    *blocks, head = layers
    kernel = np.asarray(head.kernel[...], float)
    network = r3net.Network(
        jax.tree.map(np.asarray, tuple(layer.block for layer in blocks)),
        blocks[0].activation,
        *(np.ravel(each).astype(float) for each in scaling),
    )
    bias = head.bias[...] if head.use_bias else np.zeros(kernel.shape[1])
    model = Model(network, (kernel.T,), np.asarray(bias, float))
    return model, np.arange(kernel.shape[1]) if classes is None else classes, shape


def _chain_of(module: Any, shape: tuple[int, ...] | None) -> tuple[list[Any], tuple[int, ...]]:
    """The layers in the order of their use, if the module's traced program is theirs alone."""
    nodes = [node for _, node in nnx.iter_graph(module)]
    blocks = [node for node in nodes if type(node) is R3NetBlock]
    heads = [node for node in nodes if type(node) is nnx.Linear]
    if not blocks or len(heads) != 1 or len({block.activation for block in blocks}) > 1:
        raise InputError(_ONLY + f"it has {len(blocks)} blocks and {len(heads)} Linear layers")
    if heads[0].dtype not in (None, np.float32) or heads[0].dot_general is not jax.lax.dot_general:
        raise InputError(_ONLY + "its head computes in another way")
    called: list[R3NetBlock] = []
    for block in blocks:
        block.report_calls(partial(called.append, block))

    def in_a_chain(layers: list[Any], x: jax.Array) -> jax.Array:
        x = x.reshape(len(x), -1)
        for layer in layers:
            x = layer(x)
        return x

    for example in [shape] if shape else sorted({(block.in_features,) for block in blocks}):
        called.clear()
        program, layers = _program(module, example), [*called, *heads]
        if program and called and program == _program(partial(in_a_chain, layers), example):
            return layers, example
    raise InputError(_ONLY + "it computes something else, or needs image_shape")


def _program(function: Callable[[jax.Array], Any], shape: tuple[int, ...]) -> str | None:
    try:
        return str(jax.make_jaxpr(lambda x: function(x))(np.zeros((3, *shape), np.float32)))
    except (TypeError, ValueError):
        return None
