"""Data sets by name: scikit-learn's digits, and TensorFlow Datasets' catalogue."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from r3jax.datasets.dataset import Dataset, Examples, assemble
from r3jax.datasets.official import read_files
from r3jax.datasets.scaling import PIXELS, Scaling
from r3jax.errors import InputError, first_line

# TFDS needs TensorFlow to prepare these, so it only downloads them and we read the files.
OFFICIAL = ("mnist", "fashion_mnist", "kmnist", "cifar10")
MAX_BYTES = 16 * 2**30

_RETRIES = 3  # with TFDS's own 10, a user who is offline waits over three minutes


def read_digits() -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return assemble("digits", (digits.images, digits.target), None, scaling=Scaling(0.0, 16.0))


def download_official(name: str) -> Dataset:
    """Download a set's official files into the TFDS cache, and check their SHA-256 sums."""
    import tensorflow_datasets as tfds

    url_infos = tfds.builder_cls(name).url_infos
    manager = tfds.download.DownloadManager(
        download_dir=_cache() / "downloads",
        url_infos=url_infos,
        dataset_name=name,
        force_checksums_validation=True,
    )
    advice = "try again, or give a folder of the official files"
    try:
        with _adapted_tfds():
            paths = manager.download({info.filename: url for url, info in url_infos.items()})
    except tfds.download.download_manager.NonMatchingChecksumError:
        raise InputError(f"a download of {name} has the wrong checksum: {advice}") from None
    except Exception as error:  # TFDS lets through the errors of three HTTP libraries
        raise InputError(f"cannot download {name} ({first_line(error):.200}): {advice}") from error
    return read_files(name, [(filename, Path(path)) for filename, path in paths.items()])


def read_tfds(name: str) -> Dataset:
    """Prepare any image classification set of TFDS, and read it into memory."""
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder(name, data_dir=_cache())
        image, label = _image_and_label(name, builder.info)
        if not builder.is_prepared():
            with _adapted_tfds():
                builder.download_and_prepare(file_format="array_record")
        sources = builder.as_data_source()
        test = next((split for split in ("test", "validation") if split in sources), None)
        if "train" not in sources:
            raise InputError(f"{name} has no train split, only {list(sources)}: choose another set")
        train = _decode(name, sources["train"], image, label)
        held_out = _decode(name, sources[test], image, label) if test else None
    except InputError:
        raise
    except tfds.core.DatasetNotFoundError:
        raise InputError(
            f"{name!r} is no file, folder or TFDS data set: give a path, or a name such as "
            f"digits, {', '.join(OFFICIAL)}"
        ) from None
    except Exception as error:  # each builder runs its own code, and some need TensorFlow
        fix = "pip install tensorflow" if "named 'tensorflow'" in str(error) else "mend that"
        raise InputError(
            f"TFDS cannot prepare {name} ({first_line(error):.200}): {fix}, or save it as .npz"
        ) from error
    if held_out and np.asarray(held_out[1]).min() < 0:  # a competition's hidden labels
        held_out = None
    is_pixels = np.asarray(train[0]).dtype == np.uint8
    return assemble(name, train, held_out, scaling=PIXELS if is_pixels else None)


@contextmanager
def _adapted_tfds() -> Iterator[None]:
    """TFDS with fewer retries, and with Pillow in place of TensorFlow to encode 8-bit images."""
    from PIL import Image
    from tensorflow_datasets.core.download import downloader
    from tensorflow_datasets.core.features.image_feature import _ImageEncoder as encoder

    with_tensorflow = encoder._encode_image

    def encode(self: Any, image: np.ndarray) -> bytes:
        if image.dtype != np.uint8 or self.encoding_format != "png":
            return with_tensorflow(self, image)
        grey = image.shape[-1] == 1
        return self._encode_pil_image(Image.fromarray(image[..., 0] if grey else image))

    with (
        patch.object(downloader, "MAX_RETRIES", _RETRIES),
        patch.object(encoder, "_encode_image", encode),
    ):
        yield


def _cache() -> Path:
    return Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()


def _image_and_label(name: str, info: Any) -> tuple[str, str]:
    keys = info.supervised_keys or ("image", "label")
    if len(keys) != 2 or not all(isinstance(key, str) and key in info.features for key in keys):
        raise InputError(f"{name} has no image and label: choose an image classification set")
    return keys[0], keys[1]


def _decode(name: str, source: Any, image: str, label: str) -> Examples:
    first = np.asarray(source[0][image])
    if (size := first.nbytes * len(source)) > MAX_BYTES:
        raise InputError(f"{name} takes {size / 2**30:.0f} GiB, over the limit of 16: use a subset")
    x, y = np.empty((len(source), *first.shape), first.dtype), np.empty(len(source), np.int64)
    for index, example in enumerate(source):
        if np.shape(example[image]) != first.shape:
            raise InputError(f"{name} has images of several sizes: resize them, and save an .npz")
        x[index], y[index] = example[image], example[label]
    return x, y
