"""The examples in docstrings and in the manual run as they stand, and the manual's links lead somewhere."""

import doctest
import importlib
import re
import runpy

import numpy as np
import pytest
from PIL import Image

import imfeed

from support import PROJECT, everything, extra

SOURCE = PROJECT / "src"
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for path in SOURCE.rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_docstrings(name):
    result = doctest.testmod(importlib.import_module(name))
    assert (result.failed, result.attempted > 0) == (0, True)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/audit.md", "docs/loader.md", "docs/recipes.md", "docs/transforms.md"]
)
def test_pages_whose_examples_need_no_data(page):
    blocks = re.findall(r"```python\n(.*?)```", (PROJECT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {})


def test_links():
    for page in (PROJECT / "README.md", *PROJECT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_wrapped_transforms_of_other_libraries_keep_the_promise_of_the_seed(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    extra("albumentations"), extra("torchvision")
    make_loader = runpy.run_path(str(PROJECT / "examples" / "own_transforms.py"))["make_loader"]
    data = imfeed.load("shapes", "test").take(200)
    loader = make_loader(data, threads=3, fields=("image", "id"))
    first, second = (
        [everything(batches, field) for field in ("image", "id")] for batches in (list(loader), list(loader))
    )
    np.testing.assert_array_equal(first[0], everything(make_loader(data, threads=0)))
    assert (first[0][first[1].argsort()] != second[0][second[1].argsort()]).any(axis=(1, 2, 3)).all()


def test_the_manual_and_the_gallery_show_every_transform():
    script = runpy.run_path(str(PROJECT / "examples" / "gallery.py"))
    names = set(imfeed.transforms.__all__) - {"Transform"}
    assert names - {call.partition("(")[0] for call in script["CALLS"]} == {"Map", "Normalize", "Views"}
    assert names <= set(re.findall(r"`(\w+)", (PROJECT / "docs" / "transforms.md").read_text(encoding="utf-8")))
    with Image.open(PROJECT / "docs" / "gallery.png") as kept:
        assert script["gallery"]().size == kept.size
