import bz2
import gzip
import io
import lzma
import shutil
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from r3jax import InputError, datasets
from r3jax.datasets import sources, tabular


def text_of(x, y, header=None, separator=","):
    rows = [[label, *row] for label, row in zip(y, np.asarray(x).tolist(), strict=True)]
    return "".join(separator.join(map(str, row)) + "\n" for row in [header, *rows] if row)


def saved(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.fixture
def pixels(rng):
    return rng.integers(0, 256, (12, 16)) * (rng.random((12, 16)) < 0.5), np.arange(12) % 3


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("names", [[5, 0, 4], ["cat", "dog", "eel"]])
def test_a_file_with_no_header_loses_no_row(tmp_path, pixels, separator, names):
    x, y = pixels[0], np.array(names)[pixels[1]]
    path = saved(tmp_path / "mnist_test.csv", text_of(x, y, separator=separator))
    with pytest.raises(InputError, match="--label 0"):
        datasets.load(path)
    for label in ("0", 0, -17):
        data = datasets.load(path, label=label)
        np.testing.assert_array_equal(data.examples.x, x)
        np.testing.assert_array_equal(data.labels(data.examples), y)


@pytest.mark.parametrize("header", [["kind", *"abcdefghijklmnop"], list(range(17))])
def test_a_position_also_works_below_a_header(tmp_path, pixels, header):
    data = datasets.load(saved(tmp_path / "a.csv", text_of(*pixels, header)), label="0")
    np.testing.assert_array_equal(data.examples.x, pixels[0])


def test_a_first_line_that_may_be_either_is_asked_about(tmp_path):
    path = saved(tmp_path / "a.csv", "0,1,2\n1,5,7\n0,3,3\n")
    with pytest.raises(InputError, match="--no-header"):
        datasets.load(path, label=0)
    counts = [
        len(datasets.load(path, label=0, header=is_one).examples.y) for is_one in (True, False)
    ]
    assert counts == [2, 3]


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        (".csv", bytes),
        (".CSV.GZ", gzip.compress),
        (".csv.bz2", bz2.compress),
        (".tsv.xz", lzma.compress),
    ],
)
def test_a_train_and_test_pair(tmp_path, pixels, suffix, compress):
    (x, y), names = pixels, ["label", *"abcdefghijklmnop"]
    (folder := tmp_path / "set").mkdir()
    train, test = folder / f"MNIST_Train{suffix}", folder / f"mnist_test{suffix}"
    train.write_bytes(compress(text_of(x[:8], y[:8], names).encode()))
    test.write_bytes(compress(text_of(x[8:, ::-1], y[8:], ["label", *names[:0:-1]]).encode()))
    saved(folder / "README.txt", "How to train and test")
    archives = [
        shutil.make_archive(tmp_path / "set", kind, tmp_path, "set") for kind in ("zip", "gztar")
    ]
    for data in (*map(datasets.load, [folder, *archives]), datasets.load(train, test=test)):
        np.testing.assert_array_equal(data.train.x, x[:8])
        np.testing.assert_array_equal(data.test.x, x[8:])


def test_two_pairs_in_one_folder_are_not_guessed_between(tmp_path, pixels):
    for name in ("housing_train", "housing_test", "mnist_train_small", "mnist_test"):
        saved(tmp_path / f"{name}.csv", text_of(*pixels))
    with pytest.raises(InputError, match="--test-data"):
        datasets.load(tmp_path, label=0)


@pytest.mark.parametrize(
    "names", [("X", "y"), ("train_images", "train_labels", "Test_Images", "test_labels")]
)
def test_npy_files(tmp_path, pixels, names):
    for name, array in zip(names, [*pixels, pixels[0][:3], pixels[1][:3]], strict=False):
        np.save(tmp_path / f"{name}.npy", array)
    for source in (tmp_path, tmp_path / f"{names[0]}.npy"):
        data = datasets.load(source)
        np.testing.assert_array_equal(data.examples.x, pixels[0])
        assert (data.official_test is None) == (len(names) == 2)


@pytest.mark.parametrize("splits", [[""], ["set/Train", "set/test"]])
def test_folders_of_images(tmp_path, rng, splits):
    image = rng.integers(0, 256, (5, 7), np.uint8)
    for split in splits:
        for name in ("01", "1"):
            (folder := tmp_path / split / name).mkdir(parents=True)
            Image.fromarray(image).save(folder / "a.PNG")
            Image.new("RGB", (7, 5), (200, 0, 0)).save(folder / "b.jpeg", quality=100)
            for stray in ("Thumbs.db", "._a.png", "notes.txt"):
                saved(folder / stray, "stray")
    Image.new("L", (3, 3)).save(tmp_path / "overview.png")
    data = datasets.load(tmp_path)
    assert data.labels(data.examples).tolist() == ["01", "01", "1", "1"]
    assert (data.official_test is not None) == (len(splits) == 2)
    np.testing.assert_array_equal(data.examples.x[0], np.stack([image] * 3, -1))
    np.testing.assert_allclose(data.examples.x[1, 0, 0], [200, 0, 0], atol=2)
    Image.new("L", (7, 6)).save(folder / "odd.png")
    with pytest.raises(InputError, match=r"odd\.png is 7 × 6"):
        datasets.load(tmp_path)
    saved(folder / "odd.png", "no picture")
    with pytest.raises(InputError, match=r"odd\.png is no readable image"):
        datasets.load(tmp_path)


def test_the_pickles_of_cifar_are_named(tmp_path):
    (folder := tmp_path / "cifar-10-batches-py").mkdir()
    saved(folder / "data_batch_1", "never read")
    for source in (folder, shutil.make_archive(tmp_path / "cifar-10-python", "gztar", folder)):
        with pytest.raises(InputError, match=r"pickles.*binary version"):
            datasets.load(source)


def classes_of(tmp_path, labels, **options):
    text = text_of([[at, 1] for at in range(len(labels))], labels, ["label", "Max", "max"])
    data = datasets.load(saved(tmp_path / "a.csv", text), **options)
    assert data.columns == ("Max", "max")
    return data.labels(data.examples).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        ["hid", "hId", "hEd", "hed"],
        ["a", "A"],
        ["01", "02", "10", "X"],
        ["1", "01"],
        ["NA", "None", "1E3"],
        [2**53, 2**53 + 1],
        [str(10**30), str(10**30 + 1)],
    ],
)
def test_labels_keep_their_spelling(tmp_path, labels):
    assert classes_of(tmp_path, labels) == labels


@pytest.mark.parametrize("labels", [["POS", "pos"], ["Cat", "cat"], ["1", "1.0"]])
def test_a_likely_slip_is_refused_with_the_way_to_keep_it(tmp_path, labels):
    with pytest.raises(InputError, match="--exact-labels"):
        classes_of(tmp_path, labels)
    assert classes_of(tmp_path, labels, exact_labels=True) == labels


@pytest.mark.parametrize("word", ["café", "한글"])
def test_two_unicode_forms_of_a_word_are_one_class(tmp_path, word):
    assert classes_of(tmp_path, [word, unicodedata.normalize("NFD", word)]) == [word, word]


@pytest.mark.parametrize("cells", [["fine", "see above"], ["", "2027-01-04"]])
def test_a_column_can_be_left_out(tmp_path, cells):
    text = text_of([[1, cells[0]], [2, cells[1]]], "ab", ["label", "size", "Remarks"])
    with pytest.raises(InputError, match="--drop 'Remarks'"):
        datasets.load(path := saved(tmp_path / "a.csv", text))
    assert datasets.load(path, drop="remarks").examples.x.tolist() == [[1], [2]]


def test_a_row_of_totals_is_no_example(tmp_path):
    with pytest.raises(InputError, match="ends in a row 'Total'"):
        classes_of(tmp_path, ["a", "b", "Total"])


@given(
    values=st.lists(st.floats(-1e300, 1e300), min_size=4, max_size=4),
    style=st.sampled_from([{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}]),
)
def test_every_float_comes_back_exactly(tmp_path_factory, values, style):
    x = np.array([[0.5, 0.5], values[:2], values[2:]])
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    pd.DataFrame(x, columns=["a", "b"]).assign(label=["u", "v", "u"]).to_csv(path, **style)
    np.testing.assert_array_equal(datasets.load(path).examples.x, x)


def test_parts_of_a_long_file_join_and_count_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(tabular, "_CELLS_AT_ONCE", 1)
    x = np.append(np.arange(3000) % 200, -0.5)[:, None]
    text = text_of(x, np.arange(3001) % 2, ["label", "a"])
    np.testing.assert_array_equal(datasets.load(saved(tmp_path / "a.csv", text)).examples.x, x)
    with pytest.raises(InputError, match="line 3004, column 'a' holds 'x'"):
        datasets.load(saved(tmp_path / "a.csv", text + "\n1,x\n"))


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        ("a.csv.gz", b"label,a\n", b"1,0\n"),
        ("train-images-idx3-ubyte.gz", bytes([0, 0, 8, 1, 1, 0, 0, 0]), b"\0\0\0\0"),
    ],
)
def test_a_file_that_inflates_without_end_is_refused(tmp_path, monkeypatch, name, start, filler):
    monkeypatch.setattr(sources, "_ALWAYS_ALLOWED", 2**16)
    (tmp_path / name).write_bytes(gzip.compress(start + filler * 2**22))
    with pytest.raises(InputError, match="inflates over 200 times"):
        datasets.load(tmp_path / name)


def test_a_header_that_claims_terabytes_is_refused(tmp_path):
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), claim)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        for name in ("x.npy", "y.npy"):
            archive.writestr(name, header.getvalue())
    (idx := tmp_path / "train-images-idx3-ubyte").write_bytes(bytes([0, 0, 8, 2, *[127] * 8]))
    for path in (tmp_path / "a.npz", idx):
        with pytest.raises(InputError, match=r"claims [\d,]+ GiB"):
            datasets.load(path)


@pytest.mark.parametrize(("dtype", "factor"), [("f4", 1), ("u2", 1), ("u2", 257), ("i8", 1)])
def test_pixels_of_any_type_are_scaled_alike(rng, dtype, factor):
    x, y = rng.integers(0, 256, (20, 6, 6), np.uint8), np.arange(20) % 2
    data = datasets.from_arrays((x.astype(dtype) * factor, y))
    np.testing.assert_allclose(data.scaling.apply(data.examples.x), x / 255, rtol=1e-6)


def test_measurements_are_not_taken_for_classes(rng):
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True)
    for targets in (y, rng.normal(size=len(y)), np.stack([y, y], 1)):
        with pytest.raises(InputError, match="regression"):
            datasets.from_arrays((x, targets))
    assert len(datasets.from_arrays((x, y), task="classification").classes) == 214
    assert len(datasets.from_arrays((x, np.arange(len(y)) % 100)).classes) == 100
