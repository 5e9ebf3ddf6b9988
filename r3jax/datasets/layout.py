"""From a CSV file's first lines: its separator, its header, and the role of each column."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from r3jax.datasets.columns import find_column, find_columns, folded
from r3jax.datasets.reading import Request
from r3jax.errors import InputError

_SEPARATORS = "\t;|,"  # the comma comes last, since it may also be a decimal mark
# Row numbers are no features: in a file sorted by class they would give the label away.
_ROW_NUMBERS = ("", "id", "index", "unnamed: 0")
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_POSITION = re.compile(r"-?[0-9]{1,9}")
_MISSING = ("", "na", "nan", "n/a", "null", "none", "?", "true", "false")


class Layout(NamedTuple):
    separator: str
    skipped: int  # the lines above the first example
    names: list[str]  # without a header, each column's position
    has_header: bool
    most_cells: int  # on any of the first lines, empty ones included
    labels: list[int]
    features: list[int]


def find_layout(place: str, lines: Sequence[str], request: Request) -> Layout:
    by_separator = {separator: _cells(lines, separator) for separator in _SEPARATORS}
    separator = max(_SEPARATORS, key=lambda each: _agreeing_lines(by_separator[each])[0])
    first, has_header = _first_row(place, by_separator[separator], request)
    if not (request.header is False or _POSITION.fullmatch(request.label[0])):
        # The label's name tells the header from a title, and tells the separator.
        if not (found := _header_with(request.label[0], by_separator)):
            raise _no_such_label(
                place, request.label[0], by_separator[separator], first, has_header
            )
        (separator, first), has_header = found, True
    rows = by_separator[separator]
    if first is None:
        raise InputError(f"{place} needs rows of at least two cells: check its separator")
    if first and lines[first - 1].count('"') % 2 and lines[first].count('"') % 2:
        raise InputError(f"{place}, line {first} has a line break inside a cell: remove it")
    width = len(rows[first]) if has_header else _agreeing_lines(rows)[1]
    names = rows[first] if has_header else [str(at) for at in range(width)]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(f"{place} has two columns named {name!r}: rename one")
    labels = [_column(place, names, name) for name in request.label]
    left_out = {*labels, *(_column(place, names, name) for name in request.drop)}
    left_out |= {at for at, name in enumerate(names) if folded(name) in _ROW_NUMBERS}
    features = [at for at in range(width) if at not in left_out]
    if request.columns and has_header:
        features = find_columns(place, names, request.columns)
    if not features:
        raise InputError(f"{place} needs columns beside its label")
    most_cells = max(line.count(separator) + 1 for line in lines[first:])
    return Layout(separator, first + has_header, names, has_header, most_cells, labels, features)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _cells(lines: Sequence[str], separator: str) -> list[list[str]]:
    """Each line's cells, without the empty ones at its end."""
    rows = []
    for line in lines:
        reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
        row = [cell.strip() for cell in next(reader, [])] if separator in line else []
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    return rows


def _agreeing_lines(rows: list[list[str]]) -> tuple[int, int]:
    """How many lines have the most usual width, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _first_row(place: str, rows: list[list[str]], request: Request) -> tuple[int | None, bool]:
    """The line on which the table starts, and whether that is a header."""
    width = _agreeing_lines(rows)[1]
    table = [
        at
        for at, row in enumerate(rows)
        if len(row) > 1 and (len(row) >= width or 2 * sum(map(is_number, row)) > len(row))
    ]
    if len(table) < 2 or request.header is not None:
        return (table[0] if table else None), bool(request.header)
    top, below = rows[table[0]], [rows[at] for at in table[1:]]
    # A header has words above the numbers, where a damaged first row has one or two.
    above_numbers = [
        cell
        for at, cell in enumerate(top)
        if all(is_number(row[at]) for row in below[:3] if at < len(row))
        and folded(cell) not in _MISSING
    ]
    words = [cell for cell in above_numbers if not is_number(cell)]
    if 2 * len(words) > len(above_numbers):
        return table[0], True
    # pandas names columns 0, 1, 2 and so on.
    counts_up = [cell for cell in top if cell] == [str(at) for at in range(sum(map(bool, top)))]
    if counts_up and (len(top) > 8 or not all(cell.isdecimal() for cell in below[0])):
        return table[0], True
    is_unique_word = any(word not in {cell for row in below for cell in row} for word in words)
    if (counts_up or is_unique_word) and _POSITION.fullmatch(request.label[0]):
        if find_column(top, request.label[0]) is not None and not counts_up:
            return table[0], True
        raise InputError(
            f"{place}, line {table[0] + 1} may be a header or an example: say which, with "
            "header=True or False (--header or --no-header)"
        )
    return table[0], False


def _header_with(label: str, by_separator: dict[str, list[list[str]]]) -> tuple[str, int] | None:
    found = [
        (at, -len(row), separator)
        for separator, rows in by_separator.items()
        for at, row in enumerate(rows)
        if len(row) > 1
        and 2 * len(row) > _agreeing_lines(rows)[1]
        and any(folded(cell) == folded(label) for cell in row)
    ]
    return (min(found)[2], min(found)[0]) if found else None


def _no_such_label(
    place: str, label: str, rows: list[list[str]], first: int | None, has_header: bool
) -> InputError:
    if first is None:
        return InputError(f"{place} holds no table: give rows with commas, semicolons or tabs")
    if has_header:
        names = rows[first] if len(rows[first]) < 7 else [*rows[first][:3], "…", *rows[first][-3:]]
        return InputError(
            f"{place} has no column {label!r}: choose one of {', '.join(names):.200} with --label"
        )
    return InputError(
        f"{place} has no header with a column {label!r}: give the label's position, such as "
        '--label 0 (label="0") for the first column, or --label -1 for the last'
    )


def _column(place: str, names: list[str], wanted: str) -> int:
    """A column by its name or, failing that, by its position."""
    if (at := find_column(names, wanted)) is not None:
        return at
    if _POSITION.fullmatch(wanted) and -len(names) <= int(wanted) < len(names):
        return int(wanted) % len(names)
    raise InputError(
        f"{place} has no one column {wanted!r}: give its exact name, or a position from 0 to "
        f"{len(names) - 1}"
    )
