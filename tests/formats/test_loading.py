import hashlib
from pathlib import Path

import numpy as np
import pytest

import imfeed

from support import extra, noise, run_python, write_cifar_batch, write_idx_split


def test_the_mapping_is_read_only_and_knows_the_usual_spellings(tmp_path):
    for name in ("train", "dev", "t10k", "extra"):
        np.save(tmp_path / f"{name}.npy", noise(len(name), 2, 2))
    data = imfeed.load(tmp_path)
    assert list(data) == ["train", "valid", "test", "extra"]
    assert data["val"] is data["validation"] is data["valid"]
    assert ("testing" in data, "nope" in data, data.get("nope")) == (True, False, None)
    with pytest.raises(KeyError, match=r"no split 'nope'\. The data has 'train', 'valid'"):
        data["nope"]
    with pytest.raises(TypeError):
        data["train"] = None


def test_a_glob_keeps_splits_apart_and_a_list_is_one_train_split(tmp_path):
    for name, count in (("b_train", 1), ("a_train", 2), ("c_test", 4)):
        np.save(tmp_path / f"{name}.npy", np.full((count, 1, 1), count, np.uint8))

    def contents(source):
        return {split: data.arrays()[0].ravel().tolist() for split, data in imfeed.load(source).items()}

    assert contents(f"{tmp_path}/*.npy") == {"train": [2, 2, 1], "test": [4] * 4}
    assert contents([tmp_path / "c_test.npy", tmp_path / "b_train.npy"]) == {"train": [4, 4, 4, 4, 1]}


def test_a_name_means_a_path_only_when_spelled_as_one():
    write_idx_split(Path("shapes"), "train", 3)
    assert [len(imfeed.load(source, "train")) for source in ("shapes", "./shapes", Path("shapes"))] == [10000, 3, 3]


def test_format_settles_a_doubt(tmp_path):
    write_idx_split(tmp_path, "train", 3)
    write_cifar_batch(tmp_path / "data_batch_1", 5)
    with pytest.raises(imfeed.DataError, match=r"more than one format.*format="):
        imfeed.load(tmp_path)
    assert [len(imfeed.load(tmp_path, "train", format=name)) for name in ("idx", "cifar")] == [3, 5]


def test_errors_say_what_was_found_and_what_to_do(tmp_path):
    write_idx_split(tmp_path / "digits", "train", 3)
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.doc").write_text("hello")
    for source, options, kind, message in [
        ("cifar-1O", {}, ValueError, "Did you mean 'cifar10'"),
        (tmp_path / "digit", {}, FileNotFoundError, "Did you mean 'digits'"),
        (tmp_path / "*.npy", {}, FileNotFoundError, "No file matches"),
        (tmp_path / "empty", {}, imfeed.DataError, "empty"),
        (tmp_path / "notes.doc", {}, imfeed.DataError, "format="),
        (tmp_path / "digits", {"quantise": True}, TypeError, "Did you mean 'quantize'"),
        (tmp_path / "digits", {"on_error": "ignore"}, ValueError, "'raise', 'skip'"),
        (noise(2, 2, 2), {}, TypeError, "from_arrays"),
    ]:
        with pytest.raises(kind, match=message):
            imfeed.load(source, **options)


def test_shapes_is_the_same_everywhere_and_can_be_learnt():
    (train, train_labels), (test, test_labels) = (part.arrays() for part in imfeed.load("shapes").values())
    assert hashlib.sha256(test.tobytes()).hexdigest()[:16] == "bc7c4e68573aca3e"
    assert np.bincount(train_labels).tolist() == [1000] * 10

    def outlines(images):
        grey = images.mean(axis=3, dtype=np.float32)
        contrast = np.abs(grey - grey[:, :, :1]).reshape(len(images), -1)
        return contrast / np.linalg.norm(contrast, axis=1, keepdims=True)

    nearest = (outlines(test[:300]) @ outlines(train).T).argmax(axis=1)
    assert (train_labels[nearest] == test_labels[:300]).mean() > 0.9


def test_importing_imfeed_loads_nothing_heavy():
    loaded = set(run_python("import sys, imfeed; print(*sys.modules)").split())
    assert not loaded & {"torch", "numba", "llvmlite", "jax", "tensorflow", "scipy", "pyarrow", "lmdb", "fsspec", "PIL"}


def test_a_misspelt_scene_name_gets_its_suggestion():
    with pytest.raises(ValueError, match=r"Did you mean .?tiny-nerf"):
        imfeed.load("tiny-nref")


@pytest.mark.parametrize(("module", "maker"), [("builtins", "dict"), ("pandas", "DataFrame"), ("pyarrow", "table")])
def test_a_table_in_memory_is_sent_to_from_table(module, maker):
    np.save("image.npy", noise(2, 4, 4))  # iterating over a frame gives its column names, which may be files
    with pytest.raises(TypeError, match=r"write imfeed\.from_table\("):
        imfeed.load(getattr(extra(module), maker)({"image.npy": ["a.png"]}))


def test_a_column_of_paths_is_a_list_of_files():
    np.save("images.npy", images := noise(2, 4, 4, 3))
    np.testing.assert_array_equal(imfeed.load(extra("pandas").Series(["images.npy"]), "train").arrays()[0], images)


@pytest.mark.parametrize(
    ("option", "advice"),
    [("transform", r"Loader\(.*transforms=\["), ("target_transform", "with_fields"), ("train", r'source, "train"\)')],
)
def test_torchvisions_arguments_get_advice_before_anything_is_looked_for(option, advice):
    with pytest.raises(TypeError, match=f"'{option}' is not an option of load.*{advice}"):
        imfeed.load("cifar10", download=False, **{option: True})


def test_shapes_takes_the_options_of_labels():
    plain, tagged = imfeed.load("shapes", "test"), imfeed.load("shapes", "test", label_type="tags")
    np.testing.assert_array_equal(tagged.labels, np.eye(10)[plain.labels])
