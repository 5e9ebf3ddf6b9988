"""From what a user writes after `--data` to a data set."""

import re
from dataclasses import replace
from pathlib import Path

from r3jax.datasets import named
from r3jax.datasets.dataset import Dataset
from r3jax.datasets.npz import read_npz
from r3jax.datasets.official import ARCHIVES, read_official
from r3jax.datasets.tabular import read_csv
from r3jax.errors import InputError
from r3jax.storage import PathLike

_TABLES = (".csv", ".tsv", ".txt")
_TFDS_NAME = re.compile(r"[a-z]\w*(/[\w.+-]+)?(:[\d.*]+)?")


def load(
    source: PathLike, *, label: str = "label", test_share: float = 0.2, split_seed: int = 0
) -> Dataset:
    """Read a data set.

    Args:
        source: `digits`, `mnist`, `fashion_mnist`, `cifar10` or another TFDS name; a folder or
            archive of official IDX or CIFAR-10 files; an `.npz` file; or a CSV file. A path
            that exists wins over a name.
        label: The label column of a CSV file.
        test_share: The share held out for testing, if the source has no test set.
        split_seed: The seed of that split.
    """
    return replace(_read(source, label), test_share=test_share, split_seed=split_seed)


def _read(source: PathLike, label: str) -> Dataset:
    path, name = Path(source).expanduser(), str(source)
    filename = path.name.lower()
    if not name:
        raise InputError("the data source is empty: give a path or a name")
    if path.is_dir() or (path.exists() and filename.endswith(ARCHIVES)):
        return read_official(path)
    if path.exists():
        if filename.endswith(".npz"):
            return read_npz(path)
        if filename.endswith(_TABLES):
            return read_csv(path, label)
        raise InputError(f"cannot read {path}: give a .csv or .npz file, an archive or a folder")
    if name == "digits":
        return named.read_digits()
    if name in named.OFFICIAL:
        return named.download_official(name)
    looks_like_path = filename.endswith((".npz", *_TABLES, *ARCHIVES)) or (
        "/" in name and path.parent.exists()
    )
    if not isinstance(source, str) or looks_like_path or not _TFDS_NAME.fullmatch(name):
        raise InputError(f"{path} does not exist: check the path")
    return named.read_tfds(name)
