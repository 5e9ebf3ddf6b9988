"""A user's data as a run sees it: at its start, and again when it is resumed or evaluated."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from r3jax import datasets, storage
from r3jax.datasets import Dataset, Split, labels, loading
from r3jax.datasets.columns import find_columns
from r3jax.datasets.known_rows import KnownRows, hash_rows
from r3jax.errors import InputError
from r3jax.training.tasks import describe_task

if TYPE_CHECKING:
    from r3jax.training.trained import Trained


def as_dataset(data: Any, task: str | None = None) -> Dataset:
    match data:
        case Dataset() if task in (None, data.task):
            return data
        case Dataset():
            raise InputError(f"{data.name} was read for {data.task}: load it with task={task!r}")
        case (tuple((x, y)), tuple((x_test, y_test))):
            return datasets.from_arrays((x, y), (x_test, y_test), task=task)
        case (x, y):
            return datasets.from_arrays((x, y), task=task)
        case str() | os.PathLike():
            return datasets.load(data, task=task)
    raise InputError("data must be a Dataset, a path, a name, (x, y) or ((x, y), (x_test, y_test))")


def identify(data: Dataset) -> dict[str, Any]:
    split = {"test_share": data.test_share, "split_seed": data.split_seed}
    return {
        "fingerprint": data.fingerprint,
        "split": {} if data.official_test else split,
        "scaling": storage.fingerprint(*data.scaling),
    }


def describe(data: Dataset, may_be_tokens: bool) -> dict[str, Any]:
    """What a run needs in order to take new examples."""
    x = data.examples.x
    is_whole = may_be_tokens and x.dtype.kind in "iu" and data.scaling.is_exactly(0, 1)
    return {
        "name": data.name,
        "shape": x.shape[1:],
        "dtype": "int32" if is_whole and max(-int(x.min()), x.max()) < 2**31 else "float32",
        "columns": data.columns,
        "label": data.label,
        "scaling": data.scaling,
        **describe_task(data),
    }


def known_rows(data: Dataset) -> KnownRows:
    training, test = (hash_rows(split.x, data.scaling.offset) for split in (data.train, data.test))
    return KnownRows(np.unique(training), test, hash_rows(data.test.y))


def as_in_run(run: "Trained", data: Any, **reading: Any) -> tuple[Dataset, Dataset]:
    """The data with the run's columns; and the same with its classes, scaling and split too."""
    details = run.details
    if isinstance(data, str | os.PathLike):
        test = reading.pop("test", None)
        has_text = run.classes is not None and run.classes.dtype.kind == "U"
        stored = {"label": details["label"], "task": run.settings["task"], "exact_labels": has_text}
        request = loading.make_request(**stored | reading)
        data = loading.read(data, replace(request, columns=details["columns"]), test)
    data = as_dataset(data, run.settings["task"])
    if details["columns"] and data.columns:
        order = find_columns(data.name, data.columns, details["columns"])
        data = _with_each_split(data, lambda split: split._replace(x=split.x.take(order, 1)))
        data = replace(data, columns=tuple(details["columns"]))
    numbered = data
    if run.classes is not None:
        positions = labels.positions_among(run.classes, data.classes)
        numbered = _with_each_split(data, lambda split: split._replace(y=positions[split.y]))
    split = run.settings["data"]["split"]
    return data, replace(numbered, classes=run.classes, fixed_scaling=run.scaling, **split)


def unseen_examples(run: "Trained", data: Any, **reading: Any) -> tuple[np.ndarray, np.ndarray]:
    data, numbered = as_in_run(run, data, **reading)
    if numbered.fingerprint == run.settings["data"]["fingerprint"]:
        return numbered.test.x, numbered.labels(numbered.test)
    split: Split = data.official_test or data.examples
    x, y = split.x, data.labels(split)
    if run.known_rows is None or x[0].size != np.prod(run.details["shape"]):
        return x, y
    features = hash_rows(x.reshape(len(x), *run.details["shape"]), run.scaling.offset)
    targets = hash_rows((numbered.official_test or numbered.examples).y)
    if not (unseen := run.known_rows.is_unseen(features, targets)).any():
        raise InputError(f"the run trained on every row of {data.name}: give other examples")
    return x[unseen], y[unseen]


def _with_each_split(data: Dataset, change: Any) -> Dataset:
    test = data.official_test and change(data.official_test)
    return replace(data, examples=change(data.examples), official_test=test)
