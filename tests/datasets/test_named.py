import hashlib
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import tensorflow_datasets as tfds

from r3jax import InputError, datasets
from r3jax.datasets import named


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


@pytest.fixture
def server(idx_files, monkeypatch):
    """Serves the files on loopback, and points TFDS's catalogue for MNIST there."""
    files = idx_files[0]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = files[self.path.lstrip("/")]
            self.server.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(self.server.damage(content))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.damage = 0, bytes
        catalogue = {
            f"http://127.0.0.1:{server.server_port}/{name}": tfds.download.checksums.UrlInfo(
                tfds.core.utils.Size(len(content)), hashlib.sha256(content).hexdigest(), name
            )
            for name, content in files.items()
        }
        monkeypatch.setattr(tfds.builder_cls("mnist"), "url_infos", catalogue)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("name", "files"), [("mnist", 4), ("fashion_mnist", 4), ("cifar10", 1)])
def test_the_real_catalogue_has_checksums_and_names_that_we_read(name, files):
    infos = tfds.builder_cls(name).url_infos.values()
    assert len(infos) == files
    assert all(
        len(info.checksum) == 64 and info.filename.endswith(("ubyte.gz", "binary.tar.gz"))
        for info in infos
    )


def test_a_download_is_cached(server, idx_files):
    for _ in range(2):
        np.testing.assert_array_equal(datasets.load("mnist").train.x, idx_files[1][:20])
    assert server.requests == 4


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:9], "cannot download|wrong checksum"),
        (lambda content: content[::-1], "wrong checksum"),
    ],
)
def test_a_damaged_download_is_refused_and_not_cached(server, idx_files, damage, message):
    server.damage = damage
    with pytest.raises(InputError, match=message):
        datasets.load("mnist")
    server.damage = bytes
    np.testing.assert_array_equal(datasets.load("mnist").test.x, idx_files[1][20:])


def test_no_network(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match=r"cannot download mnist.*give a folder"):
        datasets.load("mnist")


class Stripes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "picture": tfds.features.Image(shape=(4, 5, 3)),
            "kind": tfds.features.ClassLabel(names=["a", "b"]),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("picture", "kind"),
        )

    def _split_generators(self, dl_manager):
        return {
            "train": self._generate_examples(range(8)),
            "test": self._generate_examples(range(8, 12)),
        }

    def _generate_examples(self, values):
        for value in values:
            yield value, {"picture": np.full((4, 5, 3), value, np.uint8), "kind": value % 2}


@pytest.mark.tensorflow
@pytest.mark.parametrize("prepared_as", [None, "tfrecord", "array_record"])
def test_any_tfds_set_is_prepared_and_then_read_from_the_cache(prepared_as, tmp_path, monkeypatch):
    pytest.importorskip("tensorflow", reason="needs the tfds extra")
    if prepared_as:
        Stripes(data_dir=tmp_path / "cache", file_format=prepared_as).download_and_prepare()
    # As on macOS and Windows; and a set in ArrayRecord files needs no TensorFlow.
    absent = "tensorflow" if prepared_as == "array_record" else "array_record"
    monkeypatch.setattr(named, "find_spec", lambda name: name != absent)
    if absent == "array_record":
        monkeypatch.setitem(sys.modules, absent, None)
    for _ in range(2):
        data = datasets.load("stripes")
        assert sorted(data.test.x[:, 0, 0, 0]) == [8, 9, 10, 11]
        np.testing.assert_array_equal(data.train.y, data.train.x[:, 3, 4, 2] % 2)


class Zipped(Stripes):
    """Like cifar100, it has TFDS extract an archive."""

    def _split_generators(self, dl_manager):
        folder = dl_manager.extract(self.archive)
        values = map(int, (folder / "values.txt").read_text().split())
        return {"train": self._generate_examples(values)}


@pytest.mark.tensorflow
def test_a_tfds_set_that_comes_as_an_archive(tmp_path):
    pytest.importorskip("tensorflow", reason="needs the tfds extra")
    Zipped.archive = tmp_path / "values.zip"
    with zipfile.ZipFile(Zipped.archive, "w") as archive:
        archive.writestr("values.txt", "3 4 5 6")
    assert sorted(datasets.load("zipped").examples.x[:, 0, 0, 0]) == [3, 4, 5, 6]


@pytest.mark.parametrize("name", ["cifar100", "svhn_cropped", "emnist"])
def test_without_tensorflow_the_extra_is_named_before_any_download(name, monkeypatch):
    monkeypatch.setattr(named, "find_spec", lambda _: None)
    monkeypatch.setattr(tfds.core.DatasetBuilder, "download_and_prepare", None)
    with pytest.raises(InputError, match=r'pip install "\.\[tfds\]"'):
        datasets.load(name)


def test_a_failure_keeps_the_remedy_that_tfds_gives(monkeypatch):
    def fail(*_, **__):
        raise AssertionError("The manual directory is empty.\nDownload the files by hand.")

    monkeypatch.setattr(named, "find_spec", lambda _: True)
    monkeypatch.setattr(Stripes, "download_and_prepare", fail)
    with pytest.raises(InputError, match=r"empty\. Download the files by hand"):
        datasets.load("stripes")


def test_files_that_tfds_downloaded_are_found_in_the_cache(server, idx_files, tmp_path):
    (folder := tmp_path / "cache/downloads/mnist").mkdir(parents=True)
    for at, content in enumerate(idx_files[0].values()):
        (folder / f"hashed-name-{at}.gz").write_bytes(content)
    assert len(datasets.load("mnist").train.y) == 20 and server.requests == 0


def test_a_bucket_is_refused_as_the_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFDS_DATA_DIR", "gs://bucket/data")
    with pytest.raises(InputError, match="is a URL"):
        datasets.load("stripes")
    assert not list(tmp_path.iterdir())


def test_an_unknown_name():
    with pytest.raises(InputError, match="no file, folder or TFDS data set"):
        datasets.load("minst")
