"""A data set in memory, and the checks that every source goes through."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from r3jax import storage
from r3jax.datasets import labels
from r3jax.datasets.columns import frame_columns, frame_values
from r3jax.datasets.reading import Content, Examples, Request
from r3jax.datasets.scaling import Scaling, fit_scaling, pixel_scaling
from r3jax.errors import InputError, one_of, real_number, whole_number

TASKS = ("classification", "regression")


class Split(NamedTuple):
    x: np.ndarray  # [examples, ...], in the source's own units
    y: np.ndarray  # int32 positions in `Dataset.classes`, or float64 targets in their own units

    def hold_out(self, share: float, seed: int) -> tuple["Split", "Split"]:
        """Return (kept, held out). Each class gives up `share` of its examples, but never all."""
        groups = self.y if self.y.dtype.kind == "i" else np.zeros(len(self.y), int)
        # Classes are ordered by first appearance, so that their names do not change the split.
        _, first, labels = np.unique(groups, return_index=True, return_inverse=True)
        by_class = np.lexsort((np.random.default_rng(seed).random(len(labels)), first[labels]))
        chosen = np.diff(np.round(share * np.arange(len(by_class) + 1))) > 0
        chosen &= np.diff(groups[by_class], prepend=-1) == 0
        held = np.zeros(len(by_class), bool)
        held[by_class[chosen]] = True
        if not held.any():
            raise InputError(
                f"{len(held)} examples are too few to hold out {share:.0%}: give more examples, "
                "and several of each class"
            )
        return Split(self.x[~held], self.y[~held]), Split(self.x[held], self.y[held])


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Examples as their source holds them, with the scaling that training applies."""

    name: str
    examples: Split  # all but an official test set
    official_test: Split | None
    classes: Any  # an array of the sorted labels, numbers or text; None for regression
    columns: tuple[str, ...] | None = None  # the features' names, if the source gives them
    fixed_scaling: Scaling | None = None
    test_share: float = 0.2
    split_seed: int = 0
    label: tuple[str, ...] = ("label",)  # a CSV file's columns of labels or targets

    def __post_init__(self) -> None:
        real_number("test_share", self.test_share, below=1)
        whole_number("split_seed", self.split_seed, minimum=0)

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @cached_property
    def _splits(self) -> tuple[Split, Split]:
        if self.official_test is not None:
            return self.examples, self.official_test
        return self.examples.hold_out(self.test_share, self.split_seed)

    @property
    def train(self) -> Split:
        return self._splits[0]

    @property
    def test(self) -> Split:
        """The source's test set, or a seeded share of its examples if it has none."""
        return self._splits[1]

    def labels(self, split: Split) -> np.ndarray:
        """The labels or targets of `split`, as the source gives them."""
        return split.y if self.classes is None else self.classes[split.y]

    @cached_property
    def scaling(self) -> Scaling:
        return self.fixed_scaling or fit_scaling(self.train.x)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, whatever file it came from."""
        classes = () if self.classes is None else (self.classes,)
        return storage.fingerprint(*self.examples, *(self.official_test or ()), *classes)

    def __repr__(self) -> str:
        kind = self.task if self.classes is None else f"{len(self.classes)} classes"
        return (
            f"Dataset({self.name!r}, {len(self.train.y)} train and {len(self.test.y)} test "
            f"examples of shape {self.examples.x.shape[1:]}, {kind})"
        )


def from_arrays(
    train: Examples,
    test: Examples | None = None,
    *,
    rescale: bool | None = None,
    task: str | None = None,
) -> Dataset:
    """A data set from `(x, y)` pairs of arrays or data frames.

    Args:
        train: The examples. Without `test`, a seeded fifth of them is held out.
        test: The test set.
        rescale: By default, pixels are scaled to [0, 1], and other features are used as they are.
            True asks for the scaling that files get. With False, only uint8 counts as pixels.
        task: As in `load`.
    """
    columns = frame_columns(train[0])
    x = check_features("arrays", train[0])
    if test is not None:
        test = frame_values(test[0], columns), test[1]
    as_given = rescale is False and x.dtype != np.uint8
    scaling = None if rescale else Scaling() if as_given else pixel_scaling(x) or Scaling()
    return assemble("arrays", Content((x, train[1]), test, scaling, columns), Request(task=task))


def assemble(name: str, content: Content, request: Request) -> Dataset:
    """Check raw examples, and number their classes from 0."""
    parts = [content.train] + ([content.test] if content.test else [])
    features = [check_features(name, x) for x, _ in parts]
    for x, (_, y) in zip(features, parts, strict=True):
        if x.ndim < 2 or np.shape(y)[:1] != x.shape[:1] or x.size == 0:
            raise InputError(
                f"{name}: x must be [examples, features...] and y [examples], and neither empty, "
                f"not {list(x.shape)} and {list(np.shape(y))}"
            )
    classes = None
    if one_of("task", request.task or "classification", TASKS) == "regression":
        targets = [labels.as_targets(name, y) for _, y in parts]
    else:
        classes, targets = labels.number_classes(
            name,
            [y for _, y in parts],
            exact=request.exact_labels,
            surely_classes=request.task is not None,
        )
    train, *test = map(Split, features, targets)
    for what, arrays in {"features": features, "targets": targets}.items():
        first, last = arrays[0], arrays[-1]
        if first.shape[1:] != last.shape[1:]:
            raise InputError(
                f"{name}: {what} have shape {first.shape[1:]} in the training set but "
                f"{last.shape[1:]} in the test set: give both the same"
            )
    official_test = test[0] if test else None
    return Dataset(
        name, train, official_test, classes, content.columns, content.scaling, label=request.label
    )


def check_features(name: str, x: ArrayLike) -> np.ndarray:
    """Return `x` as a finite numeric array."""
    try:
        x = np.asarray(x)
        x = x if x.dtype.kind in "iuf" else x.astype(np.float64)
    except (ValueError, TypeError):
        raise InputError(
            f"{name}: features must be numbers, equally many in each example"
        ) from None
    if x.dtype.kind == "f" and not np.isfinite(x).all():
        place = np.argwhere(~np.isfinite(x))[0].tolist()
        raise InputError(f"{name}: x{place} is {x[tuple(place)]}: fill it in or drop the example")
    return x
