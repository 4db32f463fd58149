"""A config can say what Python can about targets."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import imfeed
from imfeed import transforms as T
from imfeed.tools.cli import main
from imfeed.tools.config import is_config

from image_files import encoded
from support import noise, write

SCENES = {"version": 1, "data": {"source": "shape-scenes", "split": "test"}}
LABELS = noise(4, 6, 8) % 2
COLOURS = np.uint8([[128, 64, 128], [0, 0, 142]])


def test_objects_arrive_as_in_python():
    formatted = {"box_format": "cxcywh", "normalized": True, "rename": {"labels": "class_labels"}}
    steps = [{"RandomShortestSize": {"min_size": [48, 80]}}, "SanitizeBoundingBoxes", {"FormatObjects": formatted}]
    options = {"batch_size": 6, "ragged": "pad", "fields": ["image", "objects", "pixel_mask"]}
    data = SCENES["data"] | {"instance_masks": True}
    loader = imfeed.from_config(SCENES | {"data": data, "loader": options | {"transforms": steps}})["test"]
    steps = [T.RandomShortestSize([48, 80]), T.SanitizeBoundingBoxes(), T.FormatObjects(**formatted)]
    expected = imfeed.Loader(imfeed.load(**data), transforms=steps, **options).batch(0, 0)
    np.testing.assert_equal(tuple(loader.batch(0, 0)), tuple(expected))
    assert list(expected.objects[0]) == ["boxes", "class_labels", "keypoints", "masks"]


def test_fields_are_added_from_folders_beside_the_config_before_the_split():
    for at, (split, labels) in enumerate(zip(("train", "train", "train", "test"), LABELS, strict=True)):
        write(Path(f"project/photos/{split}/{at}.png"), encoded(labels * 200))
        write(Path(f"project/colours/{split}/{at}.png"), encoded(COLOURS[labels]))
        write(Path(f"project/values/{at}.png"), encoded(labels * 19 + 7))
    text = """
        version = 1
        data = { source = "photos" }
        split = { held_out = 1 }
        [with_fields]
        a = { Segmentation = { source = { train = "colours/train" }, mapping = { "#804080" = 0, "0, 0, 142" = 1 } } }
        b = { Segmentation = { source = "values", mapping = { 7 = 0, 26 = 1 }, classes = ["x", "y"], ignore = 9 } }
        c = { Depth = { source = "values" } }
        d = { Image = { source = "values", normalize = [0.5, 0.25] } }
    """
    loaders = imfeed.from_config(write(Path("project/a.toml"), text.encode()))
    assert "a" not in loaders["test"].dataset.fields
    assert (loaders["test"].dataset.fields["b"].classes, loaders["test"].dataset.fields["b"].ignore) == (["x", "y"], 9)
    for split in ("train", "valid"):
        image, a, b, c, d = loaders[split].replace(fields=("image", *"abcd")).batch(0, 0)
        labels = image[..., 0] > 0
        np.testing.assert_array_equal([a, b, c], [labels, labels, labels * 19 + 7])
        np.testing.assert_allclose(d[..., 0], (c / 255 - 0.5) / 0.25, atol=1e-5)


def test_fields_are_amended_and_removed():
    changes = {"objects": {"Objects": {"flip_pairs": [[0, 3]]}}, "segmentation": False, "caption": None}
    fields = imfeed.from_config(SCENES | {"with_fields": changes})["test"].dataset.fields
    assert (list(fields), fields["objects"].flip_pairs) == (["image", "objects"], [(0, 3)])


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("masks", r"with_fields.a: Expected a table"),
        ({}, "one kind"),
        ({"Segmentaton": {}}, "Did you mean 'Segmentation'"),
        ({"Depth": {"sorce": "x"}}, "Did you mean 'source'"),
        ({"Depth": {"source": 5}}, r"a.Depth.source: Expected a folder"),
        ({"Depth": {"source": {"train": "x"}}}, "Unknown key 'train'"),
        ({"Segmentation": {"source": "x", "mapping": {"red": 1}}}, "neither a value"),
        ({"Segmentation": {"source": "x", "mapping": {"#000001": 1, "0,0,1": 2}}}, "the same as an earlier"),
    ],
)
def test_mistakes_are_named_at_once(field, message):
    with pytest.raises(ValueError, match=message):
        imfeed.from_config(SCENES | {"with_fields": {"a": field}})


def test_a_config_runs_no_function_of_the_sample():
    with pytest.raises(ValueError, match="MapSample runs a Python function"):
        imfeed.from_config(SCENES | {"loader": {"transforms": [{"MapSample": {"fn": "print"}}]}})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("data.yaml", "names: [a]\r\ntrain: x\r\nroboflow:\r\n  version: 1\r\n# data: here", False),
        ("data.yml", "train: x\rnc: 2", False),
        ("a.yaml", "version: 1\ndata: {source: x}\nnames: {}", True),
        ("a.yaml", "verson: 1", True),
        ("a.json", json.dumps({"info": {"version": "1.0"}, "images": []}), False),
        ("a.json", json.dumps({"version": 1, "loader": {"fields": {"images": "image"}}}), True),
    ],
)
def test_annotation_files_are_no_configs(name, text, expected, encoding):
    assert is_config(write(Path(name), text.encode(encoding))) == expected


def test_the_command_reaches_any_option_of_load(monkeypatch):
    given, data = {}, imfeed.from_arrays(LABELS)
    monkeypatch.setattr(imfeed, "load", lambda _, **options: given.update(options) or {"train": data})
    pairs = ["a=false", "b=-7", 'c=["x", 1]', 'd={"1": 2}', "e=[ab]_(.)", "f=007", 'g="1"', "h=null"]
    assert (
        not CliRunner()
        .invoke(main, ["info", "x", "--instance-masks", *(f"--option={each}" for each in pairs)])
        .exit_code
    )
    assert list(given.values()) == [True, False, -7, ["x", 1], {"1": 2}, "[ab]_(.)", "007", "1", None]
    assert "argument of its own" in CliRunner().invoke(main, ["info", "x", "--option", "split=a"]).stderr


def test_a_mapping_in_text_reaches_load_from_a_config_and_from_the_command():
    for at, labels in enumerate(LABELS):
        write(Path(f"data/images/{at}.png"), encoded(noise(6, 8, 3, seed=at)))
        write(Path(f"data/masks/{at}.png"), encoded(labels * 19 + 7))
    data = {"source": "data", "mapping": {"7": 1, "26": 0}, "segmentation_classes": ["x", "y"]}
    dataset = imfeed.from_config({"version": 1, "data": data})["train"].dataset
    np.testing.assert_array_equal(dataset.sample(2)["segmentation"], 1 - LABELS[2])
    result = CliRunner().invoke(main, ["info", "data", "--json", "--option", 'mapping={"7": 1, "26": 0}'])
    balance = json.loads(result.stdout)["splits"]["train"]["targets"]["segmentation"]["balance"]
    assert [row["count"] for row in balance] == [LABELS.sum(), (1 - LABELS).sum()]


def test_the_folder_of_a_coco_files_images_is_relative_to_the_config():
    write(Path("project/far/away/a.png"), encoded(LABELS[0]))
    box = {"id": 1, "image_id": 1, "category_id": 5, "bbox": [1, 1, 2, 3]}
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [box], "categories": [{"id": 5, "name": "x"}]}
    write(Path("project/boxes.json"), json.dumps(coco).encode())
    config = write(Path("project/a.yaml"), b"version: 1\ndata: {source: boxes.json, image_folder: far/away}")
    assert imfeed.from_config(config)["train"].dataset.sample(0)["objects"]["boxes"].tolist() == [[1, 1, 3, 4]]
