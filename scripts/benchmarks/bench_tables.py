"""The default all-RNL and all-FCL MLPs on six UCI tables, over five splits.

FOLDER holds the tables of R's mlbench package as CSV files.

python scripts/benchmarks/bench_tables.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from tables import LABELS
from timing import show

from r3jax import datasets
from r3jax.training import Architecture, train

rows = []
for name, label in LABELS.items():
    path, row = Path(sys.argv[1], f"{name}.csv"), {"Table": name}
    splits = [datasets.load(path, label=label, split_seed=seed) for seed in range(5)]
    for kind in ("rnl", "fcl"):
        model = Architecture("mnist-mlp", [kind] * 3)
        found = [100 * train(model, data, progress=False).test_accuracy for data in splits]
        row[kind.upper()] = f"{np.mean(found):.2f}"
        row[f"{kind.upper()}, each split"] = ", ".join(f"{each:.1f}" for each in found)
    rows.append(row)
show("Test accuracy (%)", rows)
