"""A user's function as a static part of a compiled study."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax

from r3jax import storage
from r3jax.errors import InputError, first_line


@jax.tree_util.register_static
@dataclass(frozen=True)
class OwnCode:
    """Two are equal if they compute the same, so a program is reused and never goes stale."""

    function: Callable[..., Any] = field(compare=False)
    fingerprint: object

    @classmethod
    def of(cls, what: str, function: Any, advice: str, *examples: Any) -> "OwnCode":
        """Trace `function` on each tuple of arguments. A failure is reported about `what`."""
        if not callable(function):
            raise InputError(f"{what} is {function!r:.40}: {advice}")
        try:
            found = tuple(storage.exact_fingerprint(function, *each) for each in examples)
        except InputError:
            raise
        except Exception as error:  # it is the user's code, and the cause stays attached
            raise InputError(f"{what} fails ({first_line(error):.200}): {advice}") from error
        return cls(function, object() if None in found else found)

    @property
    def may_hold_tracers(self) -> bool:
        return not isinstance(self.fingerprint, tuple)

    @property
    def __name__(self) -> str:
        return name_of(self.function)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__).strip("<>")
