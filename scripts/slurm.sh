#!/bin/bash
# Runs any r3jax command or script with one task for each GPU. A requeued job resumes.
#
#   sbatch scripts/slurm.sh r3jax study --samples 1e11 --out runs/study
#   sbatch scripts/slurm.sh python scripts/tables.py runs
#
# All nodes must see the output folder. Add your cluster's partition and account.
#SBATCH --job-name=r3jax
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail
srun --kill-on-bad-exit "$@"
