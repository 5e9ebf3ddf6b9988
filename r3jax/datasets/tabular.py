"""A user's CSV file: a header, one label column, and numbers in the others."""

import csv
import re
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from r3jax.datasets.dataset import Dataset, assemble
from r3jax.errors import InputError, first_line

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
# Row numbers are no features: in a file sorted by class they would give the label away.
_ROW_NUMBERS = ("", "id", "index", "unnamed: 0")
_MAYBE_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")


def read_csv(path: Path, label: str) -> Dataset:
    """Read a UTF-8 table whose header is the first line that names the `label` column."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return _read_table(path, file, label)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV in UTF-8") from None
    except csv.Error as error:
        raise InputError(
            f"{path} is no valid CSV ({first_line(error)}): check its quotes"
        ) from None


def _read_table(path: Path, file: TextIO, label: str) -> Dataset:
    header_line, separator, header = _find_header(path, file, label)
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        repeated = next(name for name in named if named.count(name) > 1)
        raise InputError(f"{path} has two columns named {repeated!r}: rename one")
    label_at = header.index(_normal(label))
    skipped = [at for at, name in enumerate(header) if at == label_at or name in _ROW_NUMBERS]
    columns = tuple(name for at, name in enumerate(header) if at not in skipped)
    numbers, rows, labels = _Numbers(columns), [], []
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if not any(map(str.strip, cells)):
            continue
        place = f"{path}, line {header_line + reader.line_num}"
        if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
            raise InputError(f"{place} has {len(cells)} cells, not {len(header)}: mend the row")
        if _normal(cells[label_at]) in ("", "nan"):
            raise InputError(f"{place}, column {label!r} has no label: fill it in or drop the row")
        labels.append(cells[label_at].strip())
        del cells[len(header) :]
        for at in reversed(skipped):
            del cells[at]
        rows.append(numbers.parse(place, cells))
    if not rows or not columns:
        raise InputError(f"{path} needs rows below its header, and columns beside {label!r}")
    numbers.check_commas()
    x = np.stack(rows)
    if x.min() >= 0 and x.max() <= 255 and np.array_equal(pixels := x.astype(np.uint8), x):
        x = pixels
    return assemble(path.name, (x, _labels(path, labels)), None, columns=columns)


def _normal(name: str) -> str:
    return name.strip().casefold()


def _find_header(path: Path, file: TextIO, label: str) -> tuple[int, str, list[str]]:
    """Read up to the header. The label's name tells it from a title, and tells the separator."""
    for number, line in enumerate(islice(file, _HEADER_WITHIN), start=1):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = [_normal(cell) for cell in cells]
            while header and not header[-1]:
                header.pop()
            if len(header) > 1 and _normal(label) in header:
                return number, separator, header
    raise InputError(f"{path} has no header with a column {label!r}: name the column with --label")


class _Numbers:
    """Parses rows, and takes a comma as a decimal mark only if the file shows that it is one."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.columns = columns
        self.proven_decimal: set[str] = set()
        self.doubtful: dict[str, str] = {}

    def parse(self, place: str, cells: list[str]) -> np.ndarray:
        try:
            row = np.array(cells, np.float64)
            if np.isfinite(row).all():
                return row
        except ValueError:
            pass
        return np.array(
            [self._cell(place, *pair) for pair in zip(self.columns, cells, strict=True)]
        )

    def _cell(self, place: str, column: str, cell: str) -> float:
        place = f"{place}, column {column!r}"
        if _MAYBE_THOUSANDS.fullmatch(cell):
            self.doubtful.setdefault(column, f"{place} holds {cell!r}")
        elif "," in cell:
            self.proven_decimal.add(column)
        try:
            if np.isfinite(value := float(cell.replace(",", "."))):
                return value
        except ValueError:
            pass
        problem = f"holds {cell[:40]!r}" if cell.strip() else "is empty"
        raise InputError(f"{place} {problem}: put a finite number there or drop the row")

    def check_commas(self) -> None:
        for column, example in self.doubtful.items():
            if column not in self.proven_decimal:
                raise InputError(f"{example}: write a decimal point, and no thousands separator")


def _labels(path: Path, labels: list[str]) -> np.ndarray:
    try:
        return np.array(labels, np.float64)
    except ValueError:
        spellings: dict[str, str] = {}
        # Single letters are left alone, since a and A are two classes of handwriting.
        for text in sorted(set(labels)):
            if len(text) > 1 and (other := spellings.setdefault(text.casefold(), text)) != text:
                raise InputError(
                    f"{path} has the labels {other!r} and {text!r}: spell each class one way"
                ) from None
        return np.array(labels)
