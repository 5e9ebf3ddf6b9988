"""Perturbation studies: raw samples, their summaries, sweeps, and the R3Net paper's claims."""

from r3jax.r3net import LeakyRelu
from r3jax.studies.claims import Claim, check_claims
from r3jax.studies.estimates import sample, study
from r3jax.studies.figure1 import Cloud, figure1
from r3jax.studies.inputs import Sparse
from r3jax.studies.noise import WorstCase
from r3jax.studies.results import Samples, Study
from r3jax.studies.rows import Sweep, load_sweep
from r3jax.studies.sampler import MeasuredPair
from r3jax.studies.setting import Setting
from r3jax.studies.sources import Pairs
from r3jax.studies.sweeps import sweep

__all__ = [
    "Claim",
    "Cloud",
    "LeakyRelu",
    "MeasuredPair",
    "Pairs",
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
