import gzip
import io
import tarfile
import zipfile

import numpy as np
import pytest

from r3jax import InputError, datasets

ROWS = [["label", "a", "b"], *([str(row % 2), str(row), f"{row / 4 - 1}"] for row in range(10))]
CLEAN = "\n".join(map(",".join, ROWS)) + "\n"


def load_text(tmp_path, text, **options):
    (path := tmp_path / "table.csv").write_bytes(text.encode())
    return datasets.load(path, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").upper(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "My data, 2027\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("\n0,", "\n7,").replace("\n1,", "\n12,"),
        CLEAN.replace("\n0,", "\ncat,").replace("\n1,", '\n"dog, large",'),
    ],
)
def test_csv_files_as_people_save_them(tmp_path, text):
    data, clean = load_text(tmp_path, text), load_text(tmp_path, CLEAN)
    np.testing.assert_array_equal(data.examples.x, [[row, row / 4 - 1] for row in range(10)])
    np.testing.assert_array_equal(data.examples.y, np.arange(10) % 2)
    np.testing.assert_array_equal(data.test.x, clean.test.x)
    scaled = data.scaling.apply(data.train.x)
    assert (scaled.min(0).tolist(), scaled.max(0).tolist()) == ([0, 0], [1, 1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,,2", "line 12, column 'a' is empty"),
        ("1,2,NaN", "line 12, column 'b' holds 'NaN'"),
        ("1,2", "line 12, column 'b' is empty"),
        ("1,2,3,4", "line 12 has more than 3 cells"),
        (",2,3", "line 12, column 'label' has no label"),
        ('1,"1,234",3', "thousands"),
    ],
)
def test_a_bad_cell_is_named_with_its_place(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, CLEAN + row)


def test_the_label_column_has_any_name(tmp_path):
    assert load_text(tmp_path, CLEAN.replace("label", "Kind"), label="kind").columns == ("a", "b")
    with pytest.raises(InputError, match="--label"):
        load_text(tmp_path, CLEAN.replace("label", "Kind"))


def test_a_split_is_seeded_stratified_and_disjoint(tmp_path):
    np.savez(path := tmp_path / "a.npz", X=np.arange(100.0)[:, None], y=np.arange(100) // 50)
    first, again, other = (datasets.load(path, split_seed=seed) for seed in (0, 0, 1))
    assert np.bincount(first.test.y).tolist() == [10, 10]
    assert sorted([*first.train.x[:, 0], *first.test.x[:, 0]]) == list(range(100))
    assert first.test.x.tolist() == again.test.x.tolist() != other.test.x.tolist()


def test_npz_files_are_never_unpickled(tmp_path):
    np.savez(path := tmp_path / "a.npz", x=np.ones((2, 2)), y=np.array([{}, {}]))
    with pytest.raises(InputError, match="pickles are never loaded"):
        datasets.load(path)


@pytest.mark.parametrize("packing", ["gz", "plain", "zip"])
def test_idx_files(tmp_path, idx_files, packing):
    files, x, y = idx_files
    if packing == "zip":
        with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
            for name, content in files.items():
                archive.writestr(f"mnist/{name}", content)
    for name, content in files.items():
        if packing == "gz":
            (tmp_path / name).write_bytes(content)
        elif packing == "plain":
            (tmp_path / name.removesuffix(".gz")).write_bytes(gzip.decompress(content))
    data = datasets.load(tmp_path)
    np.testing.assert_array_equal(np.concatenate([data.train.x, data.test.x]), x)
    np.testing.assert_array_equal(data.test.y, y[20:])


def test_missing_and_truncated_idx_files(tmp_path, idx_files):
    (name, content), *others = idx_files[0].items()
    for other, whole in others:
        (tmp_path / other).write_bytes(whole)
    with pytest.raises(InputError, match="lacks the file train-images"):
        datasets.load(tmp_path)
    for cut in (content[:-30], gzip.decompress(content)[:-1]):
        (tmp_path / name).write_bytes(cut)
        with pytest.raises(InputError, match=r"train-images.* is truncated"):
            datasets.load(tmp_path)


def test_a_cifar_archive(tmp_path, rng):
    records = rng.integers(0, 10, (6, 2, 3073), np.uint8)
    with tarfile.open(path := tmp_path / "cifar-10-binary.tar.gz", "w:gz") as archive:
        for name, batch in zip(
            [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"], records, strict=True
        ):
            entry = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            entry.size = batch.size
            archive.addfile(entry, io.BytesIO(batch.tobytes()))
    data = datasets.load(path)
    assert data.train.x.shape == (10, 32, 32, 3)
    assert data.test.x[1, 2, 3, 1] == records[5, 1, 1 + 1024 + 2 * 32 + 3]
    np.testing.assert_array_equal(data.classes[data.test.y], records[5, :, 0])
