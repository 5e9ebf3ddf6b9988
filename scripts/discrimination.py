"""What R3Nets do to pairs of real images, within a class and between classes.

First for random networks of each depth, and then for one network before and after certified
training.

python scripts/discrimination.py mnist
"""

import sys

import jax
import pandas as pd

import r3jax
from r3jax import datasets, r3net
from r3jax.classifier import R3NetClassifier

key = jax.random.key(0)
data = datasets.load(sys.argv[1] if len(sys.argv) > 1 else "digits")
x, x_test = (
    data.scaling.apply(each.x).reshape(len(each.x), -1) for each in (data.train, data.test)
)
pairs = [r3jax.Pairs(x_test, data.test.y, same_class=same) for same in (True, False)]
shared = {"pairs": pairs, "samples": 10**5, "statistics": {"squared": lambda p: p.dy @ p.dy}}


def show(sweep: r3jax.studies.Sweep, rows: list[str], quantities: list[str]) -> None:
    frame = sweep.frame[sweep.frame.quantity.isin(quantities)]
    frame = frame if "layer" in rows else frame[frame.layer == frame.depth]
    print(
        pd.pivot(frame, index=rows, columns=["quantity", "noise"], values="mean")
        .round(3)
        .to_string()
    )
    print(f"The largest standard error is {(frame.stderr / frame['mean']).max():.2%} of its mean.")


depths = [1, 2, 4, 8, 16, 32]
show(r3jax.sweep(key, width=256, depth=depths, **shared), ["depth"], ["gain", "squared"])

trained = R3NetClassifier(radius=1.58 if x.shape[1] == 784 else 0.4).fit(x, data.train.y).network_
# The same shapes and the same origin, with the orthonormal weights that training starts from.
keys = jax.random.split(key, len(trained.blocks))
drawn = [
    r3net.Orthonormal().draw(k, *b.weights.shape) for k, b in zip(keys, trained.blocks, strict=True)
]
random = r3net.Network(tuple(r3net.Block(r3net.Matrix(w)) for w in drawn), centre=trained.centre)
sweep = r3jax.sweep(key, network={"random": random, "trained": trained}, **shared)
show(sweep, ["network", "layer"], ["kappa", "contraction", "gain"])
