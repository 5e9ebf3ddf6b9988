"""What tells one job from another: its settings, its data, and what a user's code computes."""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from r3jax.draws import is_key
from r3jax.storage.migrations import NOT_RECORDED
from r3jax.storage.records import library_versions

# Devices and library versions round differently, so floats are compared within these shares.
_CONSTANTS_WITHIN = 1e-4
_PROBE_WITHIN = 1e-2
_ADDRESS = re.compile(r"0x[0-9a-f]+")


def fingerprint(*arrays: Any) -> str:
    """A short hash of the arrays' shapes, types and values."""
    digest = hashlib.sha256()
    for array in map(np.ascontiguousarray, arrays):
        digest.update(f"{array.shape}{array.dtype}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:16]


def describe_computation(function: Callable[..., Any], *arguments: Any, probe: Any = ()) -> Any:
    """Identify `function(*arguments)` by its traced program, its constants and its arguments.

    Other library versions trace the same code into another program. There only `probe` can be
    compared: some numbers that the code gave on fixed inputs.
    """
    arrays = list(jax.tree.leaves(arguments))
    program = _program(function, arguments, arrays)
    return {
        "program": hashlib.sha256(program.encode()).hexdigest()[:16],
        "traced_by": _tracer(),
        "constants": [_sketch(array) for array in arrays],
        "probe": _finite(probe).tolist(),
    }


def exact_fingerprint(function: Callable[..., Any], *arguments: Any) -> str | None:
    """A hash that changes with what `function` computes, to the last bit of its constants.

    It is None if the function holds traced values, or calls back into Python.
    """
    arrays: list[Any] = []
    program = _program(function, arguments, arrays)
    if "callback" in program or any(isinstance(each, jax.core.Tracer) for each in arrays):
        return None
    return fingerprint(np.frombuffer(program.encode(), np.uint8), *map(_values, arrays))


def differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    """A phrase for each setting in which a stored job differs from a new one."""
    if old == NOT_RECORDED:
        return
    if name.endswith(".computation") and old and new:
        if not _same_computation(old, new):
            yield f"{name.removesuffix('.computation')} computes something else"
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield f"{name} is {_brief(old)} there and {_brief(new)} here"


def _brief(value: Any) -> str:
    return "your own" if isinstance(value, dict) and "computation" in value else f"{value!s:.60}"


def _same_computation(old: dict[str, Any], new: dict[str, Any]) -> bool:
    if not _close(old["probe"], new["probe"][: len(old["probe"])], _PROBE_WITHIN):
        return False
    if old["traced_by"] != new["traced_by"]:
        return True
    pairs = zip(old["constants"], new["constants"], strict=False)
    return old["program"] == new["program"] and all(_close(*p, _CONSTANTS_WITHIN) for p in pairs)


def _close(old: list[float], new: list[float], share: float) -> bool:
    if len(old) != len(new):
        return False
    return bool(np.linalg.norm(np.subtract(old, new)) <= share * np.linalg.norm(old))


def _program(function: Callable[..., Any], arguments: Any, arrays: list[Any]) -> str:
    # A new function each time, or JAX would hand back the trace of code that has since changed.
    traced = jax.make_jaxpr(lambda *each: function(*each))(*arguments)
    return "\n".join(_program_lines(traced, arrays))


def _program_lines(traced: Any, arrays: list[Any]) -> Iterator[str]:
    """Each operation, without names and addresses. The program's constants join `arrays`."""
    program = getattr(traced, "jaxpr", traced)
    arrays += getattr(traced, "consts", [])
    numbers: dict[Any, int] = {}

    def name(atom: Any) -> str:
        if not hasattr(atom, "val"):
            return f"{numbers.setdefault(atom, len(numbers))}:{atom.aval.str_short()}"
        if np.ndim(atom.val):
            arrays.append(atom.val)
            return atom.aval.str_short()
        return str(_values(atom.val).tolist())

    def setting(value: Any) -> Iterator[str]:
        if hasattr(value, "eqns"):
            yield from _program_lines(value, arrays)
        elif isinstance(value, tuple | list):
            for each in value:
                yield from setting(each)
        elif not callable(value):
            yield _ADDRESS.sub("", repr(value))

    yield " ".join(map(name, [*program.constvars, *program.invars]))
    for step in program.eqns:
        yield " ".join([step.primitive.name, *map(name, [*step.invars, *step.outvars])])
        for key in sorted(step.params.keys() - {"name"}):
            yield from setting(step.params[key])
    yield " ".join(map(name, program.outvars))


def _values(array: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(array) if is_key(array) else array)


def _finite(array: Any) -> np.ndarray:
    values = _values(array).ravel()
    values = values.real + values.imag if values.dtype.kind == "c" else values
    return np.nan_to_num(values.astype(float), nan=0.5, posinf=1.5, neginf=-1.5)


def _sketch(array: Any) -> list[float]:
    """The norm and two fixed projections, which rounding moves little and a real change a lot."""
    values = _finite(array)
    # Unlike NumPy's generators, RandomState promises the same numbers in every version.
    directions = np.random.RandomState(0).random_sample((2, values.size)) - 0.5
    return [float(np.linalg.norm(values)), *(directions @ values).tolist()]


@cache
def _tracer() -> str:
    """All that shapes a traced program, besides the user's code."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    own_code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
    versions = [f"{name} {library_versions()[name]}" for name in ("jax", "flax", "optax")]
    return ", ".join([*versions, f"r3jax {own_code}", jax.default_backend()])
