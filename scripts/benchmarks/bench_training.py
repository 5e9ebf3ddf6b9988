"""Training and prediction beside Keras 3 and PyTorch, under the poster's recipes.

Only r3jax augments the CIFAR-10 images. Given MNIST, it also times a whole command up to the
poster's accuracy.

python scripts/benchmarks/bench_training.py [--dtype bfloat16] [--mnist mnist]
"""

import argparse
import json
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peer_keras
import peer_torch
from timing import ON_GPU, command_seconds, matrix_rate, show, timed

from r3jax.training import Architecture, named_recipe, train
from r3jax.training.tables import POSTER

PEERS = {"Keras": peer_keras.Peer, "PyTorch": peer_torch.Peer}
PEERS |= {"PyTorch, CUDA graph": peer_torch.GraphedPeer} if ON_GPU else {}
# The shape of an image, the images timed, and the multiplications for one image: in the first
# layer, which needs no gradient for its input, in the other convolutions, and in the dense layers.
MODELS = {
    "mnist-mlp": ((28, 28, 1), 60_000, 0, 0, 668_672),
    "mnist-cnn": ((28, 28, 1), 2_560, 194_688, 10_616_832, 1_180_928),
    "cifar10-cnn": ((32, 32, 3), 1_600, 884_736, 18_671_616, 1_184_768),
}


def operations(name: str, kind: str) -> int:
    """Floating-point operations in the matrix products of training on one image."""
    *_, first, convolutions, dense = MODELS[name]
    dense = 3 * dense - (784 * 512 if name == "mnist-mlp" else 0)
    return 2 * (2 * first + 3 * convolutions + dense * (2 if kind == "rnl" else 1))


def compare(name: str, kind: str, dtype: str, peak: float) -> tuple[dict[str, Any], dict[str, Any]]:
    (shape, count, *_), rng = MODELS[name], np.random.default_rng(0)
    count = min(20 * count, 60_000) if ON_GPU else count
    x, y = rng.random((count, *shape), np.float32), rng.integers(0, 10, count, np.int32)
    recipe = named_recipe("paper", name, epochs=4, dtype=dtype)
    model = Architecture(name, [kind] * (3 if name == "mnist-mlp" else 2))
    run = train(model, ((x, y), (x[:1], y[:1])), recipe, progress=False)
    first, *later = (row["seconds"] for row in run.history)
    rates, predictors = {"r3jax": count / statistics.median(later)}, {"r3jax": run.predict}
    for peer_name, build in PEERS.items():
        peer = build(name, kind, shape, dtype)
        rates[peer_name] = count / timed(partial(peer.epoch, x, y, recipe.batch_size), 2).warm
        predictors[peer_name.partition(",")[0]] = peer.predict
    title = {"Model": f"{name}, all {kind.upper()}"}
    share = f"{rates['r3jax'] * operations(name, kind) / peak:.0%}"
    milliseconds = {
        f"{who}, {size}": 1e3 * timed(partial(predict, x[:size]), 0.3).warm
        for size in (1, 1024)
        for who, predict in predictors.items()
    }
    extra = {"Of the matrix rate": share, "Compile (s)": first - statistics.median(later)}
    return title | rates | extra, title | milliseconds


def to_accuracy(name: str, mnist: str, rates: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        ours = command_seconds(
            "train", name, "--data", mnist, *["--epochs", "1", "--shift", "0", "--out"], out
        )
        accuracy = json.loads(Path(out, "result.json").read_text())["test_accuracy"]
    theirs = named_recipe("paper", name).epochs * 60_000 / max(rates[peer] for peer in PEERS)
    return {
        "Model": rates["Model"],
        "Poster's": f"{next(iter(POSTER[name].values())):.2f}%",
        "After one tuned epoch": f"{accuracy:.2%}",
        "r3jax (s)": ours,
        "The poster's recipe in the faster peer (s)": theirs,
        "Ratio": theirs / ours,
    }


parser = argparse.ArgumentParser()
parser.add_argument("--dtype", default="float32", choices=("float32", "bfloat16"))
parser.add_argument("--mnist")
options, peak = parser.parse_args(), matrix_rate()
results = {
    (name, kind): compare(name, kind, options.dtype, peak)
    for name in MODELS
    for kind in ("rnl", "fcl")
}
training, prediction = zip(*results.values(), strict=True)
show(f"Training: images a second. The matrix rate is {peak / 1e9:.0f} GFLOP/s.", training)
show("Prediction: milliseconds for a batch of 1 and of 1024", prediction)
if options.mnist:
    rows = [to_accuracy(name, options.mnist, results[name, "rnl"][0]) for name in list(MODELS)[:2]]
    show("Time to the poster's accuracy. The peer's is from its warm rate, with no start-up.", rows)
