"""A labelled data set in memory, and the checks that every source goes through."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from r3jax import storage
from r3jax.datasets.scaling import PIXELS, Scaling, fit_scaling
from r3jax.errors import InputError, real_number, whole_number

MAX_CLASSES = 50_000

Examples = tuple[ArrayLike, ArrayLike]


class Split(NamedTuple):
    x: np.ndarray  # [examples, ...], in the source's own units
    y: np.ndarray  # [examples], int32 positions in `Dataset.classes`

    def hold_out(self, share: float, seed: int) -> tuple["Split", "Split"]:
        """Return (kept, held out). Each class gives up `share` of its examples, but never all."""
        # Classes are ordered by first appearance, so that their names do not change the split.
        _, first, labels = np.unique(self.y, return_index=True, return_inverse=True)
        by_class = np.lexsort((np.random.default_rng(seed).random(len(labels)), first[labels]))
        chosen = np.diff(np.round(share * np.arange(len(by_class) + 1))) > 0
        chosen &= np.diff(self.y[by_class], prepend=-1) == 0
        held = np.zeros(len(by_class), bool)
        held[by_class[chosen]] = True
        if not held.any():
            raise InputError(
                f"{len(held)} examples of {len(first)} classes are too few to hold out "
                f"{share:.0%}: give more examples of each class"
            )
        return Split(self.x[~held], self.y[~held]), Split(self.x[held], self.y[held])


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Examples as their source holds them, with the scaling that training applies."""

    name: str
    examples: Split  # all but an official test set
    official_test: Split | None
    classes: np.ndarray  # the sorted labels, numbers or text
    columns: tuple[str, ...] | None = None  # the features' names, for a CSV file
    fixed_scaling: Scaling | None = None
    test_share: float = 0.2
    split_seed: int = 0

    def __post_init__(self) -> None:
        real_number("test_share", self.test_share, below=1)
        whole_number("split_seed", self.split_seed, minimum=0)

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

    @cached_property
    def scaling(self) -> Scaling:
        return self.fixed_scaling or fit_scaling(self.train.x)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, whatever file it came from."""
        return storage.fingerprint(*self.examples, *(self.official_test or ()), self.classes)

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}, {len(self.train.y)} train and {len(self.test.y)} test "
            f"examples of shape {self.examples.x.shape[1:]}, {len(self.classes)} classes)"
        )


def from_arrays(train: Examples, test: Examples | None = None, *, rescale: bool = False) -> Dataset:
    """A data set from `(x, y)` pairs. Without `test`, a seeded fifth is held out.

    uint8 features are pixels, and are divided by 255. Others are used as they are, unless
    `rescale` asks for the scaling to [0, 1] that files get.
    """
    is_pixels = getattr(train[0], "dtype", None) == np.uint8
    scaling = None if rescale else PIXELS if is_pixels else Scaling()
    return assemble("arrays", train, test, scaling=scaling)


def assemble(
    name: str,
    train: Examples,
    test: Examples | None,
    *,
    scaling: Scaling | None = None,
    columns: tuple[str, ...] | None = None,
) -> Dataset:
    """Check raw examples, and number their classes from 0."""
    parts = [_checked(name, *train)] + ([_checked(f"{name} (test)", *test)] if test else [])
    if parts[0][0].shape[1:] != parts[-1][0].shape[1:]:
        raise InputError(
            f"{name}: training examples have shape {parts[0][0].shape[1:]} but test examples "
            f"{parts[-1][0].shape[1:]}: give both the same features"
        )
    classes = np.unique(np.concatenate([y for _, y in parts]))
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{name} has over {MAX_CLASSES} classes: check which column is the label")
    splits = [
        Split(x, np.searchsorted(classes, y.astype(classes.dtype)).astype(np.int32))
        for x, y in parts
    ]
    return Dataset(name, splits[0], splits[1] if test else None, classes, columns, scaling)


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


def _checked(name: str, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    x, y = check_features(name, x), np.asarray(y)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
        y = y.argmax(1)
    if x.ndim < 2 or y.ndim != 1 or len(x) != len(y) or x.size == 0:
        raise InputError(
            f"{name}: x must be [examples, features...] and y [examples], and neither empty, "
            f"not {list(x.shape)} and {list(y.shape)}"
        )
    if y.dtype.kind not in "biuf":
        return x, y.astype(str)
    if len(broken := np.flatnonzero(~np.isfinite(y) | (y != np.floor(y + 0.0)))):
        raise InputError(
            f"{name}: label {broken[0]} is {y[broken[0]]}: labels must be whole numbers or text"
        )
    return x, y.astype(np.int64)
