"""`info`, `show`, `bench` and `pack` on data with targets."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import imfeed
from imfeed import fields as F
from imfeed import transforms as T
from imfeed.tools.cli import show_command

from commands import run
from support import extra, noise, real

SCENES = "shape-scenes", "--split", "test"


@pytest.fixture
def tiles(monkeypatch):
    drawn, draw = [], show_command.draw_grid
    monkeypatch.setattr(show_command, "draw_grid", lambda *parts: drawn.extend(parts[2]) or draw(*parts))
    return drawn


def test_info_counts_pixels_and_objects_by_class():
    data = imfeed.load("shape-scenes", "test")
    samples = list(map(data.sample, range(len(data))))
    masks, labels = np.array([each["segmentation"] for each in samples]), [e["objects"]["labels"] for e in samples]
    targets = json.loads(run("info", *SCENES, "--json").stdout)["splits"]["test"]["targets"]
    assert [(row["count"], row["images"]) for row in targets["segmentation"]["balance"]] == [
        ((masks == label).sum(), (masks == label).any(axis=(1, 2)).sum()) for label in range(5)
    ]
    counts = Counter(np.concatenate(labels).tolist())
    assert [(row["count"], row["images"]) for row in targets["objects"]["balance"]] == [
        (counts[label], sum(label in own for own in labels)) for label in range(4)
    ]
    text = run("info", *SCENES, "--no-stats").stdout
    assert f"{counts.total()} objects of 4 classes; {sum(not len(own) for own in labels)} images with none" in text
    assert "pixels of" not in text


def test_info_tells_of_crowds_scales_ignored_pixels_and_bad_masks(monkeypatch):
    images, mask = noise(3, 4, 6, 3), np.uint8([[0, 2, 2, 255, 255, 255]] * 4)
    data = imfeed.from_arrays(images).with_fields(
        masks=F.Segmentation([mask, mask.T, mask]),
        objects=F.Objects([{"boxes": [[0, 0, 2, 2]] * 2, "labels": [0, 3], "iscrowd": [0, 1]}, {}, {}]),
        big=F.Image(images.repeat(3, 1).repeat(3, 2)),
    )
    monkeypatch.setattr(imfeed, "load", lambda _: {"train": data})
    text = run("info", "any").stdout
    assert "24 pixels of 2 classes; 24 more are ignored; bad for 1 image" in text
    assert "2 objects of 2 classes; 2 images with none; 1 crowd\n" in text
    assert "second images, 3 times as large" in text


def test_show_draws_targets_unasked_and_passes_over_bad_ones(monkeypatch, tiles):
    mask = np.tri(52, dtype=np.uint8)
    data = imfeed.from_arrays(np.zeros((3, 52, 52, 3), np.uint8))
    data = data.with_fields(masks=F.Segmentation([mask, mask[:9], mask]), depth=F.Depth([mask[:9]] * 3))
    monkeypatch.setattr(imfeed, "load", lambda _: {"train": data})
    with pytest.warns(imfeed.DataWarning) as caught:
        show_command.draw_samples(Path("a.png"), "", data, [T.RandomVerticalFlip(1)], 3, 0)
    assert [str(each.message).split(".")[0] for each in caught] == [
        "Left out 1 sample whose 'masks' is bad",
        "Left out the field 'depth'",
    ]
    assert sorted(tile.caption for tile in tiles) == ["(#0)", "(#2)"]
    for cell, expected in zip(tiles[0].images, (mask, mask[::-1], mask[::-1]), strict=True):
        np.testing.assert_array_equal(np.array(cell)[::4, ::4, :3].any(axis=2), expected)


def test_show_draws_what_a_config_delivers(tiles):
    config = {"version": 1, "data": {"source": "shape-scenes", "split": "test"}}
    steps = [{"RandomResize": {"min_size": 30, "max_size": 50}}, {"FormatObjects": {"rename": {"boxes": "b"}}}]
    loader = {"fields": {"x": "image", "y": "objects"}, "ragged": "list", "transforms": steps}
    Path("a.json").write_text(json.dumps(config | {"loader": loader}))
    assert run("show", "a.json", "-n", 4).exit_code == 0
    assert [len(tile.images) for tile in tiles] == [3] * 4
    loader = {"fields": ["image", "objects"], "buckets": [[52, 52], [26, 104]], "transforms": ["ToBucket"]}
    Path("a.json").write_text(json.dumps(config | {"loader": loader}))
    assert run("show", "a.json", "-n", 4).exit_code == run("bench", "a.json", "--seconds", 0).exit_code == 0
    assert [cell.size for cell in tiles[-1].images] == [(192, 192), (208, 208), (208, 208)]
    steps = [{"Pad": {"padding": 4, "padding_mode": "reflect"}}]  # which boxes cannot follow
    Path("a.json").write_text(json.dumps(config | {"loader": {"transforms": steps}}))
    assert run("show", "a.json", "-n", 4).exit_code == 0


def test_bench_delivers_the_targets():
    text = run("bench", *SCENES, "--seconds", 0, "--batch-size", 8).stdout
    assert "segmentation" in text
    assert "objects" in text


def test_pack_warns_of_found_targets_and_refuses_added_ones():
    data = imfeed.load("shape-scenes", "test").take(3).with_fields(caption=None)
    with pytest.warns(imfeed.DataWarning, match=r"with_fields\(segmentation=None, objects=None\)"):
        imfeed.pack(data, "found.tfrecords")
    plain = data.with_fields(segmentation=None, objects=None)
    imfeed.pack(plain, "plain.tfrecords")
    assert Path("found.tfrecords").read_bytes() == Path("plain.tfrecords").read_bytes()
    with pytest.raises(ValueError, match=r"such as 'depth'.*with_fields\(depth=None\)"):
        imfeed.pack(plain.with_fields(depth=F.Depth(np.ones((3, 64, 64), np.float32))), "a.tfrecords")
    for transform in (T.RandomApply([T.MapSample(lambda sample, _: sample)]), T.MapSample(lambda sample, _: sample)):
        with pytest.raises(ValueError, match=r"MapSample.*Use Map"):
            imfeed.pack(plain, "a.tfrecords", transforms=[transform])
    assert not Path("a.tfrecords").exists()


@pytest.mark.parametrize(
    ("source", "options", "cells"),
    [
        ("coco/annotations/instances_val2017.json", ["--instance-masks", "--class-masks"], 3),
        ("yolo-cracks/data.yaml", [], 3),
        ("voc-masks", [], 3),
        ("pairs-side-by-side", ["--option", "input_half=left"], 4),
        ("depth-16bit", [], 4),
    ],
)
def test_the_commands_take_real_sets(tiles, source, options, cells):
    if "--instance-masks" in options:
        extra("pycocotools")
    for command in (["info"], ["check"], ["show", "-n", 1], ["bench", "--seconds", 0, "--batch-size", 1]):
        result = run(*command, real(f"targets/{source}"), *options)
        assert (result.exit_code, result.stderr) == (0, "")
    assert len(tiles[0].images) == cells
