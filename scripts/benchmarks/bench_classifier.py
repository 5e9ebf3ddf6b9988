"""Time to a model that passes 97% on MNIST, and its predictions, beside other random features.

Each takes the narrowest of its widths that passes on 10,000 held-out training images.

python scripts/benchmarks/bench_classifier.py mnist
"""

import sys
from functools import partial

import jax
import numpy as np
from gfdl.model import GFDLClassifier
from skelm import ELMClassifier
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from timing import seconds, show, timed

from r3jax import datasets
from r3jax.classifier import R3NetClassifier

DENSE = (3072, 4096, 6144)
MODELS = {
    "r3jax": (lambda n: R3NetClassifier((n,), image_shape=(28, 28)), (32, 64, 96, 128)),
    "scikit-elm": (
        lambda n: ELMClassifier(n_neurons=n, ufunc="relu", alpha=0.1, random_state=0),
        DENSE,
    ),
    "gfdl": (lambda n: GFDLClassifier((n,), "relu", "he_normal", seed=0, reg_alpha=0.1), DENSE),
    "RBFSampler, RidgeClassifier": (
        lambda n: make_pipeline(
            RBFSampler(gamma=0.02, n_components=n, random_state=0),
            RidgeClassifier(0.1, copy_X=False),
        ),
        DENSE,
    ),
}

data = datasets.load(sys.argv[1] if len(sys.argv) > 1 else "mnist")
x, x_test = (data.scaling.apply(each.x).reshape(-1, 784) for each in (data.train, data.test))
y, rows = data.train.y.astype(np.int64), []
for name, (build, widths) in MODELS.items():
    for width in widths:
        jax.clear_caches()
        model = build(width)
        taken = seconds(partial(model.fit, x[:-10_000], y[:-10_000]))
        if model.score(x[-10_000:], y[-10_000:]) >= 0.97:
            break
    row = {"Model": name, "Width": width, "Test": f"{model.score(x_test, data.test.y):.2%}"}
    row |= {"Fit (s)": taken}
    for count in (1, 10_000):
        row[f"Predict {count:,} (ms)"] = 1e3 * timed(partial(model.predict, x_test[:count])).warm
    rows.append(row)
show("Fits on 50,000 images, with r3jax's compilation included", rows)
