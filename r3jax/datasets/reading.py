"""What every data format is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from numpy.typing import ArrayLike

from r3jax.datasets.scaling import Scaling
from r3jax.datasets.sources import File

Examples = tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True)
class Request:
    """How to read a source. `datasets.load` explains each."""

    label: tuple[str, ...] = ("label",)
    drop: tuple[str, ...] = ()
    header: bool | None = None
    exact_labels: bool = False
    task: str | None = None
    columns: tuple[str, ...] | None = None  # the only features to read, where a file names them


class Content(NamedTuple):
    """Examples as their files hold them. Labels that were read as text are `Spelled`."""

    train: Examples
    test: Examples | None = None
    scaling: Scaling | None = None  # by default, it is fitted to the training examples
    columns: tuple[str, ...] | None = None


class Format(Protocol):
    def __call__(self, files: Sequence[File], request: Request) -> Content | None:
        """Read the data set among `files`, or return None if none of them is in this format."""
