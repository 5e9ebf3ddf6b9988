"""Columns by name, so that their order in a file or a data frame never matters."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from r3jax.errors import InputError


def find_column(names: Sequence[str], wanted: str) -> int | None:
    """The position of `wanted`. Letter case counts only where it tells two columns apart."""
    if wanted in names:
        return names.index(wanted)
    alike = [at for at, name in enumerate(names) if folded(name) == folded(wanted)]
    return alike[0] if len(alike) == 1 else None


def find_columns(place: str, names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    exact = {name: at for at, name in enumerate(names)}
    positions: dict[int, str] = {}
    for name in wanted:
        at = exact[name] if name in exact else find_column(names, name)
        if at is None or at in positions:
            raise InputError(f"{place} lacks the column {name!r}: add it, or mend its name")
        positions[at] = name
    return list(positions)


def frame_columns(x: Any) -> tuple[str, ...] | None:
    """The names of a data frame's columns, if it has different names for them all."""
    names = tuple(getattr(x, "columns", ()))
    are_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if names and are_names else None


def frame_values(x: Any, columns: Sequence[str] | None) -> Any:
    """`x` with these columns in this order, if both it and they have names."""
    if columns and (names := frame_columns(x)):
        return x[[names[at] for at in find_columns("x", names, columns)]]
    return x


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()
