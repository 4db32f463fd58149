"""Tags and values through the commands and through configs."""

import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import imfeed
from imfeed.tools.cli import bench_command, main, show_command

from image_files import encoded, scenery
from support import write

TABLE = """file,tags,sea,sky,age,place
0.png,"sea,sky",1,1,10,"Rome, NY"
1.png,sea,1,0,20.5,Oslo
2.png,,0,0,,Oslo
3.png,sea,1,0,59.5,Oslo
"""
ROWS = [[1, 1], [1, 0], [0, 0], [1, 0]]
TAGS, COLUMNS = ["--label-type=tags"], ["--label-key=sea", "--label-key=sky"]
AGES = ["--label-type=value", "--label-key=age"]

pytestmark = pytest.mark.filterwarnings("default::imfeed.DataWarning")


@pytest.fixture(autouse=True)
def table():
    for number, image in enumerate(scenery(4)):
        write(Path(f"{number}.png"), encoded(image))
    Path("a.csv").write_text(TABLE)


def run(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def info(*options):
    return json.loads(run("info", "a.csv", "--json", *options), parse_constant=pytest.fail)["splits"]["train"]


def counts(summary):
    return [(row["name"], row["count"]) for row in summary["balance"]]


@pytest.mark.parametrize("options", [TAGS, COLUMNS])
def test_info_counts_tags(options):
    summary = info(*options)
    assert (summary["label_type"], counts(summary), summary["unlabeled"]) == ("tags", [("sea", 3), ("sky", 1)], 1)
    assert {"image": "image", "label": "tags", "path": "text", "place": "text"}.items() <= summary["fields"].items()
    text = run("info", "a.csv", *options)
    assert "tags     2, with 1 to 3 images each; 1 image with no tags" in text
    assert "fields   image (image), label (tags), path (text)" in text


def test_info_gives_the_range_of_values():
    summary = info(*AGES)
    assert summary["values"] == {"shape": [], "min": 10, "max": 59.5, "mean": 30}
    assert (summary["label_type"], summary["balance"], summary["unlabeled"]) == ("value", None, 1)
    assert "values   10 to 59.5, mean 30; 1 image with no label" in run("info", "a.csv", *AGES)
    assert "values   0 to 1, mean 0.5, in arrays of 2\n" in run("info", "a.csv", *COLUMNS, "--label-type=value")


def test_classes_are_separated_by_commas_or_given_one_by_one():
    assert counts(info(*TAGS, "--classes", "sky, fog,sea")) == [("sky", 1), ("fog", 0), ("sea", 3)]
    assert counts(info("--label-key=place", "--classes=Rome, NY", "--classes=Oslo")) == [("Rome, NY", 1), ("Oslo", 3)]
    assert "a name is empty" in CliRunner().invoke(main, ["info", "a.csv", "--classes=a,,b"]).stderr


@pytest.mark.parametrize("command", ["show", "demo"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (TAGS, {"sea, sky  (#0)", "sea  (#1)", "no tags  (#2)", "sea  (#3)"}),
        (AGES, {"10  (#0)", "20.5  (#1)", "nan  (#2)", "59.5  (#3)"}),
    ],
)
def test_captions(command, options, expected, monkeypatch):
    drawn, draw = [], show_command.draw_grid
    monkeypatch.setattr(show_command, "draw_grid", lambda *parts: drawn.extend(parts[2]) or draw(*parts))
    run(command, "a.csv", *options)
    assert {tile.caption for tile in drawn} == expected


def test_pack_keeps_tags_and_values():
    run("pack", "a.csv", "tags.tfrecords", *COLUMNS)
    packed = imfeed.load("tags.tfrecords", "train")
    assert (packed.classes, packed.labels.tolist()) == (["sea", "sky"], ROWS)
    run("pack", "a.csv", "ages.tfrecords", *AGES)
    with pytest.warns(imfeed.DataWarning, match="record 2"):
        assert imfeed.load("ages.tfrecords", "train").labels[[0, 1, 3]].tolist() == [10, 20.5, 59.5]


@pytest.mark.parametrize("labels", ['label_key = ["sea", "sky"]', 'label_type = "tags", classes = ["sea", "sky"]'])
def test_a_config_reads_tags_and_gives_dicts(labels, monkeypatch):
    fields = '{ names = "path", pixel_values = "image", labels = "label" }'
    data = f'{{ source = "a.csv", {labels} }}'
    Path("a.toml").write_text(f"version = 1\ndata = {data}\nloader = {{ batch_size = 4, fields = {fields} }}")
    batch = imfeed.from_config("a.toml")["train"].batch(0, 0)
    assert (list(batch), batch["labels"].tolist()) == (["names", "pixel_values", "labels"], ROWS)
    assert run("check", "a.toml").endswith("Passed, with nothing found.\n")
    monkeypatch.setattr(bench_command, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
    assert json.loads(run("bench", "a.toml", "--seconds=0", "--json"))["images_per_second"] == 4 / 2


@pytest.mark.parametrize("way", ["flags", "config"])
def test_label_pattern_text_encoding_and_config_name_reach_load(way):
    for name in ("one/ant.1.png", "one/bee.1.png", "two/fly.1.png"):
        write(Path("pets", name), Path("0.png").read_bytes())
    Path("pets/README.md").write_text(
        "---\nconfigs:\n- {config_name: one, data_dir: one}\n- {config_name: two, data_dir: two}\n---\n"
    )
    Path("b.csv").write_bytes("file,label\n0.png,žába\n1.png,ant\n".encode("cp1250"))

    def classes(source, **options):
        arguments = [source, *(f"--{name.replace('_', '-')}={value}" for name, value in options.items())]
        if way == "config":
            Path("run.json").write_text(
                json.dumps({"version": 1, "data": {"source": source, **options}, "loader": {"batch_size": 1}})
            )
            arguments = ["run.json"]
        return json.loads(run("info", "--json", *arguments))["splits"]["train"]["classes"]

    assert classes("pets", config_name="one", label_pattern=r"^(\w+)") == ["ant", "bee"]
    assert classes("b.csv", text_encoding="cp1250") == ["ant", "žába"]


@pytest.mark.parametrize("way", ["flag", "config"])
def test_include_heif_reaches_load(way):
    write(Path("pets/ant/1.png"), Path("0.png").read_bytes())
    write(Path("pets/bee/2.avif"), encoded(scenery(1)[0], "AVIF", speed=10))
    config = {"version": 1, "data": {"source": "pets", "include_heif": True}, "loader": {"batch_size": 1}}
    Path("run.json").write_text(json.dumps(config))
    arguments = ["pets", "--include-heif"] if way == "flag" else ["run.json"]
    assert json.loads(run("info", "--json", *arguments))["splits"]["train"]["classes"] == ["ant", "bee"]


def test_info_aligns_escaped_class_names(tmp_path):
    for name in ("a\tb", "sea"):
        write(tmp_path / name / "1.png", encoded(np.zeros((4, 4), np.uint8)))
    lines = run("info", str(tmp_path)).splitlines()
    assert "  classes  2, with 1 to 1 image each" in lines
    assert [line[:19] for line in lines if line.endswith("#")] == ["    a\\tb         1 ", "    sea          1 "]
