import json
import pickle
import sys

import numpy as np
import pytest

import imfeed
from imfeed.io.storage import inventory

from image_files import assert_images, encoded, write_images
from support import assert_matches_expected, everything, extra, noise, real, write

pa, pq = extra("pyarrow"), extra("pyarrow.parquet")

NAMES = ["zebra", "ant", "moth"]


def faces(count, seed=0, image="image", classes=NAMES, **columns):
    """A table as the datasets library writes it, and its pixels."""
    pixels = noise(count, 6, 5, 3, seed=seed)
    files = pa.array([{"bytes": encoded(each), "path": "gone.png"} for each in pixels])
    columns = columns or {"label": np.arange(count) % 3}
    features = {name: {"names": classes, "_type": "ClassLabel"} for name in columns if classes and "label" in name}
    notes = {"huggingface": json.dumps({"info": {"features": {image: {"_type": "Image"}, **features}}})}
    return pa.table({image: files, **columns}, metadata=notes if classes else None), pixels


def save(path, table, kind=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if (kind or path.suffix) == ".parquet":
        pq.write_table(table, path, row_group_size=3)
        return path
    form, _, codec = (kind or "stream").partition(" ")
    options = pa.ipc.IpcWriteOptions(compression=codec or None)
    with getattr(pa.ipc, f"new_{form}")(str(path), table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=3)
    return path


def save_faces(root, names, count=2):
    made = {name: faces(count, seed) for seed, name in enumerate(names)}
    for name, (table, _) in made.items():
        save(root / name, table)
    return [pixels for _, pixels in made.values()]


def test_real_file():
    assert_matches_expected("other/hf-cifar10")
    assert imfeed.load(real("other/hf-cifar10"), "test").classes[:3] == ["airplane", "automobile", "bird"]


@pytest.mark.parametrize("kind", [".parquet", "stream", "file", "stream zstd", "file lz4"])
def test_every_container_is_known_by_its_content(tmp_path, kind):
    table, pixels = faces(8, image="img", label=[0, 1, 2, -1, None, 2, 1, 0], id=range(8), note=list("abcdefgh"))
    data = imfeed.load(save(tmp_path / "things", table, kind), "train")
    for copy in (data, pickle.loads(pickle.dumps(data)), data.cache()):
        assert_images(copy, pixels)
        assert (copy.labels.tolist(), list(copy.classes)) == ([0, 1, 2, -1, -1, 2, 1, 0], NAMES)
        assert {name: column.tolist() for name, column in copy.columns.items()} == {
            "table_id": list(range(8)),
            "note": list("abcdefgh"),
        }
    np.testing.assert_array_equal(everything(imfeed.Loader(data, 3, dtype="uint8")), pixels)
    (entry,) = [item for item in inventory.items() if item.kind == "rows"]
    assert (encoded(pixels[0]) in entry.path.read_bytes()) == (kind not in ("stream", "file"))


def test_fine_and_coarse_labels(tmp_path):
    path = save(tmp_path / "a.parquet", faces(3, coarse_label=[1, 1, 0], fine_label=[2, 0, 1])[0])
    fine, coarse = imfeed.load(path, "train"), imfeed.load(path, "train", label_key="coarse_label")
    assert (fine.labels.tolist(), fine.columns["coarse_label"].tolist()) == ([2, 0, 1], [1, 1, 0])
    assert (coarse.labels.tolist(), coarse.columns["fine_label"].tolist()) == ([1, 1, 0], [2, 0, 1])
    with pytest.raises(imfeed.DataError, match="Did you mean 'fine_label'"):
        imfeed.load(path, "train", label_key="fine_lable")


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_label_column_of_an_unknown_name_is_pointed_out(tmp_path, suffix):
    notes = {"file_name": ["a", "b"], "caption": ["A four", "A two"]}
    path = save(tmp_path / f"a.{suffix}", faces(2, classes=None, digit=[4, 2], **notes)[0])
    with pytest.warns(imfeed.DataWarning, match=r"without labels.*It has 'digit'\. .*label_key="):
        assert imfeed.load(path, "train").labels is None
    assert imfeed.load(path, "train", label_key="digit").labels.tolist() == [4, 2]
    assert imfeed.load(save(tmp_path / f"b.{suffix}", faces(2, classes=None, **notes)[0]), "train").labels is None


def test_a_class_label_comes_before_a_column_that_is_only_named_like_one(tmp_path):
    path = save(tmp_path / "a.parquet", faces(2, category=["x", "y"], style_label=[2, 0])[0])
    assert imfeed.load(path, "train").labels.tolist() == [2, 0]


def test_a_column_named_label_does_not_block_the_loader(tmp_path):
    path = save(tmp_path / "a.parquet", faces(2, classes=None, label=[0, 1], age=[7, 9])[0])
    loader = imfeed.Loader(imfeed.load(path, "train", label_key="age"), 2, fields=("label", "table_label"))
    assert [each.tolist() for each in next(iter(loader))] == [[7, 9], [0, 1]]


def test_text_labels_have_one_numbering_even_in_files_loaded_apart(tmp_path):
    save(tmp_path / "train.parquet", faces(3, classes=None, label=["dog", "cat", "eel"])[0])
    save(tmp_path / "test.parquet", faces(2, classes=None, label=pa.array(["eel", None]).dictionary_encode())[0])
    for source in (tmp_path, tmp_path / "test.parquet", tmp_path / "*.parquet"):
        test = imfeed.load(source, "test")
        assert (test.labels.tolist(), list(test.classes)) == ([2, -1], ["cat", "dog", "eel"])
    assert imfeed.load(tmp_path, "train", classes=["eel", "dog", "cat"]).labels.tolist() == [1, 2, 0]


def test_the_hubs_cache_with_its_links(tmp_path):
    names = ["train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001-ab12", "hard-00000-of-00001"]
    first, second, valid, hard = save_faces(tmp_path, [f"blobs/{number}.parquet" for number in range(4)])
    write(tmp_path / "refs/main", b"new")
    for number, name in enumerate(names):
        blob = (tmp_path / f"blobs/{number}.parquet").rename(tmp_path / f"blobs/{number}")
        for commit in ("old", "new"):
            (tmp_path / f"snapshots/{commit}/data").mkdir(parents=True, exist_ok=True)
            (tmp_path / f"snapshots/{commit}/data/{name}.parquet").symlink_to(blob)
    for source in ("", "snapshots/new", "snapshots/new/data/*.parquet"):
        data = imfeed.load(tmp_path / source)
        assert list(data) == ["train", "valid", "hard"]
        for dataset, pixels in zip(data.values(), ([*first, *second], valid, hard), strict=True):
            assert_images(dataset, pixels)
    listed = imfeed.load([tmp_path / f"snapshots/new/data/{names[at]}.parquet" for at in (2, 0)])
    assert_images(listed["train"], [*valid, *first])


def test_configs_are_not_joined(tmp_path):
    _, pixels, _ = save_faces(tmp_path, ["big/train/0.parquet", "small/train/0.parquet", "small/test/0.parquet"])
    with pytest.raises(imfeed.DataError, match=r"2 configs .*big and .*small"):
        imfeed.load(tmp_path)
    assert_images(imfeed.load(tmp_path / "small", "train"), pixels)


def test_a_folder_from_save_to_disk(tmp_path):
    shard = "data-00000-of-00001.arrow"
    names = [f"train/{shard}", f"hard/{shard}", "train/cache-0123456789abcdef.arrow", "train/data-00001-of-00002.arrow"]
    train, hard, *_ = save_faces(tmp_path, names)
    write(tmp_path / "dataset_dict.json", b'{"splits": ["train", "hard"]}')
    for split in ("train", "hard"):
        state = {"_data_files": [{"filename": shard}], "_split": "train"}
        write(tmp_path / split / "state.json", json.dumps(state).encode())
    data = imfeed.load(tmp_path)
    assert_images(data["train"], train)
    assert_images(data["hard"], hard)


def test_the_cache_of_the_datasets_library(tmp_path):
    folder = tmp_path / "default/0.0.0/0a1b"
    names = ["test_tubes-train.arrow", "test_tubes-hard.arrow", "cache-0123456789abcdef_00000_of_00002.arrow"]
    train, hard, _ = save_faces(folder, names)
    write(folder / "dataset_info.json", b'{"splits": {"train": {}, "hard": {}}}')
    data = imfeed.load(tmp_path)
    assert_images(data["train"], train)
    assert_images(data["hard"], hard)


def test_shards_that_are_missing_or_doubled(tmp_path):
    save_faces(tmp_path, ["train-00000-of-00002.parquet", "test-00000-of-00001.parquet"])
    with pytest.raises(imfeed.DataError, match=r"train-00001-of-00002\.parquet is missing"):
        imfeed.load(tmp_path, "train")
    save_faces(tmp_path, ["train-00001-of-00002.parquet", "train-00000-of-00001.parquet"])
    with pytest.raises(imfeed.DataError, match="two sets of shards"):
        imfeed.load(tmp_path, "train")
    assert len(imfeed.load(tmp_path, "test")) == 2


def test_splits_whose_class_names_differ_are_refused(tmp_path):
    save(tmp_path / "train.parquet", faces(2)[0])
    save(tmp_path / "test.parquet", faces(2, classes=sorted(NAMES))[0])
    with pytest.raises(imfeed.DataError, match="different class names"):
        imfeed.load(tmp_path, "test")


def test_images_by_path_and_rows_without_one(tmp_path):
    pixels = write_images(tmp_path, ["images/a.png", "b.png"])
    own = noise(6, 5, 3, seed=9)
    rows = [{"path": "images/a.png"}, {"bytes": encoded(own)}, {"path": str(tmp_path / "b.png")}, None]
    data = imfeed.load(save(tmp_path / "data/train.arrow", pa.table({"photo": rows})), "train")
    assert_images(data.take(3), [pixels["images/a.png"], own, pixels["b.png"]])
    with pytest.raises(imfeed.DataError, match=r"no image in record 3 of .*train\.arrow"):
        data[3]
    plain = pa.table({"file_name": ["b.png", "images/a.png"], "split": ["val", "train"]})
    assert_images(imfeed.load(save(tmp_path / "all.parquet", plain), "valid"), [pixels["b.png"]])


def test_several_columns_of_images(tmp_path):
    first, second = noise(2, 1, 4, 4, 3)
    path = save(tmp_path / "a.parquet", pa.table({"left": [encoded(first[0])], "right": [encoded(second[0])]}))
    with pytest.raises(imfeed.DataError, match="Pass image_key="):
        imfeed.load(path)
    assert_images(imfeed.load(path, "train", image_key="right"), second)


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize("scale", [1, 1.0, 1 / 255])
def test_a_column_for_each_pixel(tmp_path, suffix, scale):
    pixels = noise(7, 4, 4, 1)
    pixels[:3] = 0  # so that the first batch does not tell the scale
    columns = {f"pixel{at + 1}": column * scale for at, column in enumerate(pixels.reshape(7, 16).T)}
    table = pa.table({**dict(sorted(columns.items())), "class": range(7), "__index_level_0__": range(7)})
    data = imfeed.load(save(tmp_path / f"a{suffix}", table), "train")
    assert_images(data, pixels)
    assert (data.labels.tolist(), dict(data.columns), data.cache()._reader) == (list(range(7)), {}, data._reader)


def test_pixels_as_lists(tmp_path):
    pixels = noise(4, 3, 5, 3)
    assert_images(imfeed.load(save(tmp_path / "a.parquet", pa.table({"image": pixels.tolist()})), "train"), pixels)
    flat = save(tmp_path / "b.arrow", pa.table({"pixels": pixels.reshape(4, -1).tolist()}))
    assert_images(imfeed.load(flat, "train", shape=(3, 5, 3)), pixels)
    with pytest.raises(imfeed.DataError, match=r"record 1 of .* differ in shape"):
        imfeed.load(save(tmp_path / "c.arrow", pa.table({"image": [[1] * 4, [1] * 9]})), "train")


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-8], "lacks its end"),
        (lambda content: content[:8] + content[-8:], "is damaged"),
        (lambda content: b"", "is empty"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
)
def test_a_spoiled_file_blocks_only_its_split(tmp_path, suffix, spoil, message):
    _, test = save_faces(tmp_path, [f"train{suffix}", f"test{suffix}"])
    write(tmp_path / f"train{suffix}", spoil((tmp_path / f"train{suffix}").read_bytes()))
    data = imfeed.load(tmp_path)
    assert_images(data["test"], test)
    with pytest.raises(imfeed.DataError, match=rf"train\{suffix} .*{message}"):
        data["train"]


@pytest.mark.parametrize("kind", ["page", "dictionary", "stream", "file"])
def test_expansion_is_bounded(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("imfeed.formats.tables.arrow_files._LEAST_LIMIT", 0)
    size, path = 1 << 23, tmp_path / "bomb"
    table = pa.table({"image": [bytes(size // 64)] * 64 if kind == "dictionary" else [bytes(size)]})
    if kind in ("stream", "file"):
        save(path, table, f"{kind} zstd")
    else:
        pq.write_table(table, path, compression="zstd", write_statistics=False)
    with pytest.raises(imfeed.DataError, match="over 2000 times its size"):
        imfeed.load(path, "train")


def test_a_changed_file_is_read_anew_and_no_cache_is_needed(tmp_path, monkeypatch):
    for seed in range(3):
        table, pixels = faces(2, seed)
        assert_images(imfeed.load(save(tmp_path / "a.parquet", table), "train"), pixels)
        if seed:
            monkeypatch.setenv("IMFEED_HOME", str(tmp_path / "a.parquet" / "home"))


def test_a_folder_that_has_other_data_stays_that_data(tmp_path):
    (table,) = save_faces(tmp_path, ["data/train-00000-of-00001.parquet"])
    pixels = write_images(tmp_path, ["banner.png"])
    with pytest.warns(imfeed.DataWarning, match='format="parquet"'):
        assert_images(imfeed.load(tmp_path, "train"), pixels.values())
    assert_images(imfeed.load(tmp_path, "train", format="parquet"), table)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    save_faces(tmp_path, ["a.parquet"])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ModuleNotFoundError, match="pip install pyarrow"):
        imfeed.load(tmp_path)
