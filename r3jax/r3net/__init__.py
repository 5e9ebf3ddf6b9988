"""R3Net (Venkitaraman, Javid and Chatterjee, 2018): random weights, a sign splitter and ReLU.

Everything here is pure, and works under `jit`, `vmap` and `grad`.
"""

from r3jax.r3net.activations import ACTIVATIONS, Activation, LeakyRelu, MaxMin, SignSplit
from r3jax.r3net.blocks import Block, Network, Params
from r3jax.r3net.closed_forms import expected_gain, mean_flips, mean_gain
from r3jax.r3net.families import (
    DCT,
    FAMILIES,
    Bernoulli,
    Family,
    Gaussian,
    HaarWavelet,
    Hadamard,
    Orthonormal,
    Rademacher,
)
from r3jax.r3net.guarantees import TOLERANCE, bounds, pair_bounds
from r3jax.r3net.images import Convolution, Pooling, Windows
from r3jax.r3net.maps import FastWeights, LinearMap, Matrix, as_matrix
from r3jax.r3net.network import apply, apply_pair, init, invert, measure
from r3jax.r3net.quantities import Quantities, contraction, distortion, flips, gain, kappa
from r3jax.r3net.sparsity import isometry_constant, sampled_isometry_constant, width_rule
from r3jax.r3net.splitter import sign_merge, sign_split
from r3jax.r3net.transforms import dct, haar_wavelet, hadamard

__all__ = [
    "ACTIVATIONS",
    "DCT",
    "FAMILIES",
    "TOLERANCE",
    "Activation",
    "Bernoulli",
    "Block",
    "Convolution",
    "Family",
    "FastWeights",
    "Gaussian",
    "HaarWavelet",
    "Hadamard",
    "LeakyRelu",
    "LinearMap",
    "Matrix",
    "MaxMin",
    "Network",
    "Orthonormal",
    "Params",
    "Pooling",
    "Quantities",
    "Rademacher",
    "SignSplit",
    "Windows",
    "apply",
    "apply_pair",
    "as_matrix",
    "bounds",
    "contraction",
    "dct",
    "distortion",
    "expected_gain",
    "flips",
    "gain",
    "haar_wavelet",
    "hadamard",
    "init",
    "invert",
    "isometry_constant",
    "kappa",
    "mean_flips",
    "mean_gain",
    "measure",
    "pair_bounds",
    "sampled_isometry_constant",
    "sign_merge",
    "sign_split",
    "width_rule",
]
