"""`r3jax resume`."""

from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional

from r3jax.cli.parsing import FileOptions, Maybe
from r3jax.cli.train import show
from r3jax.training import resume


@dataclass(frozen=True)
class Options:
    """Go on with a run under the settings that it stores, whatever today's defaults are.

    Example: r3jax resume runs/first --data digits
    """

    run: Positional[Path]
    """The --out folder of r3jax train."""
    data: str
    """The data that the run was started on."""
    stop_after: Maybe[int] = None
    """Pause again once this many epochs are done."""
    file: FileOptions = field(default_factory=FileOptions)


def run(options: Options) -> None:
    reading = options.file.reading()
    trained = resume(options.run, options.data, reading=reading, stop_after=options.stop_after)
    show(trained, options.run)
