import pickle
import warnings

import numpy as np
import pytest

import imfeed

from archives import write_tar
from image_files import encoded, write_images
from support import extra, noise, write

pa, pq = extra("pyarrow"), extra("pyarrow.parquet")
pytestmark = pytest.mark.filterwarnings("ignore:No config in")  # most cards here name a few of the same files

TABLES = [
    *("data/train-00000-of-00002", "data/train-00001-of-00002", "data/holdout", "data/more/b", "data/more/a"),
    *("small/train", "small/test", "data/__old/train"),
]


def card(folder, configs):
    write(folder / "README.md", f"---\nlicense: mit\nconfigs:\n{configs}\ntags:\n- images\n---\n# Title\n".encode())


def one_config(data_files):
    return f"- config_name: default\n  data_files: {data_files}"


def splits(**paths):
    return one_config([{"split": split, "path": path} for split, path in paths.items()])


def write_tables(folder, names):
    for seed, name in enumerate(names):
        cells = [
            {"bytes": encoded(image), "path": f"{at}.png"} for at, image in enumerate(noise(2, 5, 6, 3, seed=seed))
        ]
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"image": cells, "label": [seed, seed + 1]}), folder / f"{name}.parquet")


def labels_of(data):
    return {split: data[split].labels.tolist() for split in data}


@pytest.fixture
def repository(tmp_path):
    write_tables(tmp_path / "repo [1]", TABLES)
    write_images(tmp_path / "repo [1]", [f"assets/{at}.png" for at in range(12)])
    return tmp_path / "repo [1]"


@pytest.fixture
def assert_like_datasets(tmp_path, monkeypatch):
    datasets = extra("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(extra("huggingface_hub.constants"), "HF_HUB_OFFLINE", True)

    def check(folder, name=None, label="label"):
        folder = folder.rename(tmp_path / "plain")  # the library takes brackets in a folder's name for a pattern
        ours = imfeed.load(folder, config_name=name)
        theirs = datasets.load_dataset(str(folder), name, cache_dir=str(tmp_path / "cache"))
        assert len(ours) == len(theirs)
        for split, rows in theirs.items():
            (key,) = {"image", "png"} & set(rows.column_names)
            images, labels = ours[split].arrays()
            np.testing.assert_array_equal(images, np.stack(list(rows.cast_column(key, datasets.Image())[key])))
            assert labels.tolist() == list(rows[label])
            assert list(ours[split].classes or ()) == getattr(rows.features[label], "names", [])

    return check


TWO = "- config_name: big\n  data_files: data/train-*\n- config_name: '2024'\n  data_dir: small"
CARDS = {
    "a pattern": (one_config("data/train-*"), None),
    "a list in its own order": (one_config(["data/more/*.parquet", "data/holdout.parquet"]), None),
    "any depth": (one_config("'data/**/*.parquet'"), None),
    "splits": (splits(train="data/train-*", validation=["data/more/b.*", "data/more/a.*"], odd="data/h*"), None),
    "against the names": (splits(test="small/train.parquet", train="small/test.parquet"), None),
    "a file in two splits": (splits(train="data/train-*", every="data/**"), None),
    "one shard of a set": (splits(train="./data/train-00001-*"), None),
    "data_dir with files": (f"{TWO}\n{splits(train='more/*', test='holdout.parquet')}\n  data_dir: data", None),
    "data_dir alone": (TWO, "2024"),
    "chosen": (TWO, "big"),
    "marked as the default": (f"{TWO}\n  default: true", None),
    "named default": (f"{TWO}\n{one_config('data/holdout.parquet')}", None),
}


@pytest.mark.parametrize(("configs", "name"), CARDS.values(), ids=CARDS)
def test_tables_are_read_as_the_datasets_library_reads_them(repository, assert_like_datasets, configs, name):
    card(repository, configs)
    assert_like_datasets(repository, name)


@pytest.mark.parametrize(
    "configs",
    [
        splits(train="photos/seen/**", test="photos/unseen/*/*.png"),
        splits(train=["photos/seen/ant/*", "photos/seen/bee/*", "photos/seen/fly/1.*"], other="photos/unseen/**"),
        splits(train="photos/seen/*/0.png", test="photos/seen/*/1.png"),
        "- config_name: a\n  data_dir: photos/seen",
    ],
)
def test_images_are_read_as_the_datasets_library_reads_them(tmp_path, assert_like_datasets, configs):
    folders = ["seen/ant", "seen/bee", "seen/fly", "unseen/ant", "unseen/fly"]
    write_images(tmp_path / "repo", ["banner.png", *(f"photos/{each}/{at}.png" for each in folders for at in range(2))])
    card(tmp_path / "repo", configs)
    assert_like_datasets(tmp_path / "repo")


def test_shards_are_read_as_the_datasets_library_reads_them(tmp_path, assert_like_datasets):
    write_images(tmp_path / "repo", [f"{at}.png" for at in range(9)])
    for seed, name in enumerate(["a-000", "a-001", "b-000"]):
        members = {}
        for at, image in enumerate(noise(2, 5, 6, 3, seed=seed)):
            members |= {f"{at}.png": encoded(image), f"{at}.cls": b"%d" % (seed + at)}
        write_tar(tmp_path / "repo" / f"{name}.tar", members.items())
    card(tmp_path / "repo", splits(train=["a-001.tar", "a-000.tar"], test="b-*.tar"))
    assert_like_datasets(tmp_path / "repo", label="cls")


def test_lists_of_images_take_their_splits_from_the_card(tmp_path):
    write_images(tmp_path, [f"images/{name}.png" for name in "abc"])
    write(tmp_path / "seen.csv", b"file,label\nb.png,dog\na.png,cat\n")
    write(tmp_path / "unseen.csv", b"file,label\nc.png,dog\n")
    card(tmp_path, splits(train="seen.csv", test="unseen.csv"))
    assert labels_of(imfeed.load(tmp_path)) == {"train": [1, 0], "test": [1]}


def test_a_grey_split_gets_the_channels_of_the_others(tmp_path):
    write_images(tmp_path, ["a/0.png"])
    write_images(tmp_path, ["b/0.png"], shape=(6, 5))
    card(tmp_path, splits(train="a/*", test="b/*"))
    assert pickle.loads(pickle.dumps(imfeed.load(tmp_path, "test")))[0][0].shape == (6, 5, 3)


def test_without_a_default_the_configs_are_listed(repository):
    card(repository, TWO)
    with pytest.raises(imfeed.DataError, match=r"'big', '2024'.*config_name='big'"):
        imfeed.load(repository)
    with pytest.raises(ValueError, match=r"no config 'bug'.*'big', '2024'"):
        imfeed.load(repository, config_name="bug")


def test_what_was_downloaded_is_read(repository):
    partly = splits(train="small/train*", test="x*").replace("default", "b")
    card(repository, f"- config_name: gone\n  data_files: gone/*\n{partly}")
    assert labels_of(imfeed.load(repository)) == {"train": [5, 6]}
    with pytest.raises(imfeed.DataError, match="No file of the config 'gone'"):
        imfeed.load(repository, config_name="gone")


@pytest.mark.parametrize("paths", ["data/train-*", ["data/train-00000-*", "data/train-00001-*"]])
def test_a_part_of_a_split_is_refused(repository, paths):
    card(repository, splits(train=paths))
    (repository / "data/train-00001-of-00002.parquet").unlink()
    with pytest.raises(imfeed.DataError, match="train-00001"):
        imfeed.load(repository, "train")


def test_a_test_file_does_not_join_train_in_silence(repository):
    card(repository, one_config("small/*.parquet"))
    with pytest.warns(imfeed.DataWarning, match=r"puts .*test\.parquet into the split 'train'"):
        assert labels_of(imfeed.load(repository)) == {"train": [6, 7, 5, 6]}


def test_a_file_among_the_data_that_no_config_names_is_warned_of(repository):
    card(repository, splits(train="data/train-*"))
    with pytest.warns(imfeed.DataWarning, match=r"No config in .* names .*holdout\.parquet \(1 such"):
        assert labels_of(imfeed.load(repository)) == {"train": [0, 1, 1, 2]}
    card(repository, splits(train="data/train-*") + "\n- config_name: other\n  data_files: data/h*")
    with warnings.catch_warnings(action="error"):
        imfeed.load(repository)


def test_two_names_for_one_split_stay_apart(repository):
    card(repository, splits(eval="data/holdout.parquet", test="small/test.parquet"))
    assert labels_of(imfeed.load(repository)) == {"test": [6, 7], "eval_split": [2, 3]}


def test_patterns_stay_inside_the_folder(tmp_path):
    write_tables(tmp_path, ["outside", "repo/train"])
    card(tmp_path / "repo", one_config(["../outside.parquet", str(tmp_path / "outside.parquet")]))
    with pytest.warns(imfeed.DataWarning, match="None of the files"):
        assert labels_of(imfeed.load(tmp_path / "repo")) == {"train": [1, 2]}


@pytest.mark.parametrize(
    ("configs", "cause"),
    [
        ("- config_name: a\n  data_files: [x", "Line 5 of"),
        ("- data_files: x", "config_name"),
        (one_config("{train: x}"), "must be a pattern"),
        (one_config("[{split: a, path: x}, {split: a, path: y}]"), "'a' twice"),
    ],
)
def test_a_broken_card_is_refused(repository, configs, cause):
    card(repository, configs)
    with pytest.raises(imfeed.DataError, match=cause):
        imfeed.load(repository)


def test_only_the_configs_of_a_readme_matter(repository):
    text = f"\ufeff---\r\npretty_name: [: \r\nconfigs:\r\n{splits(train='data/h*')}\r\n---\r\n".encode() + b"caf\xe9"
    write(repository / "README.md", text)
    assert labels_of(imfeed.load(repository)) == {"train": [2, 3]}


def test_the_card_of_the_current_snapshot_counts(tmp_path):
    write_tables(tmp_path, ["snapshots/old/a", "snapshots/new/a", "snapshots/new/b"])
    write(tmp_path / "refs/main", b"new\n")
    card(tmp_path / "snapshots/new", splits(train="a.*", test="b.*"))
    assert labels_of(imfeed.load(tmp_path)) == {"train": [1, 2], "test": [2, 3]}


def test_the_hubs_conversion_to_parquet(tmp_path):
    folders = ["a/partial-train", "a/partial-validation", "b/train-part0", "b/train-part1", "b/test"]
    write_tables(tmp_path, [f"{folder}/0000" for folder in folders])
    with pytest.raises(imfeed.DataError, match="config_name='a'"):
        imfeed.load(tmp_path)
    assert labels_of(imfeed.load(tmp_path, config_name="a")) == {"train": [0, 1], "valid": [1, 2]}
    assert labels_of(imfeed.load(tmp_path / "b")) == {"train": [2, 3, 3, 4], "test": [4, 5]}
    assert labels_of(imfeed.load(tmp_path / "a/partial-validation")) == {"valid": [1, 2]}


def test_the_explanation_names_the_card_and_what_it_leaves_out(repository):
    card(repository, splits(train="data/train-*", test="small/test.parquet"))
    text = " ".join(imfeed.load(repository, "test").explain().split())
    assert "the splits come from the config 'default' in README.md" in text
    assert "the column 'label' of test.parquet" in text
    assert "assets, data/__old, data/more and 2 more: not in the config 'default'" in text


@pytest.mark.parametrize("is_above", [False, True])
def test_metadata_labels_the_images_that_the_card_names(tmp_path, is_above):
    labels = {"x/0.png": "cat", "x/1.png": "dog", "y/0.png": "dog"}
    write_images(tmp_path, [*labels, "logo.png"])
    for folder in [""] if is_above else ["x/", "y/"]:
        rows = [f"{name.removeprefix(folder)},{label}\n" for name, label in labels.items() if name.startswith(folder)]
        write(tmp_path / f"{folder}metadata.csv", "".join(["file_name,label\n", *rows]).encode())
    above = ["metadata.csv"] * is_above
    card(tmp_path, splits(train=["x/*", *above], test=["y/*", *above]))
    assert labels_of(imfeed.load(tmp_path)) == {"train": [0, 1], "test": [1]}


def test_a_split_without_metadata_does_not_block_label_key(tmp_path):
    write_images(tmp_path, ["x/0.png", "x/1.png", "y/0.png"])
    write(tmp_path / "x/metadata.csv", b"file_name,label,pose\n0.png,0,up\n1.png,1,down\n")
    card(tmp_path, splits(train="x/*", test="y/*"))
    data = imfeed.load(tmp_path, label_key="pose")
    assert (data["train"].labels.tolist(), data["test"].labels) == ([1, 0], None)
