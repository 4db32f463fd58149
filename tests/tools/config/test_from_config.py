import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
import yaml

import imfeed
from imfeed import transforms as T
from imfeed.data import dataset

from support import assert_same_batches, everything, noise, run_python, write, write_idx_split

STORED = Path(__file__).with_name("stored") / "version-1.toml"
HEAD = 'version = 1\ndata = { source = "digits" }\n'
YAML_HEAD = "version: 1\ndata: {source: digits}\n"


@pytest.fixture
def digits():
    """Images by split, of a folder that lies beside the configs."""
    folder = Path("digits")
    return {"train": write_idx_split(folder, "train", 40)[0], "test": write_idx_split(folder, "t10k", 12, seed=1)[0]}


def from_text(text, name="run.toml", encoding="utf-8"):
    return imfeed.from_config(write(Path(name), text.encode(encoding)))


def from_tables(**tables):
    return imfeed.from_config({"version": 1, "data": {"source": "digits"}, **tables})


def test_a_stored_config_of_version_1_means_what_the_python_does():
    data = imfeed.load("shapes")
    train, valid = data["train"].split(5000, seed=0)
    normalize, fields = T.Normalize(*train.stats()), ("image", "label", "id")
    augment = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), normalize]
    loaders = imfeed.from_config(STORED)
    assert list(loaders) == ["train", "valid", "test"]
    assert loaders["val"] is loaders["valid"]
    assert_same_batches(loaders["train"], imfeed.Loader(train, 256, transforms=augment, shuffle=True, fields=fields))
    assert_same_batches(loaders["valid"], imfeed.Loader(valid, 256, transforms=[normalize], fields=fields))
    assert_same_batches(loaders["test"], imfeed.Loader(data["test"], 256, transforms=[normalize], fields=fields))


@pytest.mark.parametrize(("name", "dump"), [("a.json", json.dumps), ("a.yaml", yaml.dump), ("a.YML", yaml.dump)])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_every_language_gives_the_same_batches(digits, name, dump, encoding):
    text = STORED.read_text().replace("shapes", "digits").replace("5000", "0.25")
    tables = tomllib.loads(text)
    for loaders in (from_text(dump(tables), name, encoding), imfeed.from_config(tables)):
        assert_same_batches(loaders["train"], from_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")["train"])


@pytest.mark.filterwarnings("ignore:The .* part lacks")
def test_normalize_is_fitted_once_on_the_training_part(digits, monkeypatch):
    fits, fit = [], dataset.channel_statistics
    monkeypatch.setattr(dataset, "channel_statistics", lambda parts: fits.append(len(parts[0][1])) or fit(parts))
    loaders = from_tables(split={"held_out": 30, "shuffle": False}, loader={"transforms": [{"Normalize": {}}]})
    assert not fits
    part = digits["train"][:10]
    for split, images in (("test", digits["test"]), ("valid", digits["train"][10:]), ("train", part)):
        np.testing.assert_allclose(everything(loaders[split]), (images - part.mean()) / part.std(), atol=1e-5)
    assert fits == [10]


def test_test_falls_back_to_valid_key_by_key(digits):
    flip = [{"RandomVerticalFlip": {"p": 1}}]
    loaders = from_tables(
        loader={"batch_size": 2, "dtype": "uint8"}, val={"batch_size": 3, "transforms": flip}, test={"batch_size": 5}
    )
    assert {split: loader.batch_size for split, loader in loaders.items()} == {"train": 2, "test": 5}
    np.testing.assert_array_equal(everything(loaders["test"]), digits["test"][:, ::-1])
    np.testing.assert_array_equal(everything(loaders["train"]), digits["train"])


@pytest.mark.parametrize(
    "data",
    [
        'source = "digits"',
        'source = "digits/train-*"',
        'source = ["digits/train-images-idx3-ubyte.gz"]',
        'source = ".", root = "digits"',
        'source = "digits", split = "training"',
    ],
)
def test_paths_are_relative_to_the_file(data, monkeypatch):
    images, _ = write_idx_split(Path("run [1]/digits"), "train", 5)
    write_idx_split(Path("digits"), "train", 5, seed=1)
    loaders = from_text(f'version = 1\ndata = {{ {data} }}\nloader = {{ dtype = "uint8" }}', "run [1]/a.toml")
    monkeypatch.chdir("digits")
    np.testing.assert_array_equal(everything(loaders["train"]), images)


def test_a_broken_split_does_not_block_the_others(digits):
    write(Path("digits/t10k-images-idx3-ubyte.gz"), b"\0\0\x08\x03")
    loaders = from_tables(split={"held_out": 10}, loader={"transforms": ["Normalize"]})
    assert len(everything(loaders["valid"])) == 10
    with pytest.raises(imfeed.DataError, match="t10k-images"):
        loaders["test"]


def test_holding_out_nothing_leaves_no_valid(digits):
    loaders = from_tables(split={"held_out": 0}, valid={"batch_size": 4})
    assert {split: len(loader) for split, loader in loaders.items()} == {"train": 40, "test": 3}


def test_split_refuses_to_hide_a_valid_split(digits):
    write_idx_split(Path("digits"), "valid", 3)
    with pytest.raises(ValueError, match="at split: The data has a valid split of its own"):
        from_tables(split={"held_out": 10})


def test_data_without_train_cannot_be_split_or_fitted():
    np.save("test.npy", noise(4, 6, 6, 3))
    with pytest.raises(ValueError, match="the data has only test"):
        from_tables(data={"source": "test.npy"}, split={"held_out": 1})
    with pytest.raises(ValueError, match="Give mean and std"):
        from_tables(data={"source": "test.npy"}, test={"transforms": ["Normalize"]})


def transforms(text):
    return f"{HEAD}train = {{ transforms = [{text}] }}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "The key version is missing"),
        ("verison = 1", "Unknown key 'verison'. Did you mean 'version'?"),
        ("version = 2\nother = 1", "at version: This imfeed reads version 1, not 2. Upgrade"),
        ("version = true", "not True. Write 1"),
        ("version = 1\ndate = {}", "Did you mean 'data'?"),
        ('version = 1\ndata = "digits"', 'at data: Expected a table, such as { source = "cifar10" }'),
        ('version = 1\ndata = { sorce = "digits" }', "at data: Unknown key 'sorce'. Did you mean 'source'?"),
        ('version = 1\ndata = { source = "digits", root = 1 }', "at data.root: Expected the path"),
        (HEAD + "trian = {}", "Unknown key 'trian'. Did you mean 'train'?"),
        (HEAD + "batch_size = 2", "'batch_size' belongs under loader"),
        (HEAD + "valid = {}\nval = {}", "valid and val are the same split"),
        (HEAD + "split = { heldout = 1 }", "at split: Unknown key 'heldout'. Did you mean 'held_out'?"),
        (HEAD + "split = { seed = 1 }", "Give a value for held_out"),
        (HEAD + "split = { held_out = 99 }", "at split: "),
        (HEAD + "test = { shufle = true }", "at test: Unknown key 'shufle'. Did you mean 'shuffle'?"),
        (HEAD + "loader = { batch_size = -1 }", "at loader: batch_size must be at least 1"),
        (HEAD + 'train = { transforms = "Normalize" }', "at train.transforms: Expected a list"),
        (HEAD + "version = 1", "A key is given twice (at"),
        (HEAD + "[train\n", "line 3"),
        (transforms('"Normalize", "RandomCorp"'), "transforms[1]: There is no transform 'RandomCorp'. Did you mean"),
        (transforms("{ RandomCrop = { size = 8, pading = 1 } }"), "[0].RandomCrop: Unknown key 'pading'. Did you"),
        (transforms("{ RandomCrop = 8 }"), "Expected a table, such as { size = ... }"),
        (transforms('"RandomCrop"'), "Give a value for size"),
        (transforms('"RandomCrop(8)"'), "Arguments go in a table"),
        (transforms("{ Pad = {}, padding = 1 }"), "side by side"),
        (transforms("{ Normalize = { mean = 0.5 } }"), "Give a value for std"),
        (transforms("{ Normalize = { mean = 128, std = 64 } }"), "at train: Normalize has mean"),
        (transforms('"ToTensor"'), "Leave out ToTensor"),
        (transforms('{ Map = { fn = "print" } }'), "a config runs no code"),
        (transforms('"Transform"'), "There is no transform"),
        (transforms('"__builtins__"'), "There is no transform"),
    ],
)
def test_a_mistake_is_named_with_its_place(digits, text, message):
    with pytest.raises(ValueError, match=rf"^run\.toml.*{re.escape(message)}"):
        from_text(text)["train"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"version": 1, "data": {"source": "a", "source": "b"}}', "'source' is given twice"),
        ("a.json", "[1]", "Expected a table"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.yaml", YAML_HEAD + "train:\n  seed: 1\n  seed: 2", "'seed' is given twice (at line 5"),
        ("a.yaml", YAML_HEAD + "train: {seed: 010}", "base 8"),
        ("a.yaml", YAML_HEAD + "train: {shuffle: !!bool maybe}", "Leave out the tag"),
        ("a.yaml", YAML_HEAD + "train: &a [*a, *a, *a, *a, *a, *a, *a, *a]", "an alias that holds itself"),
        ("a.yaml", YAML_HEAD + "train: !!python/object/apply:os.mkdir [ran]", "runs no code"),
        ("a.yaml", YAML_HEAD + "on: 1", "The key True is not a word"),
        ("a.toml", HEAD + "# café", "not UTF-8 text, from line 3"),
        ("a.ini", "", "is not a config"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_that_cannot_be_trusted_is_refused(digits, name, text, message):
    with pytest.raises(ValueError, match=rf"^{name}.*{re.escape(message)}"):
        from_text(text, name, "latin-1")
    assert not Path("ran").exists()


def test_missing_files_are_named(digits):
    with pytest.raises(FileNotFoundError, match=r"run\.toml, at data: There is no file or folder .*digit\.npy"):
        from_text(HEAD.replace("digits", "digit.npy"))
    with pytest.raises(FileNotFoundError, match=r"Did you mean 'run\.toml'"):
        imfeed.from_config("runs.toml")


def test_yaml_has_exponents_merges_and_bare_names(digits):
    text = """
train: &usual
  batch_size: 2
  transforms:
    - RandomRoll:
test:
  <<: *usual
  transforms:
    - Normalize: {mean: 5e-1, std: 5e-1}
"""
    loaders = from_text(YAML_HEAD + text, "a.yaml")
    assert len(loaders["test"]) == 6
    np.testing.assert_allclose(everything(loaders["test"]), digits["test"] / 127.5 - 1, atol=1e-6)


def test_yaml_is_imported_only_for_yaml():
    assert run_python("import imfeed, sys; print('yaml' in sys.modules)") == "False\n"


def test_a_split_that_was_forgotten_when_train_was_normalised_gets_a_warning(digits):
    train = {"transforms": ["Normalize"]}
    with pytest.warns(imfeed.DataWarning, match="train is normalised, but test has no transforms"):
        from_tables(train=train)["test"]
    from_tables(train=train, valid={"transforms": []})["test"]


def test_a_config_says_timms_recipe_and_the_rest_of_torchvisions_transforms(digits):
    loaders = from_text(
        HEAD
        + """[train]
        batch_size = 24
        shuffle = true
        repeats = 3
        transforms = [
            { Pad = { padding = [-1, 2], fill = { image = 9, mask = 0 } } },
            { RandomResizedCrop = { size = 8, interpolation = "random" } },
            "RandomPerspective",
            "RandomChannelPermutation",
            { TimmAugment = { config = "rand-m9-mstd0.5-inc1" } },
            { RandomErasing = { value = "random_color", count = [1, 2] } },
            { TenCrop = { size = 6 } },
            { MixUp = { label_smoothing = 0.1 } },
        ]"""
    )
    transforms = [T.Pad((-1, 2), 9), T.RandomResizedCrop(8, interpolation="random"), T.RandomPerspective()]
    transforms += [T.RandomChannelPermutation(), T.TimmAugment("rand-m9-mstd0.5-inc1")]
    transforms += [T.RandomErasing(value="random_color", count=(1, 2)), T.TenCrop(6), T.MixUp(label_smoothing=0.1)]
    expected = imfeed.Loader(loaders["train"].dataset, 24, shuffle=True, repeats=3, transforms=transforms)
    np.testing.assert_equal(*(tuple(each.batch(0, 0)) for each in (loaders["train"], expected)))


def test_containers_nest(digits):
    choice = {"RandomChoice": {"transforms": ["RandomRoll", {"Compose": {"transforms": ["RandomVerticalFlip"]}}]}}
    views = {"Views": [[{"RandomApply": {"transforms": [choice], "p": 0.8}}], ["Normalize"]]}
    loader = from_tables(train={"batch_size": 40, "transforms": [views]})["train"]
    sometimes = T.RandomApply([T.RandomChoice([T.RandomRoll(), T.Compose([T.RandomVerticalFlip()])])], p=0.8)
    twin = imfeed.Loader(loader.dataset, 40, transforms=[T.Views([sometimes], [T.Normalize(*loader.dataset.stats())])])
    assert_same_batches(loader, twin)


@pytest.mark.parametrize(
    ("loader", "message"),
    [
        ({"weights": [1, []]}, "one number for each position"),
        ({"fields": [["image"]]}, "Each of fields must be one of"),
        ({"transforms": [{"RandomHorizontalFlip": {"p": 10**400}}]}, "must be finite"),
    ],
)
def test_odd_values_are_refused_in_our_own_words(loader, message):
    with pytest.raises(ValueError, match=message):
        imfeed.from_config({"version": 1, "data": {"source": "shapes"}, "loader": loader})["test"]


@pytest.mark.parametrize("data", [{"source": "~nobody-/a.npy"}, {"source": "a.npy", "root": "~nobody-"}])
def test_the_home_of_an_unknown_user_is_not_found(data):
    with pytest.raises(FileNotFoundError, match="~nobody-"):
        imfeed.from_config({"version": 1, "data": data})


@pytest.mark.parametrize("value", ["!!int {}", "!!int [1]", "1" + ":1" * 200 + ".0"], ids=len)
def test_yaml_that_trips_a_constructor_names_the_file(tmp_path, value):
    with pytest.raises(ValueError, match=r"a\.yaml cannot be read as YAML"):
        imfeed.from_config(write(tmp_path / "a.yaml", f"version: {value}".encode()))
