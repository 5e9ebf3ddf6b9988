"""The error for bad input, and the checks that every part shares."""

import difflib
import math
from collections.abc import Collection
from typing import Any


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the fix."""


def one_of(what: str, name: str, known: Collection[str]) -> str:
    """Return `name` if it is known."""
    if not isinstance(name, str) or name not in known:
        alike = difflib.get_close_matches(str(name), list(known), n=1, cutoff=0.8)
        fixes = [f"did you mean {each!r}?" for each in alike]
        if len(known) <= 12 or not alike:
            fixes.append(f"{'Or choose' if alike else 'choose'} from {', '.join(known):.600}")
        raise InputError(f"unknown {what} {name!r}: {' '.join(fixes)}")
    return name


def whole_number(what: str, value: Any, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return `value` as an int. Whole floats such as 1e6 count."""
    try:
        valid = value == int(value) and minimum <= int(value) <= maximum
    except (TypeError, ValueError, OverflowError):
        valid = False
    if not valid:
        span = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise InputError(f"{what} must be a whole number {span}, not {value!r}")
    return int(value)


def real_number(what: str, value: Any, minimum: float = 0, below: float = math.inf) -> float:
    """Return `value` as a finite float in [minimum, below)."""
    try:
        valid = bool(minimum <= value < below)
    except (TypeError, ValueError):
        valid = False
    if not valid:
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise InputError(f"{what} must be at least {minimum:g} and {limit}, not {value!r}")
    return float(value)


def first_line(error: BaseException) -> str:
    """The gist of another library's error, to quote in one of ours."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
