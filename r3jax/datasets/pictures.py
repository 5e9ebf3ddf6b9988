"""A folder of images for each class, which may stand under train/ and test/."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from r3jax import devices
from r3jax.datasets.labels import Spelled
from r3jax.datasets.reading import Content, Examples, Request
from r3jax.datasets.scaling import pixel_scaling
from r3jax.datasets.sources import File, check_size
from r3jax.errors import InputError, first_line

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # none starts another program
_TRAINING = ("train", "training")
_HELD_OUT = ("test", "testing", "val", "valid", "validation")  # the first that exists is used

Picture = tuple[tuple[str, ...], File]  # the folders above a file, and the file


def read_pictures(files: Sequence[File], request: Request) -> Content | None:
    """Grey images stay grey, unless some have colour. Transparency is dropped."""
    images = [file for file in files if file.plain_name.suffix in _SUFFIXES]
    pictures = [(file.name.parent.parts, file) for file in images if file.name.parent.parts]
    train = _below(pictures, _TRAINING)
    parts = [train, _below(pictures, _HELD_OUT)] if train else [_without_wrappers(pictures)]
    if len({folders[0] for folders, _ in parts[0]}) < 2:
        return None
    x = _stacked([file for part in parts for _, file in part])
    y = np.array([folders[0] for part in parts for folders, _ in part])
    count = len(parts[0])
    test: Examples | None = (x[count:], Spelled(y[count:])) if count < len(x) else None
    return Content((x[:count], Spelled(y[:count])), test, pixel_scaling(x))


def _below(pictures: list[Picture], names: Sequence[str]) -> list[Picture]:
    """The pictures in class folders under the first of `names` that has some."""
    for name in names:
        found = []
        for folders, file in pictures:
            if name in (above := [folder.lower() for folder in folders[:-1]]):
                found.append((folders[above.index(name) + 1 :], file))
        if found:
            return found
    return []


def _without_wrappers(pictures: list[Picture]) -> list[Picture]:
    """Skip the folders that hold all classes, and the stray pictures that lie directly in them."""
    while len({folders[0] for folders, _ in pictures}) == 1:
        pictures = [(folders[1:], file) for folders, file in pictures if folders[1:]]
    if {folders[0].lower() for folders, _ in pictures} <= {*_TRAINING, *_HELD_OUT}:
        return []  # the names of splits are no classes
    return pictures


def _stacked(files: list[File]) -> np.ndarray:
    first = _pixels(files[0])
    check_size(f"the folder of {files[0].place}", 2 * first.nbytes * len(files))

    def like_the_first(file: File) -> np.ndarray:
        image = _pixels(file)
        if image.shape[:2] != first.shape[:2] or image.dtype != first.dtype:
            raise InputError(
                f"{file.place} is {_size(image)}, but {files[0].place} is {_size(first)}: give "
                "all images one size"
            )
        return image

    # Threads help only where decoding, which frees the interpreter, is most of the work.
    with ThreadPoolExecutor(devices.cores() if first.size > 128**2 else 1) as pool:
        groups = (files[at : at + 256] for at in range(0, len(files), 256))
        decoded = pool.map(lambda group: [like_the_first(file) for file in group], groups)
        images = [image for group in decoded for image in group]
    if any(image.ndim == 3 for image in images):
        images = [np.broadcast_to(np.atleast_3d(each), (*first.shape[:2], 3)) for each in images]
    return np.stack(images)


def _pixels(file: File) -> np.ndarray:
    from PIL import Image, ImageOps

    with file.open() as stream:
        try:
            image: Any = Image.open(stream, formats=_DECODERS)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith(("I", "F")):  # more than 8 bits
                return np.asarray(image)
            return np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(
                f"{file.place} is no readable image ({first_line(error):.100}): remove it"
            ) from None


def _size(image: np.ndarray) -> str:
    return f"{image.shape[1]} × {image.shape[0]} with {8 * image.itemsize} bits"
