"""Perturbation studies: raw samples, their summaries, sweeps, and the R3Net paper's claims."""

from r3jax.studies.claims import Claim, check_claims
from r3jax.studies.figure1 import Cloud, figure1
from r3jax.studies.levels import Samples, Study, sample, study
from r3jax.studies.perturbations import Sparse, WorstCase
from r3jax.studies.rows import Sweep, load_sweep
from r3jax.studies.setting import Setting
from r3jax.studies.sweeps import sweep

__all__ = [
    "Claim",
    "Cloud",
    "Samples",
    "Setting",
    "Sparse",
    "Study",
    "Sweep",
    "WorstCase",
    "check_claims",
    "figure1",
    "load_sweep",
    "sample",
    "study",
    "sweep",
]
