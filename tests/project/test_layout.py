"""What lets a newcomer find things: a name means one thing, and tests lie where their code does."""

import re
from collections import Counter

from support import PROJECT

PACKAGE = PROJECT / "src" / "imfeed"
MODULES = [path for path in PACKAGE.rglob("*.py") if not path.stem.startswith("__")]


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_no_two_modules_or_packages_share_a_name():
    packages = [path.parent.name for path in PACKAGE.rglob("__init__.py")]
    assert not repeated([*packages, *(path.stem for path in MODULES)])


def test_no_two_classes_share_a_name():
    texts = (path.read_text(encoding="utf-8") for path in MODULES)
    assert not repeated(name for text in texts for name in re.findall(r"^class _?(\w+)", text, re.MULTILINE))


def test_modules_are_private_without_an_underscore():
    assert not [path.name for path in MODULES if path.name.startswith("_")]


def test_tests_mirror_the_package():
    folders = {path.parent.relative_to(PROJECT / "tests") for path in (PROJECT / "tests").rglob("test_*.py")}
    assert {str(folder) for folder in folders if not (PACKAGE / folder).is_dir()} == {"project", "release"}
    assert all(folder.parts for folder in folders)
