"""A network in a small JSON file."""

import json
from pathlib import Path

from r3jax.errors import InputError, first_line, one_of
from r3jax.queues.network import Network
from r3jax.storage import PathLike


def read_network(path: PathLike) -> Network:
    """Read `{"w_plus": …, "w_minus": …, "rate": …, "arrivals_plus": …, "arrivals_minus": …}`.

    Weights and negative arrivals that are left out are 0.
    """
    try:
        content = json.loads(Path(path).expanduser().read_bytes(), object_pairs_hook=tuple)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist: check the path") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({first_line(error)}): mend it") from None
    if not isinstance(content, tuple):
        raise InputError(f"{path} must hold one object, with the keys {', '.join(Network._fields)}")
    given = {one_of("key", key.strip().lower(), Network._fields): value for key, value in content}
    if len(given) < len(content):
        raise InputError(f"{path} has a key twice: keep one")
    for needed in ("rate", "arrivals_plus"):
        if needed not in given:
            raise InputError(f"{path} lacks {needed!r}: add it")
    return Network(**({"w_plus": 0, "w_minus": 0} | given))
