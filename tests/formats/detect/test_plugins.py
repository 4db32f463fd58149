import json
import os
import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest

import imfeed
from imfeed.formats.detect import plugins
from imfeed.formats.detect.plugins import register_format

from archives import write_zip
from image_files import write_images
from support import noise, run_python, write


@pytest.fixture(autouse=True)
def no_plugins(monkeypatch):
    monkeypatch.setattr(plugins, "_registered", {})


def write_tiles(path, *labels):
    """Each image's pixels count up from ten times its label."""
    lines = (f"{label} {' '.join(str(10 * label + place) for place in range(4))}\n" for label in labels)
    return write(Path(path), ("# tiles\n" + "".join(lines)).encode())


def read_tiles(files, *, classes=None):
    rows = np.concatenate([np.loadtxt(file, np.uint8, ndmin=2) for file in files])
    return imfeed.from_arrays(rows[:, 1:].reshape(-1, 2, 2, 1), rows[:, 0], classes=classes)


def labels_of(data):
    for split in data.values():
        np.testing.assert_array_equal(split.arrays()[0].reshape(-1, 4), 10 * split.labels[:, None] + np.arange(4))
    return {name: split.labels.tolist() for name, split in data.items()}


@pytest.mark.parametrize("format", [None, "tiles"])
@pytest.mark.parametrize("how", [{"suffixes": "TILES"}, {"claims": lambda _, start: start.startswith(b"# tiles")}])
def test_a_format_is_found_in_every_kind_of_source(how, format):
    register_format("tiles", read_tiles, **how)
    files = [write_tiles("set/raw/train/a.tiles", 1, 2), write_tiles("set/raw/train/b.Tiles", 3)]
    files.append(write_tiles("set/raw/more/val-0.tiles", 4))
    write(Path("set/README.md"), b"Tiles.")
    for source, expected in [
        ("set", {"train": [1, 2, 3], "valid": [4]}),
        ("set/**/*", {"train": [1, 2, 3], "valid": [4]}),
        ("set/raw/{train/a,more/val-0}.tiles", {"train": [1, 2], "valid": [4]}),
        (files[::-1], {"train": [4, 3, 1, 2]}),
        (files[2], {"valid": [4]}),
    ]:
        assert labels_of(imfeed.load(source, format=format)) == expected


@pytest.mark.parametrize("format", [None, "tiles"])
def test_one_split_may_be_a_file_and_another_a_folder(format):
    register_format("tiles", read_tiles, suffixes=".tiles")
    write_tiles("set/train.tiles", 1), write_tiles("set/test/a.tiles", 2), write_tiles("set/test/b.tiles", 3)
    assert labels_of(imfeed.load("set", format=format)) == {"train": [1], "test": [2, 3]}


def test_options_are_passed_on_and_checked():
    register_format("tiles", lambda files, side, *, classes=None: read_tiles(files, classes=classes), suffixes=".tiles")
    file = write_tiles("a.tiles", 1)
    assert imfeed.load(file, "train", side=2, classes=["no", "yes"]).classes == ["no", "yes"]
    with pytest.raises(TypeError, match="'sides' is not an option of the tiles format, which has side, classes"):
        imfeed.load(file, sides=2)
    with pytest.raises(TypeError, match="needs the option 'side'"):
        imfeed.load(file)
    with pytest.raises(ValueError, match=r"tiles format cannot skip.*Leave out on_error"):
        imfeed.load(file, side=2, on_error="skip")


def test_a_reader_that_takes_on_error_is_told_whether_to_skip():
    def read(files, on_error):
        return read_tiles([file for file in files if on_error == "raise" or b"bad" not in file.read_bytes()])

    register_format("tiles", read, suffixes=".tiles")
    write_tiles("set/a.tiles", 1), write(Path("set/b.tiles"), b"bad")
    assert labels_of(imfeed.load("set", on_error="skip")) == {"train": [1]}
    with pytest.raises(imfeed.DataError, match=r"a\.tiles or one of 1 more.*'bad'"):
        imfeed.load("set", "train")


@pytest.mark.parametrize(
    ("name", "read", "how", "message"),
    [
        ("csv", read_tiles, {"suffixes": ".x"}, "already a format named 'csv'"),
        ("tiles", read_tiles, {"suffixes": ".x"}, "already a format named 'tiles'"),
        (read_tiles, read_tiles, {"suffixes": ".x"}, "name of a format"),
        ("x", read_tiles, {}, "Say which files"),
        ("x", read_tiles, {"suffixes": [""]}, "Say which files"),
        ("x", read_tiles, {"claims": b"# tiles"}, "must be functions"),
        ("x", lambda: None, {"suffixes": ".x"}, "list of files as its first"),
        ("x", lambda files, split: None, {"suffixes": ".x"}, "cannot have the option 'split'"),
    ],
)
def test_a_bad_registration_is_refused(name, read, how, message):
    register_format("tiles", read_tiles, suffixes=".tiles")
    with pytest.raises((TypeError, ValueError), match=message):
        register_format(name, read, **how)
    assert list(plugins.plugin_formats()) == ["tiles"]


def test_what_would_be_misread_is_refused():
    register_format("tiles", read_tiles, suffixes=".tiles")
    register_format("lists", lambda files: files, suffixes=".list")
    for name in ("gap/train-0-of-2.tiles", "two/test.tiles", "two/eval.tiles", "both/a.tiles", "both/a.list"):
        write_tiles(name, 1)
    np.save("a.npy", noise(2, 4, 4))
    for source, message in [
        ("gap", "train-1-of-2.tiles is missing"),
        ("two", "stand for the split 'test'"),
        ("both", "more than one format"),
        (["a.npy", "both/a.tiles"], "more than one format: numpy .* and tiles"),
        ("both/a.list", "returned a list"),
    ]:
        with pytest.raises((imfeed.DataError, TypeError), match=message):
            dict(imfeed.load(source))


def test_splits_that_number_their_classes_differently_get_a_warning():
    def read(files):
        names = files[0].read_text().split()
        return imfeed.from_arrays(noise(len(names), 2, 2, 1), names)

    register_format("names", read, suffixes=".names")
    write(Path("set/train.names"), b"ant bee"), write(Path("set/test.names"), b"bee")
    with pytest.warns(imfeed.DataWarning, match="'train' and 'test' have different classes"):
        dict(imfeed.load("set"))


def test_a_plugin_takes_built_in_data_only_when_it_is_chosen():
    register_format("greedy", lambda files: imfeed.from_arrays(noise(99, 2, 2, 1)), claims=lambda *_: True)
    write_images(Path("photos"), ["a.png", "b.png"])
    write(Path("table/train.csv"), (b"1," + b",".join([b"7"] * 784) + b"\n") * 2)
    write_zip(Path("photos.zip"), [(path.name, path.read_bytes()) for path in Path("photos").iterdir()])
    np.save("a.npy", noise(2, 4, 4, 3))
    with warnings.catch_warnings(action="error"):
        for source in ("photos", "photos/*", "table", "table/*", "photos.zip", "a.npy", ["a.npy"]):
            assert len(imfeed.load(source, "train")) == 2
    for source in ("photos/*", "table", "photos.zip", "a.npy"):
        assert len(imfeed.load(source, "train", format="greedy")) == 99


@pytest.mark.parametrize("source", ["set", "set/*"])
@pytest.mark.parametrize("other", ["preview.png", "mean.npy"])
def test_a_warning_tells_of_a_plugins_files_that_other_data_outranks(source, other):
    register_format("tiles", read_tiles, suffixes=".tiles")
    write_tiles("set/train.tiles", 1, 2)
    write_images(Path("set"), [other]) if other.endswith("png") else np.save(f"set/{other}", noise(1, 4, 4, 3))
    with pytest.warns(imfeed.DataWarning, match='without set.train.tiles. To read that, pass format="tiles"'):
        assert len(imfeed.load(source, "train")) == 1
    assert labels_of(imfeed.load(source, format="tiles")) == {"train": [1, 2]}


def test_the_error_of_a_built_in_format_names_the_plugin_that_claims_the_file():
    register_format("bundle", read_tiles, suffixes=".bundle")
    write_zip(Path("a.bundle"), [("rows.txt", b"1")])
    with pytest.raises(imfeed.DataError, match=r'holds no image files.*pass format="bundle"'):
        imfeed.load("a.bundle")


def test_a_claims_function_that_fails_does_not_block_other_formats():
    register_format("faulty", read_tiles, claims=lambda _, start: start[600])
    register_format("tiles", read_tiles, suffixes=".tiles")
    with pytest.warns(RuntimeWarning, match="format faulty failed.*IndexError"):
        assert labels_of(imfeed.load(write_tiles("a.tiles", 1))) == {"train": [1]}


PACKAGE = """
    import numpy as np
    import imfeed

    def read(files, *, invert=False):
        rows = np.concatenate([np.loadtxt(file, np.uint8, ndmin=2) for file in files])
        return imfeed.from_arrays((255 - rows if invert else rows)[:, 1:].reshape(-1, 2, 2, 1), rows[:, 0])

    def register_more():
        imfeed.register_format("slabs", read, suffixes=".slabs")

    def register_clash():
        imfeed.register_format("numpy", read, suffixes=".npy")

    imfeed.register_format("tiles", read, suffixes=".tiles")
"""
ENTRY_POINTS = """
    [imfeed.formats]
    broken = imfeed_absent
    clash = imfeed_tiles:register_clash
    more = imfeed_tiles:register_more
    tiles = imfeed_tiles
"""
PROGRAM = """
    import json, sys, warnings
    import imfeed

    sizes = [len(imfeed.load(source, "train")) for source in ("a.npy", "photos")]
    imported = "imfeed_tiles" in sys.modules
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first = imfeed.from_config("config.toml")["test"].dataset[0][0].ravel().tolist()
        labels = [imfeed.load(source, "train").labels.tolist() for source in ("set", "a.slabs")]
    print(json.dumps([sizes, imported, first, labels, [str(each.message) for each in caught]]))
"""


def test_an_installed_package_adds_its_formats(tmp_path):
    write(tmp_path / "imfeed_tiles.py", textwrap.dedent(PACKAGE).encode())
    metadata = tmp_path / "imfeed_tiles-1.0.dist-info"
    write(metadata / "METADATA", b"Metadata-Version: 2.1\nName: imfeed-tiles\nVersion: 1.0\n")
    write(metadata / "entry_points.txt", textwrap.dedent(ENTRY_POINTS).encode())
    path = os.pathsep.join([str(tmp_path), str(Path(imfeed.__file__).parents[1])])
    write_tiles("set/train.tiles", *[1] * 37), write_tiles("set/test.tiles", 2), write_tiles("a.slabs", 3)
    write_images(Path("photos"), [f"{number}.png" for number in range(8)])
    np.save("a.npy", noise(2, 4, 4, 3))
    Path("config.toml").write_text('version = 1\ndata = { source = "set", invert = true }\ntest = { batch_size = 1 }')

    *results, (broken, clash) = json.loads(run_python(PROGRAM, PYTHONPATH=path))
    assert results == [[2, 8], False, [235, 234, 233, 232], [[1] * 37, [3]]]
    assert "broken (imfeed_absent) cannot be loaded: ModuleNotFoundError" in broken
    assert "already a format named 'numpy'" in clash
    assert "37" in run_python("from imfeed.tools.cli import main; main()", "info", "set", PYTHONPATH=path)
