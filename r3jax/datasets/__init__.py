"""Named data sets and users' files, as arrays."""

from r3jax.datasets.dataset import Dataset, Split, from_arrays
from r3jax.datasets.loading import load
from r3jax.datasets.scaling import Scaling

__all__ = ["Dataset", "Scaling", "Split", "from_arrays", "load"]
