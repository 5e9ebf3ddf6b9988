"""From what a user writes after `--data` to a data set."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from r3jax.datasets import named, tabular
from r3jax.datasets.arrays import read_npy, read_npz
from r3jax.datasets.dataset import Dataset, assemble
from r3jax.datasets.official import read_official
from r3jax.datasets.pictures import read_pictures
from r3jax.datasets.reading import Content, Format, Request
from r3jax.datasets.sources import ARCHIVES, File, files_under
from r3jax.errors import InputError
from r3jax.storage import PathLike, local_path

# The first that finds its files reads them. A lone table comes last, since it may be a stray one.
FORMATS: tuple[Format, ...] = (
    read_official,
    read_npy,
    tabular.read_csv_pair,
    read_pictures,
    read_npz,
    tabular.read_csv,
)

_SUFFIXES = (".npz", ".npy", *tabular.SUFFIXES, *ARCHIVES)
_TFDS_NAME = re.compile(r"[a-z]\w*(/[\w.+-]+)?(:[\d.*]+)?")

Columns = str | int | Sequence[str | int]


def load(
    source: PathLike,
    *,
    test: PathLike | None = None,
    label: Columns = "label",
    drop: Columns = (),
    header: bool | None = None,
    exact_labels: bool = False,
    task: str | None = None,
    test_share: float = 0.2,
    split_seed: int = 0,
) -> Dataset:
    """Read a data set.

    Args:
        source: `digits`, `mnist`, `fashion_mnist`, `cifar10` or another TFDS name; a CSV or .npz
            file; or a folder or archive of CSV files, .npy files, folders of images, or official
            IDX or CIFAR-10 files. A path that exists wins over a name.
        test: Another source, all of whose examples are the test set.
        label: A CSV file's label column, by name or by position from 0. Regression takes several.
        drop: A CSV file's columns to leave out.
        header: Whether a CSV file has a header. By default, its first lines tell.
        exact_labels: Keep every label as text, even POS beside pos, or 1 beside 1.0.
        task: "classification" or "regression". By default, labels are classes, and labels that
            look like measurements are refused.
        test_share: The share held out for testing, if the source has no test set.
        split_seed: The seed of that split.
    """
    request = make_request(label, drop, header=header, exact_labels=exact_labels, task=task)
    return replace(read(source, request, test), test_share=test_share, split_seed=split_seed)


def make_request(label: Columns, drop: Columns = (), **options: Any) -> Request:
    if not _names(label):
        raise InputError("label is empty: name a column")
    return Request(_names(label), _names(drop), **options)


def read(source: PathLike, request: Request, test: PathLike | None = None) -> Dataset:
    name, content = _content(source, request)
    if test is not None:
        _, other = _content(test, replace(request, columns=content.columns))
        content = content._replace(test=other.test or other.train)
    return assemble(name, content, request)


def _names(columns: Columns) -> tuple[str, ...]:
    return (str(columns),) if isinstance(columns, str | int) else tuple(map(str, columns))


def _content(source: PathLike, request: Request) -> tuple[str, Content]:
    path, name = local_path(source), str(source)
    if not name:
        raise InputError("the data source is empty: give a path or a name")
    if path.exists():
        return path.resolve().name, _read_files(path, request)
    is_file_name = File.on_disk(path, name).plain_name.suffix in _SUFFIXES
    looks_like_path = is_file_name or ("/" in name and path.parent.exists())
    if not isinstance(source, str) or looks_like_path or not _TFDS_NAME.fullmatch(name):
        raise InputError(f"{path} does not exist: check the path")
    return name, named.read_named(name, request)


def _read_files(path: Path, request: Request) -> Content:
    if path.is_file() and path.suffix.lower() == ".npy":  # it is read with those beside it
        siblings = (File.on_disk(each, each.name) for each in sorted(path.parent.iterdir()))
        if content := read_npy(list(siblings), request):
            return content
    with files_under(path) as files:
        for read_format in FORMATS:
            if content := read_format(files, request):
                return content
    names = ", ".join(str(file.name) for file in files[:5]) or "no files"
    raise InputError(
        f"cannot find one data set in {path} ({names:.200}): give a .csv or .npz file, or a folder "
        "with train and test CSV files, with x.npy and y.npy, with a folder of images for each "
        "class, or with the official IDX or CIFAR-10 files"
    )
