"""Output folders, versioned files, and what tells one job from another."""

from r3jax.storage.files import PathLike, atomic, local_path, write_csv, write_text
from r3jax.storage.folders import Folder, claim
from r3jax.storage.identity import describe_computation, exact_fingerprint, fingerprint
from r3jax.storage.migrations import NOT_RECORDED
from r3jax.storage.records import (
    as_plain,
    pack,
    read_arrays,
    read_json,
    unpack,
    write_arrays,
    write_json,
)

__all__ = [
    "NOT_RECORDED",
    "Folder",
    "PathLike",
    "as_plain",
    "atomic",
    "claim",
    "describe_computation",
    "exact_fingerprint",
    "fingerprint",
    "local_path",
    "pack",
    "read_arrays",
    "read_json",
    "unpack",
    "write_arrays",
    "write_csv",
    "write_json",
    "write_text",
]
