"""Labels and targets: from their spelling to classes or numbers, and on to a model's classes."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from r3jax.errors import InputError

MAX_CLASSES = 50_000

_AS_REGRESSION = 'for regression, give task="regression" (--task regression)'
_KEEP_EXACT = "exact_labels=True (--exact-labels)"
# 1, 1.0 and 1.0e+00 are how programs write a number. 01, +1 and 1E3 are somebody's codes.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+([eE][-+]?[0-9]{1,3})?)?")
_ANY_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]{1,3})?")
_FEW_CLASSES = 20


@dataclass(frozen=True)
class Spelled:
    """Labels from a text file or from folders' names, which may stand for numbers."""

    text: np.ndarray

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self.text


def number_classes(
    name: str, parts: Sequence[Any], *, exact: bool, surely_classes: bool
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The sorted classes of all parts, and each label's position among them."""
    arrays = [_one_column(name, np.asarray(part)) for part in parts]
    if any(array.dtype.kind not in "biuf" for array in arrays):
        arrays = [array.astype(str) for array in arrays]
    classes, positions = np.unique(np.concatenate(arrays), return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{name} has over {MAX_CLASSES:,} classes: check which column is the label or, "
            + _AS_REGRESSION
        )
    if classes.dtype.kind == "U":
        classes = _normalised(classes)
        if isinstance(parts[0], Spelled) and not exact:
            classes = _read_spellings(name, classes)
    if classes.dtype.kind != "U":
        classes = _whole_numbers(name, classes)
    classes, merged = np.unique(classes, return_inverse=True)
    positions = merged[positions].astype(np.int32)
    if classes.dtype.kind != "U" and not surely_classes:
        _refuse_measurements(name, classes, np.bincount(positions))
    return classes, np.split(positions, np.cumsum([len(array) for array in arrays])[:-1])


def as_targets(name: str, y: Any) -> np.ndarray:
    """Finite float64 targets, as [examples] or [examples, targets]."""
    try:
        y = np.asarray(y).astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"{name}: targets must be numbers: for classes, leave out the task"
        ) from None
    if y.ndim not in (1, 2) or not y.size:
        raise InputError(f"{name}: y must be [examples] or [examples, targets], not {y.shape}")
    for place in np.argwhere(~np.isfinite(y))[:1].tolist():
        raise InputError(f"{name}: y{place} is {y[tuple(place)]}: fill it in or drop the example")
    return y


def positions_among(classes: np.ndarray, labels: Any) -> np.ndarray:
    """The position of each label among a model's classes, or −1 where the model lacks it."""
    distinct, inverse = np.unique(_comparable(np.asarray(labels)), return_inverse=True)
    known = {label: at for at, label in enumerate(_comparable(classes).tolist())}
    if classes.dtype.kind == "U":
        keys = _comparable(distinct.astype(str)).tolist()
    else:
        keys = [_number(label) for label in distinct.tolist()]
    folded = {str(label).casefold(): label for label in known}
    for key in keys:
        if key not in known and len(str(key)) > 1 and str(key).casefold() in folded:
            raise InputError(
                f"the model knows the label {folded[str(key).casefold()]!r}, and not {key!r}: "
                "spell it as in training"
            )
    found = np.array([known.get(key, -1) for key in keys], np.int32)
    if len(found) and found.max() < 0:
        raise InputError(
            f"the model knows labels such as {classes[0]}, and none of these, such as "
            f"{distinct[0]}: label the examples as in training"
        )
    return found[inverse]


def _one_column(name: str, y: np.ndarray) -> np.ndarray:
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
        y = y.argmax(1)
    if y.ndim != 1:
        raise InputError(
            f"{name}: y must hold one label an example, not {list(y.shape)} or, {_AS_REGRESSION}"
        )
    if y.dtype == object:
        for at in (at for at, label in enumerate(y) if label is None or label != label):
            raise InputError(f"{name}: label {at} is {y[at]}: fill it in or drop the example")
    return y


def _comparable(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind in "biuf":
        return labels
    distinct, inverse = np.unique(labels.astype(str), return_inverse=True)
    return _normalised(distinct)[inverse]


def _normalised(texts: np.ndarray) -> np.ndarray:
    return np.array([unicodedata.normalize("NFC", text) for text in texts.tolist()], str)


def _number(label: Any) -> Any:
    """The number that a label spells, exactly, or else the label."""
    is_number = isinstance(label, str) and _ANY_NUMBER.fullmatch(label)
    return Decimal(label.replace(",", ".")) if is_number else label


def _read_spellings(name: str, texts: np.ndarray) -> np.ndarray:
    """Numbers, if all labels are plain numbers. Two spellings of one label are refused."""
    are_numbers = all(map(_PLAIN_NUMBER.fullmatch, texts))
    values = [_number(text) if are_numbers else text for text in texts.tolist()]
    first_spelling: dict[Any, str] = {}
    for text, value in zip(texts.tolist(), values, strict=True):
        # Handwriting has the classes a and A, and phonetics hid and hId. Neither is a slip.
        usual_case = text in (text.lower(), text.upper(), text.title(), text.capitalize())
        loose = unicodedata.normalize("NFKC", text).rstrip(".").casefold()
        key = loose if not are_numbers and len(text) > 1 and usual_case else value
        if (other := first_spelling.setdefault(key, text)) != text:
            raise InputError(
                f"{name} has the labels {other!r} and {text!r}: spell each class one way, or keep "
                f"both with {_KEEP_EXACT}"
            )
    if not are_numbers or max(map(abs, values)) >= 2**63:
        return texts
    is_whole = all(value == int(value) for value in values)
    return np.array([int(value) if is_whole else float(value) for value in values])


def _whole_numbers(name: str, classes: np.ndarray) -> np.ndarray:
    for label in classes[~np.isfinite(classes)][:1]:
        raise InputError(f"{name} has the label {label}: fill it in or drop the example")
    if classes.dtype.kind == "f":
        for label in classes[classes != np.floor(classes)][:1]:
            raise InputError(
                f"{name} has the label {label}, and classes are whole numbers or text: "
                f"{_AS_REGRESSION}; a file keeps it as text with {_KEEP_EXACT}"
            )
    return classes if int(classes.max()) >= 2**63 else classes.astype(np.int64)


def _refuse_measurements(name: str, classes: np.ndarray, counts: np.ndarray) -> None:
    """Many values that are each seen once are a measurement, above all with gaps between them."""
    has_gaps = int(classes[-1]) - int(classes[0]) >= len(classes)
    if len(classes) > _FEW_CLASSES and np.mean(counts == 1) >= (0.05 if has_gaps else 0.5):
        raise InputError(
            f"{name} has {len(classes)} different numbers as labels, {np.sum(counts == 1)} of them "
            f'only once: {_AS_REGRESSION}; for classes, task="classification"'
        )
