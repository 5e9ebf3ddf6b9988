"""Slow imports that a command needs only at its end."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def importing_meanwhile(*modules: str) -> Iterator[None]:
    """Import in a thread, which gets to run while XLA compiles and computes."""
    with ThreadPoolExecutor(1) as pool:
        imports = [pool.submit(import_module, name) for name in modules]
        yield
    for each in imports:
        each.result()
