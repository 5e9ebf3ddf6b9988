"""R3NetClassifier on six raw UCI tables, beside classifiers that get scaled columns.

FOLDER holds the tables of R's mlbench package as CSV files. Each is split five times.

python scripts/benchmarks/bench_ridge_tables.py FOLDER [MODEL ...]
"""

import sys
from pathlib import Path

import numpy as np
from gfdl.model import GFDLClassifier
from skelm import ELMClassifier
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from tables import LABELS
from timing import show

from r3jax import datasets
from r3jax.classifier import R3NetClassifier, R3NetRegressor

MODELS = {
    "R3Net": R3NetClassifier(progress=False),
    "ReLU": R3NetClassifier(activation="relu", progress=False),
    "1×512": R3NetClassifier((512,), progress=False),
    "8×512": R3NetClassifier((512,) * 8, progress=False),
    "SVC": make_pipeline(StandardScaler(), SVC(C=10)),
    "scikit-elm": make_pipeline(
        StandardScaler(), ELMClassifier(n_neurons=4096, ufunc="relu", alpha=0.03, random_state=0)
    ),
    "gfdl": make_pipeline(
        StandardScaler(), GFDLClassifier((4096,), "relu", "he_normal", seed=0, reg_alpha=0.1)
    ),
}

chosen, rows = sys.argv[2:] or list(MODELS), []
for table, label in LABELS.items():
    path, row = Path(sys.argv[1], f"{table}.csv"), {"Table": table}
    splits = [datasets.load(path, label=label, split_seed=seed) for seed in range(5)]
    for name in chosen:
        scores = [clone(MODELS[name]).fit(*data.train).score(*data.test) for data in splits]
        row[name] = 100 * np.mean(scores)
    rows.append(row)
rows.append({"Table": "Mean"} | {name: np.mean([row[name] for row in rows]) for name in chosen})
show("Test accuracy (%)", [row | {name: f"{row[name]:.2f}" for name in chosen} for row in rows])

REGRESSORS = {
    "R3Net": R3NetRegressor(),
    "ReLU": R3NetRegressor(activation="relu"),
    "SVR": make_pipeline(StandardScaler(), SVR(C=100)),
    "Linear ridge": make_pipeline(StandardScaler(), RidgeCV()),
}
x, y = load_diabetes(return_X_y=True, scaled=False)
fifths = ShuffleSplit(5, test_size=0.2, random_state=0)
found = {name: cross_val_score(each, x, y, cv=fifths).mean() for name, each in REGRESSORS.items()}
show("R² on scikit-learn's diabetes set", [found])
