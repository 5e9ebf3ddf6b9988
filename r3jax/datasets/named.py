"""Data sets by name: scikit-learn's digits, and TensorFlow Datasets' catalogue."""

import http.client
import os
import shutil
import urllib.request
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from r3jax import storage
from r3jax.datasets.official import read_official
from r3jax.datasets.reading import Content, Examples, Request
from r3jax.datasets.scaling import PIXELS, Scaling
from r3jax.datasets.sources import File, check_size
from r3jax.errors import InputError, first_line
from r3jax.storage.files import sha256

# We read these sets' official files ourselves, so they need no TensorFlow.
OFFICIAL = ("mnist", "fashion_mnist", "kmnist", "cifar10")

_SECONDS_OF_SILENCE = 30


def read_named(name: str, request: Request) -> Content:
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return Content((digits.images, digits.target), scaling=Scaling(0.0, 16.0))
    cache = storage.local_path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets"))
    if name in OFFICIAL and (content := read_official(_downloads(name, cache), request)):
        return content
    return _read_tfds(name, cache)


def _downloads(name: str, cache: Path) -> list[File]:
    """A set's official files in the cache, by the addresses and checksums of TFDS's catalogue."""
    import tensorflow_datasets as tfds

    folder = cache / "downloads" / name
    files = []
    for url, info in tfds.builder_cls(name).url_infos.items():
        # TFDS names its own downloads by a hash, so a cached file is known by its content.
        cached = (path for path in folder.glob("*") if path.stat().st_size == info.size)
        path = next((path for path in cached if sha256(path) == info.checksum), None)
        path = path or _download(name, url, folder / info.filename, info.checksum)
        files.append(File.on_disk(path, info.filename))
    return files


def _download(name: str, url: str, path: Path, checksum: str) -> Path:
    advice = "try again, or give a folder of the official files"
    with storage.atomic(path) as scratch, scratch.open("wb") as file:
        try:
            with urllib.request.urlopen(url, timeout=_SECONDS_OF_SILENCE) as response:
                shutil.copyfileobj(response, file)
        except (OSError, http.client.HTTPException) as error:
            raise InputError(
                f"cannot download {name} ({first_line(error):.200}): {advice}"
            ) from None
        file.flush()
        if sha256(scratch) != checksum:
            raise InputError(f"a download of {name} has the wrong checksum: {advice}")
    return path


def _read_tfds(name: str, cache: Path) -> Content:
    """Prepare any image classification set of TFDS, and read it into memory."""
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder(name, data_dir=cache)
        keys = _image_and_label(name, builder.info)
        splits = _prepared_splits(name, builder)
        if "train" not in splits:
            raise InputError(f"{name} has no train split, only {list(splits)}: choose another set")
        wanted = ["train", *[split for split in ("test", "validation") if split in splits][:1]]
        train, *test = (
            _decode(name, splits[split], builder.info.splits[split].num_examples, *keys)
            for split in wanted
        )
    except InputError:
        raise
    except tfds.core.DatasetNotFoundError:
        raise InputError(
            f"{name!r} is no file, folder or TFDS data set: give a path, or a name such as "
            f"digits, {', '.join(OFFICIAL)}"
        ) from None
    except Exception as error:  # each builder runs its own code, and its message has the remedy
        message = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"TFDS cannot prepare {name}: {message:.1000}") from error
    has_labels = test and np.asarray(test[0][1]).min() >= 0  # a competition hides them
    is_pixels = np.asarray(train[0]).dtype == np.uint8
    return Content(train, test[0] if has_labels else None, PIXELS if is_pixels else None)


def _prepared_splits(name: str, builder: Any) -> dict[str, Iterable[Any]]:
    import tensorflow_datasets as tfds

    is_array_record = builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD
    if builder.is_prepared() and is_array_record and find_spec("array_record"):
        return builder.as_data_source()
    if not find_spec("tensorflow"):
        raise InputError(
            f"TFDS needs TensorFlow for {name}: install r3jax with its tfds extra, as in "
            'pip install ".[tfds]"'
        )
    builder.download_and_prepare()
    return tfds.as_numpy(builder.as_dataset(shuffle_files=False))


def _image_and_label(name: str, info: Any) -> tuple[str, str]:
    keys = info.supervised_keys or ("image", "label")
    if len(keys) != 2 or not all(isinstance(key, str) and key in info.features for key in keys):
        raise InputError(f"{name} has no image and label: choose an image classification set")
    return keys[0], keys[1]


def _decode(name: str, examples: Iterable[Any], count: int, image: str, label: str) -> Examples:
    first = np.asarray(next(iter(examples))[image])
    check_size(name, first.nbytes * count)
    x, y = np.empty((count, *first.shape), first.dtype), np.empty(count, np.int64)
    for index, example in enumerate(examples):
        if np.shape(example[image]) != first.shape:
            raise InputError(f"{name} has images of several sizes: resize them, and save an .npz")
        x[index], y[index] = example[image], example[label]
    return x, y
