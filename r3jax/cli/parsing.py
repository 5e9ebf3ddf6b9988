"""From a command line to a dataclass of options, and the options that commands share."""

import contextlib
import io
import re
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Annotated, Any, TypeVar

import jax
import tyro

from r3jax.errors import InputError, whole_number

T = TypeVar("T")

# Parsed as a float, so that 1e6 is a count too. The library checks that it is whole.
Count = Annotated[float, tyro.conf.arg(metavar="COUNT")]
Seed = Annotated[int, tyro.conf.arg(help="The seed of all random draws.")]
# These two print no "default: None", since their help says what happens without them.
Maybe = Annotated[T | None, tyro.conf.arg(help_behavior_hint="")]
Several = Annotated[tuple[T, ...], tyro.conf.arg(help_behavior_hint="")]


def parse[Options](options: type[Options], program: str, arguments: list[str]) -> Options:
    """Parse with tyro, whose boxed error becomes one line."""
    config = (tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone)
    try:
        with contextlib.redirect_stderr(complaint := io.StringIO()):
            return tyro.cli(options, prog=program, args=arguments, config=config)
    except SystemExit as stop:
        if not stop.code:
            raise
    plain = re.sub(r"\x1b\[[\d;]*m|[╭╮╰╯│─]|-{3,}", "", complaint.getvalue())
    body = plain.strip().partition("\n")[2]  # without the box's title
    gist = re.split(r"\w+( full)? helptext", body)[0]
    raise InputError(f"{' '.join(gist.split()):.300} (see {program} --help)")


def key_of(seed: int) -> jax.Array:
    return jax.random.key(whole_number("seed", seed, 0, 2**32 - 1))


def optional_fields(source: Any) -> Any:
    """A dataclass with the fields and help of `source`, where None keeps a value as it is."""

    def optional(each: Any) -> tuple[str, Any, Any]:
        about = tyro.conf.arg(help=each.metadata["help"], help_behavior_hint="")
        return each.name, Annotated[each.type | None, about], field(default=None)

    return make_dataclass(source.__name__, map(optional, fields(source)), frozen=True)


def given(options: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if value is not None}


@dataclass(frozen=True)
class FileOptions:
    """How to find the examples in a file, where that is not plain."""

    label: Maybe[tuple[str, ...]] = None
    """The label column of a CSV file, by name or by position from 0. Regression takes several. By
    default it is the column named label, or the one that a stored run was trained with."""
    header: Maybe[bool] = None
    """Whether a CSV file has a header. By default, its first lines tell."""
    test_data: Maybe[str] = None
    """Another file, all of whose examples are the test set."""

    def reading(self) -> dict[str, Any]:
        """The arguments for `datasets.load` that were given."""
        options = {"label": self.label, "header": self.header, "test": self.test_data}
        return {name: value for name, value in options.items() if value is not None}


@dataclass(frozen=True)
class DataOptions(FileOptions):
    data: Maybe[str] = None
    """digits, mnist, fashion_mnist, cifar10 or another TFDS name; a CSV or .npz file; or a folder
    or archive of CSV files, .npy files, folders of images, or IDX or CIFAR-10 files."""
    drop: Several[str] = ()
    """Columns of a CSV file to leave out."""
    exact_labels: bool = False
    """Keep every label as text, even POS beside pos, or 1 beside 1.0."""
    task: Maybe[str] = None
    """regression, if the labels are real-valued targets; or classification."""
    test_share: float = 0.2
    """The share held out for testing, if the data has no test set."""
    split_seed: int = 0
    """The seed of that split."""

    def load(self, default: str) -> Any:
        from r3jax import datasets

        passed_on = ("drop", "exact_labels", "task", "test_share", "split_seed")
        options = {name: getattr(self, name) for name in passed_on} | self.reading()
        return datasets.load(default if self.data is None else self.data, **options)


DataGroup = Annotated[DataOptions, tyro.conf.arg(name="data")]  # the heading in --help
