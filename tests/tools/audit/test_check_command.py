import base64
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from imfeed.tools.cli import main

from image_files import by_pillow, encoded, half_a_jpeg, scenery
from support import write

IMAGES = scenery(6)


def run(*arguments):
    return CliRunner().invoke(main, ["check", *arguments], catch_exceptions=False)


def write_files(files):
    for name, image in files.items():
        write(Path("data", name), image if isinstance(image, bytes) else encoded(image))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}
        self.addresses += [value for name, value in attributes if name in ("src", "href") and value[0] != "#"]

    def handle_data(self, data):
        self.text += data


def test_only_leaks_and_unreadable_files_fail():
    write_files({"train/a/0.png": IMAGES[0], "test/a/0.png": IMAGES[1]})
    result = run("data")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "Passed, with nothing found.")
    write_files({"train/a/1.png": IMAGES[0]})
    result = run("data")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "Passed, with 1 warning.")
    for content, words in ((IMAGES[0], "Leak from train"), (half_a_jpeg(), "Unreadable")):
        write_files({"test/a/1.png": content})
        result = run("data")
        assert (result.exit_code, f"error    test: {words}" in result.stdout, result.stderr) == (1, True, "")


def test_json_keeps_its_form():
    write_files({"train/a/0.png": IMAGES[0], "test/a/0.png": IMAGES[1], "test/a/1.png": np.fliplr(IMAGES[0])})
    result = run("data", "--json", "--html", "page.html")
    common = {"label": 0, "class": "a", "shape": [32, 32, 3]}
    twin = {"split": "train", "position": 0, "name": str(Path("data/train/a/0.png").absolute()), **common}
    sample = {"split": "test", "position": 1, "name": str(Path("data/test/a/1.png").absolute()), **common}
    assert result.exit_code == 1
    assert json.loads(result.stdout) == {
        "source": "data",
        "version": 1,
        "ok": False,
        "splits": {"train": {"count": 1}, "test": {"count": 2}},
        "leaks": {"test": [1]},
        "findings": [
            {
                "kind": "leak",
                "severity": "error",
                "split": "test",
                "message": "1 of 2 images has a duplicate in train (0 exact, 1 near).",
                "samples": [{**sample, "twin": twin, "exact": False, "certainty": "certain"}],
            }
        ],
    }


def test_the_page_holds_both_images_of_a_pair_and_fetches_nothing():
    write_files({"train/0.png": IMAGES[1], "train/1.png": IMAGES[0], "test/0.png": np.fliplr(IMAGES[0])})
    run("data", "--html", "out/page.html")
    shown = [address.removeprefix("data:image/png;base64,") for address in Page("out/page.html").addresses]
    np.testing.assert_array_equal(
        [by_pillow(base64.b64decode(one)) for one in shown], [np.fliplr(IMAGES[0]), IMAGES[0]]
    )


def test_the_index_has_one_entry_with_a_count_for_each_split_and_kind():
    a, b, c = IMAGES[:3]
    write_files({"train/x/0.png": a, "train/y/0.png": c, "test/y/0.png": a, "test/x/1.png": b, "test/y/2.png": b})
    run("data", "--html", "page.html")
    index = re.findall(r'<a href="#(\w+)">.*?</span>(.*?)</a>', page := Path("page.html").read_text())
    assert [entry for _, entry in index] == [
        "test: Leak from train (1 image)",
        "test: Duplicates (1 image)",
        "test: Same image, different labels (2 images)",
    ]
    assert [anchor for anchor, _ in index] == re.findall(r'<h2 id="(\w+)"', page)
    assert page.count("with another label") == 2


def test_the_page_never_replaces_data():
    write_files({"train/0.png": IMAGES[0]})
    assert run("data", "--html", "data/train/0.png").exit_code == 2
    assert Path("data/train/0.png").read_bytes() == encoded(IMAGES[0])


def test_names_stay_text():
    name = '"><blink onload=x>&amp;\x1b[2J\u202e\udcff'
    files = {f"{split}/{name}/{name}.png": IMAGES[0] for split in ("train", "test")}
    write_files(files | {f"test/{name}/{name}.jpg": b"", "train/b/0.png": IMAGES[1]})
    result, shown = run("data", "--html", "page.html"), r'"><blink onload=x>&amp;\x1b[2J\u202e\udcff'
    page = Page("page.html")
    assert not {"blink", "onload"} & page.tags
    for text in (result.stdout, page.text):
        assert f"{shown}/{shown}.png" in text
        assert f"{shown}.jpg cannot be decoded" in text
        assert text.replace("\n", "").isprintable()
    assert run("data", "--json").stdout.replace("\n", "").isprintable()


def test_a_config_adds_its_findings():
    write_files({"train/0.png": IMAGES[0], "test/0.png": IMAGES[1]})
    Path("a.toml").write_text('version = 1\ndata.source = "data"\nloader.transforms = ["RandomHorizontalFlip"]\n')
    result = run("a.toml")
    assert (result.exit_code, "test: Random augmentation in evaluation" in result.stdout) == (0, True)


def test_no_way_to_name_the_splits_hides_a_leak():
    write_files({"train/a/0.png": IMAGES[0], "val/a/0.png": IMAGES[0], "test/a/0.png": IMAGES[1]})
    write_files({"val/a/test_tube.png": IMAGES[2]})
    write(Path("c.toml"), b'version = 1\ndata = { source = "data" }')
    for name, images in (("train-0", IMAGES[3:]), ("train-1", IMAGES[:1]), ("x_val", IMAGES[:2])):
        np.savez(name, images=images)
    for arguments in (
        "data --split val",
        "c.toml --split val",
        "data/train data/val",
        "data/train/a/0.png data/val/a/0.png data/val/a/test_tube.png",
        "train-0.npz train-1.npz x_val.npz",
    ):
        result = run(*arguments.split(), "--json")
        assert (result.exit_code, json.loads(result.stdout)["leaks"]) == (1, {"valid": [0]})
    assert run("data", "--split", "test").exit_code == 0
