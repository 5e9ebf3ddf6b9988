"""All three of the poster's tables under both recipes. A second run resumes, or only prints.

python scripts/tables.py runs
"""

import sys
from pathlib import Path

from r3jax import devices, report
from r3jax.training import run_table

devices.start_hosts()
out = Path(sys.argv[1] if len(sys.argv) > 1 else "runs")
for recipe in ("tuned", "paper"):
    for model in ("mnist-mlp", "mnist-cnn", "cifar10-cnn"):
        table = run_table(model, recipe=recipe, seeds=(0, 1, 2), out=out / recipe / model)
        if devices.is_main_host():
            print(report.table_markdown(table))
