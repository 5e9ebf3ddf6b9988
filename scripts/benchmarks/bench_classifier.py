"""Time to fit a model that passes 97% on MNIST, beside scikit-elm and scikit-learn.

Each takes the narrowest of `WIDTHS` that passes on 10,000 held-out training images.

python scripts/benchmarks/bench_classifier.py mnist
"""

import sys
from functools import partial

import jax
import numpy as np
from skelm import ELMClassifier
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from timing import seconds, show

from r3jax import datasets
from r3jax.classifier import R3NetClassifier

WIDTHS = (256, 1024, 2048, 3072, 4096, 6144)
MODELS = {
    "r3jax": lambda n: R3NetClassifier((n,), image_shape=(28, 28)),
    "scikit-elm": lambda n: ELMClassifier(n_neurons=n, ufunc="relu", alpha=0.1, random_state=0),
    "RBFSampler, RidgeClassifier": lambda n: make_pipeline(
        RBFSampler(gamma=0.02, n_components=n, random_state=0), RidgeClassifier(0.1, copy_X=False)
    ),
}

data = datasets.load(sys.argv[1] if len(sys.argv) > 1 else "mnist")
x, x_test = (data.scaling.apply(each.x).reshape(-1, 784) for each in (data.train, data.test))
y, rows = data.train.y.astype(np.int64), []
for name, build in MODELS.items():
    for width in WIDTHS:
        jax.clear_caches()
        model = build(width)
        taken = seconds(partial(model.fit, x[:-10_000], y[:-10_000]))
        if model.score(x[-10_000:], y[-10_000:]) >= 0.97:
            break
    accuracy = f"{model.score(x_test, data.test.y):.2%}"
    rows.append({"Model": name, "Width": width, "Test accuracy": accuracy, "Fit (s)": taken})
show("Fits on 50,000 images, with r3jax's compilation included", rows)
