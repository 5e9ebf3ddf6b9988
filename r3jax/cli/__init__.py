"""The `r3jax` command. A command's module, and JAX with it, loads only when that command runs."""

import atexit
import contextlib
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

import r3jax
from r3jax.errors import InputError, first_line, one_of

COMMANDS = {
    "demo": "Figure 1 and a small RNL table, with no download",
    "figure1": "The R3Net paper's Figure 1, under each reading",
    "study": "Perturbation studies over noise, width, depth and weights",
    "claims": "Test every statement of the R3Net paper",
    "train": "Train one of the poster's models",
    "resume": "Go on with a stored run, under its own settings",
    "evaluate": "The accuracy of a trained model, also under noise and attack",
    "tables": "One of the poster's tables, over several seeds",
    "queue": "Simulate a network of queues, beside its exact steady state",
    "certify": "Train an R3Net classifier, certify it and attack it",
    "check": "Check results and speed on this machine's devices",
}
_RESUMABLE = ("study", "train", "tables")

_HELP = f"""usage: r3jax COMMAND [OPTIONS]

{r3jax.__doc__}

{chr(10).join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())}

`r3jax COMMAND --help` lists a command's options. Example: r3jax demo --out demo"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file on Windows cannot hold σ or κ
        sys.stdout.reconfigure(errors="backslashreplace")
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    owns_the_process = arguments is None
    try:
        if name in ("-h", "--help", "--version"):
            print(r3jax.__version__ if name == "--version" else _HELP)
        else:
            _run(one_of("command", name, COMMANDS), rest, owns_the_process)
        if sys.stdout:  # None if the process was started without one
            sys.stdout.flush()
    except (InputError, FloatingPointError) as error:
        return _fail(first_line(error), 2 if isinstance(error, InputError) else 1)
    except BrokenPipeError:
        if owns_the_process:  # or Python would flush again at exit, and print a trace
            with contextlib.suppress(BrokenPipeError):
                sys.stdout.close()
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except KeyboardInterrupt:
        is_saved = name in ("resume", "certify") or (
            name in _RESUMABLE and "--out" in " ".join(rest)
        )
        return _fail(
            "interrupted" + is_saved * "; the same command resumes from what was saved", 130
        )
    return 0


def _run(name: str, arguments: list[str], owns_the_process: bool) -> None:
    if owns_the_process:
        _collect_garbage_seldom()
    from r3jax import devices
    from r3jax.cli.cache import keep_compiled_programs
    from r3jax.cli.parsing import parse

    command = import_module(f"r3jax.cli.{name}")
    options = parse(command.Options, f"r3jax {name}", arguments)
    if owns_the_process:
        keep_compiled_programs()
    devices.start_hosts()
    # Every host runs the command, and one of them speaks.
    with contextlib.redirect_stdout(sys.stdout if devices.is_main_host() else io.StringIO()):
        command.run(options)


def _collect_garbage_seldom() -> None:
    """Imports make many lasting objects, and scanning them is a tenth of a short command."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _fail(message: str, status: int) -> int:
    print(f"r3jax: {message}", file=sys.stderr)
    return status
