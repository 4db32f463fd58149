"""The manual names all that is public, with the real signatures and options, and nothing else."""

import dataclasses
import inspect
import re
import tomllib

import pytest

import imfeed
from imfeed import fields, nerf, transforms
from imfeed.formats.detect.precedence import FORMATS
from imfeed.tools.cli import main

from manual import PROJECT, prose_of
from scenes import write_npz
from support import numbered


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def section(page, heading):
    return prose_of(page).split(f"# {heading}\n")[1].split("\n#")[0]


def rows(text):
    """The cells of the first table's body."""
    table = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0]
    return [line.split("|")[1:-1] for line in table.splitlines()[2:]]


def listed(heading):
    """Each name in the first column, with its arguments as written."""
    cells = (row[0] for row in rows(section("api", heading)))
    return {span.partition("(")[0]: span for cell in cells for span in spans(cell)}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def parameters(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


def assert_signature(span, function):
    assert span.endswith(")"), f"{span} lacks its arguments"
    assert parameters(eval(f"lambda {span.partition('(')[2][:-1]}: None")) == parameters(function), span


@pytest.mark.parametrize("module", [imfeed, fields, nerf])
def test_modules(module):
    names = listed(module.__name__)
    assert set(names) == set(module.__all__)
    for name in set(names) - {"DataError", "DataWarning", "Dataset", "Scene", "View", "fields", "nerf", "transforms"}:
        assert_signature(names[name], getattr(module, name))


def test_transforms():
    assert set(listed("imfeed.transforms")) == set(transforms.__all__)
    for names, kind in rows(section("api", "imfeed.transforms"))[:-1]:
        written = spans(prose_of(re.search(r"\((\w+)\.md", kind)[1]))
        for name in spans(names):
            assert_signature(next(span for span in written if span.startswith(f"{name}(")), getattr(transforms, name))


def test_members():
    write_npz("scene.npz")
    data, scene = numbered(4), nerf.load("scene.npz", "train")
    loader, report = imfeed.Loader(data), imfeed.check(imfeed.from_arrays(data.arrays()[0][[0, 0]]))
    for heading, thing in {"Dataset": data, "Loader": loader, "Report": report, "Scene": scene}.items():
        names = listed(heading)
        assert set(names) == public(thing)
        for name, span in names.items():
            if inspect.ismethod(member := getattr(thing, name)) or "(" in span:
                assert_signature(span, member)
    assert public(nerf.RayLoader(scene)) == public(loader) - {"dataset", "explain", "show", "skipped"} | {"scene"}
    assert set(nerf.View._fields) <= set(spans(section("api", "Scene")))
    assert {field.name for field in dataclasses.fields(report.findings[0])} <= set(spans(section("api", "Report")))


def test_commands():
    assert {name.split()[1] for name in listed("Commands")} == set(main.commands)


def test_environment_variables():
    source = "".join(path.read_text(encoding="utf-8") for path in (PROJECT / "src").rglob("*.py"))
    read = re.findall(r'(?:environ\.get\(|environ\[|getenv\(|variable\()"(\w+)"', source)
    assert set(listed("Environment variables")) == set(read)


def test_formats():
    table = rows(prose_of("formats"))
    written = {
        name: {*spans(options), "classes", "label_type"} for names, _, options, _ in table for name in spans(names)
    }
    assert written == {name: {each[0] for each in parameters(format.open)[1:]} for name, format in FORMATS.items()}


def test_extras():
    declared = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    cells = [*(row[3] for row in rows(prose_of("formats"))), *(row[1] for row in rows(prose_of("remote")))]
    assert set(spans(" ".join([*cells, section("quickstart", "Install")]))) == set(declared) - {"test", "lint"}
