"""The files under a path: one file, a folder or an archive. Nothing is extracted to disk."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import psutil

from r3jax.errors import InputError, first_line

ARCHIVES = (".zip", ".tar", ".tgz")

_COMPRESSIONS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
_DEEPEST = 4  # as in download/set/train/cat/1.png
# Real data shrinks up to about 100 times, and a file made to exhaust memory 1,000 times or more.
_MOST_INFLATION = 200
_ALWAYS_ALLOWED = 2**28


@dataclass(frozen=True)
class File:
    """A file of a data set, which may be compressed, or lie in an archive."""

    name: PurePosixPath  # below the source
    place: str  # for messages
    open_raw: Callable[[], IO[bytes]]

    @classmethod
    def on_disk(cls, path: Path, name: str) -> "File":
        return cls(PurePosixPath(name), str(path), lambda: path.open("rb"))

    @property
    def plain_name(self) -> PurePosixPath:
        """The last part of the name, in lower case and without a compression's suffix."""
        name = PurePosixPath(self.name.name.lower())
        is_packed = name.suffix in _COMPRESSIONS and name.suffix not in ARCHIVES
        return name.with_suffix("") if is_packed else name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed content."""
        with naming_damage(self.place), self.open_raw() as raw:
            decompress = _COMPRESSIONS.get(self.name.suffix.lower())
            # Browsers unzip a download and keep its name, and scripts do the opposite.
            if decompress in (None, gzip.open):
                decompress = gzip.open if raw.read(2) == b"\x1f\x8b" else None
                raw.seek(0)
            yield io.BufferedReader(_Inflating(self.place, raw, decompress)) if decompress else raw


@contextmanager
def files_under(path: Path) -> Iterator[list[File]]:
    """A folder's files, an archive's, or the file itself."""
    with ExitStack() as opened:
        if path.is_dir():
            yield list(_walk(path, ""))
        else:
            yield unpacked(File.on_disk(path, path.name), opened)


def unpacked(file: File, opened: ExitStack) -> list[File]:
    """The files in an archive, which `opened` keeps readable. Any other file is itself."""
    if file.plain_name.suffix == ".zip":
        members = zip_members(file, opened)
    elif file.plain_name.suffix in ARCHIVES:
        members = list(_tar_members(file))
    else:
        return [file]
    visible = (each for each in members if not any(map(_is_hidden, each.name.parts)))
    return sorted(visible, key=lambda each: each.name)


def zip_members(file: File, opened: ExitStack) -> list[File]:
    with naming_damage(file.place):
        archive = opened.enter_context(zipfile.ZipFile(opened.enter_context(file.open_raw())))
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    inflated = sum(entry.file_size for entry in entries)
    _check_inflation(file.place, inflated, sum(entry.compress_size for entry in entries))
    return [_member(file, entry.filename, partial(archive.open, entry)) for entry in entries]


def check_size(place: str, size: float) -> None:
    """Refuse `size` bytes of data, before they are read, if this machine cannot hold them."""
    if size > (memory := psutil.virtual_memory().total):
        raise InputError(
            f"{place} claims {size / 2**30:,.0f} GiB, and this machine has {memory / 2**30:.0f}: "
            "check that it is whole, or give a part of it"
        )


@contextmanager
def naming_damage(place: str) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault, and not the content's
            raise
        raise InputError(
            f"{place} is truncated or damaged ({first_line(error)}): copy or save it again"
        ) from None


class _Inflating(io.RawIOBase):
    """A decompressed stream that stops once it has grown out of all proportion."""

    def __init__(self, place: str, raw: IO[bytes], decompress: Callable[..., Any]) -> None:
        self.place, self.raw, self.stream = place, raw, decompress(raw)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self.stream.readinto(memoryview(buffer)[: 2**22])
        _check_inflation(self.place, self.stream.tell(), self.raw.tell())
        return count


def _check_inflation(place: str, inflated: int, packed: int) -> None:
    if inflated > max(_ALWAYS_ALLOWED, _MOST_INFLATION * packed):
        raise InputError(
            f"{place} inflates over {_MOST_INFLATION} times: if you trust it, decompress it first"
        )
    check_size(place, inflated)


def _walk(folder: Path, prefix: str) -> Iterator[File]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _is_hidden(entry.name):
            continue
        if entry.is_file():
            yield File.on_disk(Path(entry), prefix + entry.name)
        elif entry.is_dir() and prefix.count("/") < _DEEPEST:
            yield from _walk(Path(entry), f"{prefix}{entry.name}/")


def _tar_members(file: File) -> Iterator[File]:
    # A compressed tar file can only be read from start to end, so its members are held in memory.
    with file.open() as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            if entry.isfile() and not entry.issparse() and (content := archive.extractfile(entry)):
                check_size(file.place, entry.size)
                yield _member(file, entry.name, partial(io.BytesIO, content.read()))


def _member(archive: File, name: str, open_raw: Callable[[], IO[bytes]]) -> File:
    return File(PurePosixPath(name), f"{archive.place}/{name}", open_raw)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
