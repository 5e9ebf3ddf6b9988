"""CSV files, alone or as a train and test pair: labels in one column, and numbers in the others."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from r3jax.datasets.labels import Spelled
from r3jax.datasets.layout import Layout, find_layout, is_number
from r3jax.datasets.reading import Content, Request
from r3jax.datasets.sources import File
from r3jax.errors import InputError, first_line

SUFFIXES = (".csv", ".tsv", ".txt")

_FIRST_LINES = 50
_LONGEST_LINE = 2**24
_CELLS_AT_ONCE = 2**23
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
_TEXT = np.dtypes.StringDType()  # of any length, so that one long remark pads no other cell
_TRUTH = {"true": "1", "false": "0"}


class _DecimalCommaError(Exception):
    """A cell such as 0,5 shows that the file writes decimal commas."""


def read_csv_pair(files: Sequence[File], request: Request) -> Content | None:
    train, test = (
        [file for file in _tables(files) if re.search(rf"(?<![a-z]){word}", file.plain_name.stem)]
        for word in ("train", "test")
    )
    if not train or not test or train == test:
        return None
    if len(train) > 1 or len(test) > 1:
        raise InputError(
            f"there are several pairs, {', '.join(str(file.name) for file in train + test):.200}: "
            "give the training file, and the test file as test= (--test-data)"
        )
    first = _read(train[0], request)
    second = _read(test[0], replace(request, columns=first.columns))
    return first._replace(test=second.train)


def read_csv(files: Sequence[File], request: Request) -> Content | None:
    tables = _tables(files)
    return _read(tables[0], request) if len(tables) == 1 else None


def _tables(files: Sequence[File]) -> list[File]:
    """A .txt file beside a CSV file is somebody's notes."""
    tables = [file for file in files if file.plain_name.suffix in SUFFIXES]
    return [file for file in tables if file.plain_name.suffix != ".txt"] or tables


def _read(file: File, request: Request) -> Content:
    try:
        layout = find_layout(file.place, _first_lines(file), request)
        try:
            parts = list(_parts(file, layout, request, decimal="."))
        except _DecimalCommaError:
            parts = list(_parts(file, layout, request, decimal=","))
    except UnicodeDecodeError:
        raise InputError(f"{file.place} is not UTF-8 text: save it as CSV in UTF-8") from None
    except InputError:
        raise
    except (csv.Error, ValueError) as error:
        raise InputError(
            f"{file.place} is no valid CSV ({first_line(error)}): check its quotes and separators"
        ) from None
    if not parts:
        raise InputError(f"{file.place} needs rows below its header")
    features, labels = zip(*parts, strict=True)
    # Given `out`, the parts are turned from pandas' columns into rows as they are joined.
    y = np.concatenate(labels)
    x = np.empty((len(y), len(layout.features)), np.result_type(*{part.dtype for part in features}))
    np.concatenate(features, out=x)
    y = y[:, 0] if y.shape[1] == 1 else y
    if str(y[-1]).casefold().rstrip(":") in _SUMMARIES and np.sum(y == y[-1]) == 1:
        raise InputError(f"{file.place} ends in a row {str(y[-1])!r}, which is no example: drop it")
    columns = tuple(layout.names[at] for at in layout.features) if layout.has_header else None
    return Content((x, Spelled(y) if y.dtype.kind == "U" else y), columns=columns)


def _first_lines(file: File) -> list[str]:
    with file.open() as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig")
        lines: list[str] = []
        while len(lines) < _FIRST_LINES and (line := text.readline(_LONGEST_LINE)):
            if len(line) == _LONGEST_LINE or "\0" in line:
                raise InputError(f"{file.place} is not lines of text: save it as CSV in UTF-8")
            lines.append(line)
        return lines


def _parts(
    file: File, layout: Layout, request: Request, decimal: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Features and labels, some rows at a time, so that pixels never take 8 bytes each."""
    import pandas as pd  # slow to import

    has_classes = request.task != "regression"
    numeric = {*layout.features, *(() if has_classes else layout.labels)}
    width = len(layout.names)
    # Before 3.1, pandas rounds a number's last digit wrongly unless it is asked not to.
    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    with file.open() as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig")
        for _ in range(layout.skipped):
            text.readline()
        frames = pd.read_csv(
            text,
            sep=layout.separator,
            decimal=decimal,
            header=None,
            names=range(max(layout.most_cells, width) + 1),  # with room to notice a long row
            index_col=False,
            converters={at: str.strip for at in range(width) if at not in numeric},
            skipinitialspace=True,
            skip_blank_lines=False,  # so that the index counts lines
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            chunksize=max(_CELLS_AT_ONCE // width, 1024),
            **({} if is_exact else {"float_precision": "round_trip"}),
        )
        for frame in frames:
            rows = _Rows(frame, file.place, layout, decimal)
            if len(rows.lines):
                y = rows.text(layout.labels) if has_classes else rows.numbers(layout.labels)
                yield rows.numbers(layout.features), y


class _Rows:
    """Some rows of a file, without the blank ones. A bad cell is named with its place."""

    def __init__(self, frame: Any, place: str, layout: Layout, decimal: str) -> None:
        self.place, self.layout, self.decimal = place, layout, decimal
        cells = {at: _stripped(column.to_numpy()) for at, column in frame.items()}
        lines = layout.skipped + 1 + frame.index.to_numpy()
        blank = np.flatnonzero(_is_empty(cells[layout.labels[0]]))
        for column in cells.values() if len(blank) else ():
            blank = blank[_is_empty(column[blank])]
        self.lines = np.delete(lines, blank)
        self.cells = {
            at: np.delete(each, blank) if len(blank) else each for at, each in cells.items()
        }
        width = len(layout.names)
        for spare in range(width, len(cells)):
            for row in np.flatnonzero(~_is_empty(self.cells[spare]))[:1].tolist():
                raise InputError(f"{self._line(row)} has more than {width} cells: mend the row")

    def text(self, columns: list[int]) -> np.ndarray:
        labels = np.array([self.cells[at].tolist() for at in columns], str).T
        for row, at in np.argwhere(np.isin(labels, ["", "nan", "NaN", "NAN"]))[:1].tolist():
            raise InputError(
                f"{self._cell(row, columns[at])} has no label: fill it in or drop the row"
            )
        return labels

    def numbers(self, columns: list[int]) -> np.ndarray:
        """As uint8 if that holds them exactly, and otherwise as float64."""
        chosen = {at: self.cells[at] for at in columns}
        unparsed = [at for at in columns if chosen[at].dtype == _TEXT]
        if self.decimal == "." and any(any(map(_has_decimal_comma, chosen[at])) for at in unparsed):
            raise _DecimalCommaError
        for at, column in chosen.items():
            if at in unparsed or not np.isfinite(column).all():
                chosen[at] = np.array([self._number(row, at, c) for row, c in enumerate(column)])
        dtype = np.uint8 if all(map(_fits_a_byte, chosen.values())) else np.float64
        return np.array(list(chosen.values()), dtype).T

    def _number(self, row: int, column: int, cell: Any) -> float:
        text = _TRUTH.get(str(cell).lower(), str(cell)).replace("\N{MINUS SIGN}", "-")
        other_mark = "," if self.decimal == "." else "."
        is_clear = is_number(text) and other_mark not in text
        if is_clear and np.isfinite(value := float(text.replace(",", "."))):
            return value
        problem = "is empty" if cell != cell or cell == "" else f"holds {str(cell)[:40]!r}"
        if other_mark in text and is_number(re.sub("[.,]", "", text)):
            fix = "use one decimal mark, a point at best, and no thousands separator"
        else:
            fix = (
                "put a finite number there, drop the row, or leave the column out with "
                f"--drop {self.layout.names[column]!r} (drop= in Python)"
            )
        raise InputError(f"{self._cell(row, column)} {problem}: {fix}")

    def _line(self, row: int) -> str:
        return f"{self.place}, line {self.lines[row]}"

    def _cell(self, row: int, column: int) -> str:
        return f"{self._line(row)}, column {self.layout.names[column]!r}"


def _has_decimal_comma(cell: Any) -> bool:
    text = str(cell)
    return "," in text and is_number(text) and not _MAYBE_THOUSANDS.fullmatch(text)


def _stripped(column: np.ndarray) -> np.ndarray:
    """A column that pandas did not read as numbers becomes text, with "" for an empty cell."""
    if column.dtype.kind in "biuf":
        return column
    return np.strings.strip(np.where(column != column, "", column).astype(_TEXT))


def _is_empty(column: np.ndarray) -> np.ndarray:
    return column == "" if column.dtype == _TEXT else np.isnan(column)


def _fits_a_byte(column: np.ndarray) -> bool:
    in_range = column.min() >= 0 and column.max() <= 255
    return bool(in_range and (column.dtype.kind != "f" or np.all(column == np.floor(column))))
