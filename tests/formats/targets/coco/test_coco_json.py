"""What is in a COCO file: its variants, its masks, its faults, and the cache that holds it."""

import json
import pickle
import sys

import numpy as np
import pytest
from coco_files import HEIGHT, WIDTH, box, document, lefts, write_coco
from PIL import Image

import imfeed
from imfeed import DataError, DataWarning
from imfeed import transforms as T
from imfeed.formats.targets.coco import coco_json
from imfeed.io.storage.cache import cache_folder

from image_files import encoded
from support import extra, noise, write

TWO = ["a.png", "b.png"]
SIZE = [HEIGHT, WIDTH]


def opened(root, annotations, categories=None, **options):
    content = document(TWO, annotations) | ({"categories": categories} if categories else {})
    return imfeed.load(write_coco(root, TWO, {"coco.json": content}), "train", **options)


@pytest.mark.parametrize("seed", range(4))
def test_both_forms_of_rle_and_the_box_around_them(tmp_path, seed):
    library, mask = extra("pycocotools.mask"), np.zeros(SIZE, np.uint8)
    mask[seed : 9 + seed, 2 * seed : 7 + 3 * seed] = noise(9, 7 + seed, seed=seed) > 40 * (seed + 1)
    packed = library.encode(np.asfortranarray(mask))
    ends = np.flatnonzero(np.diff(mask.T.ravel(), prepend=0, append=2))
    shapes = [packed["counts"].decode(), np.diff(ends, prepend=0).tolist()]
    entries = [box(1, segmentation={"size": SIZE, "counts": counts}, bbox=[]) for counts in shapes]
    objects = opened(tmp_path, entries, instance_masks=True).sample(0)["objects"]
    np.testing.assert_array_equal(objects["masks"], [mask, mask])
    x, y, width, height = library.toBbox(packed)
    assert objects["boxes"].tolist() == [[x, y, x + width, y + height]] * 2


def test_polygons_unite_and_two_points_are_no_box(tmp_path):
    extra("pycocotools.mask")
    square, expected = [1, 2, 5, 2, 5, 8, 1, 8], np.zeros((3, *SIZE))
    shapes = [[[0, 0, 9, 9], square, [10, 0, 12, 0, 12, 3, 10, 3]], square, [[0, 0, 9, 9]]]
    expected[:2, 2:8, 1:5] = expected[0, :3, 10:12] = 1
    dataset = opened(tmp_path, [box(1, segmentation=each) for each in shapes], instance_masks=True)
    np.testing.assert_array_equal(dataset.sample(0)["objects"]["masks"], expected)
    assert dataset.sample(1)["objects"]["masks"].shape == (0, *SIZE)


@pytest.mark.parametrize(("count", "ignore"), [(254, 255), (300, 65535)])
def test_a_class_mask_keeps_every_class_apart_from_ignore(tmp_path, count, ignore):
    extra("pycocotools.mask")
    content = document(TWO, [box(1, 1, count), box(1, 4, 1), box(1, 10, 2, iscrowd=1)])
    content["categories"] = [{"id": id, "name": f"c{id}"} for id in range(1, count + 1)]
    del content["images"][0]["height"], content["images"][0]["width"]
    dataset = imfeed.load(write_coco(tmp_path, TWO, {"coco.json": content}), "train", class_masks=True)
    expected = np.zeros((2, *SIZE), np.int64)
    expected[0, 2:8] = [0, *[count] * 3, ignore, 1, 1, 1, 0, 0, *[ignore] * 4, 0, 0]
    expected = np.pad(expected, ((0, 0), (1, 1), (1, 1)), constant_values=ignore)
    assert dataset.fields["segmentation"].ignore == ignore
    for each in (dataset, dataset.cache()):
        batch = imfeed.Loader(each, 2, transforms=[T.Pad(1)], fields=("segmentation",)).batch(0, 0)
        np.testing.assert_array_equal(batch.segmentation, expected)


def test_masks_need_segmentations_and_the_library(tmp_path, monkeypatch):
    with pytest.raises(DataError, match=r"no polygons or RLE to draw\. Leave out class_masks=True"):
        opened(tmp_path, [box(1, segmentation=[])], class_masks=True)
    for name in ("pycocotools", "pycocotools.mask"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(ModuleNotFoundError, match="pip install pycocotools"):
        opened(tmp_path, [box(1)], instance_masks=True)
    assert lefts(opened(tmp_path, [box(1)])) == [[1], []]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"category_id": 4}, "has the category_id 4"),
        ({"bbox": [1, 2, 3]}, "has a bbox of 3 numbers"),
        ({"bbox": "1 2 3 4"}, r"annotations\[1\] is malformed"),
        ({"bbox": [1, float("nan"), 3, 4]}, r"annotations\[1\] is malformed"),
        ({"bbox": None, "segmentation": []}, "has no bbox"),
        ({"bbox": [100, 2, 3, 4]}, "far outside"),
        ({"bbox": [1e300, 2, 3, 4]}, "far outside"),
        ({"bbox": [5, 2, -3, 4]}, "no rectangle"),
        ({"keypoints": [1, 2]}, "has 2 numbers as keypoints"),
        ({"segmentation": []}, "has no segmentation"),
        ({"segmentation": "circle"}, "neither polygons"),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "neither polygons"),
        ({"segmentation": [[1, 2, 3, 4, 5, None]]}, "no number"),
        ({"segmentation": [[1, 2, 3, 4, 5, 1e9]]}, "polygon that lies far outside"),
        ({"segmentation": {"size": SIZE, "counts": [5, 5]}}, "do not add up"),
        ({"segmentation": {"size": SIZE, "counts": "n05m5"}}, "do not add up"),
        ({"segmentation": {"size": SIZE, "counts": "n05m"}}, "neither whole numbers nor"),
        ({"segmentation": {"size": SIZE, "counts": [-8, 200]}}, "neither whole numbers nor"),
        ({"segmentation": {"size": SIZE[::-1], "counts": [192]}}, "has a mask of height 16 and width 12"),
        ({"segmentation": {"counts": [192]}}, "size is not"),
    ],
)
def test_a_bad_annotation_spoils_only_its_image(tmp_path, change, message):
    extra("pycocotools.mask")
    entries = [box(1), box(2, 3) | change]
    dataset = opened(tmp_path, entries, instance_masks=True)
    assert len(imfeed.Loader(dataset, 2).batch(0, 0).image) == 2
    with pytest.raises(DataError, match=rf"'b\.png' in .*coco\.json.*{message}"):
        list(imfeed.Loader(dataset, 2, fields=("objects",)))
    skipping = opened(tmp_path, entries, instance_masks=True, on_error="skip")
    with pytest.warns(DataWarning, match=message):
        (batch,) = imfeed.Loader(skipping, 2, fields=("objects", "image_id"))
    assert (batch.image_id.tolist(), [each["boxes"].tolist() for each in batch.objects]) == (
        [1, 1],
        [[[1, 2, 5, 8]]] * 2,
    )


@pytest.mark.parametrize(("key", "message"), [("id", "is also that of another"), ("file_name", "names the same image")])
def test_an_image_that_is_listed_twice(tmp_path, key, message):
    content = document([*TWO, "c.png"], [box(1), box(2)])
    content["images"][2][key] = content["images"][1][key]
    dataset = imfeed.load(write_coco(tmp_path, {each["file_name"] for each in content["images"]}, {"x.json": content}))
    assert lefts(dataset["train"].take(1)) == [[1]]
    with pytest.raises(DataError, match=message):
        dataset["train"].sample(1)


def test_annotations_of_no_image_are_warned_of(tmp_path):
    with pytest.warns(DataWarning, match=r"belong to none of its images.*annotations\[1\] \(2 in all\)"):
        assert lefts(opened(tmp_path, [box(1), box(9), None])) == [[1], []]


def test_the_declared_size_must_agree_with_exif(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    write(tmp_path / "a.jpg", encoded(noise(HEIGHT, WIDTH, 3), "JPEG", exif=exif))
    write_coco(tmp_path, [], {"coco.json": document(["a.jpg"])})
    with pytest.raises(DataError, match=r"coco\.json declares .*a\.jpg.*exif_rotate=False"):
        imfeed.load(tmp_path, "train").sample(0)
    assert lefts(imfeed.load(tmp_path, "train", exif_rotate=False)) == [[1]]
    upright = document(["a.jpg"]) | {"images": [{"id": 1, "file_name": "a.jpg", "height": WIDTH, "width": HEIGHT}]}
    assert lefts(imfeed.load(write_coco(tmp_path, [], {"coco.json": upright}), "train")) == [[1]]


def test_loosely_typed_files(tmp_path):
    images = [
        {"id": "x", "file_name": "a.png", "height": "12", "width": 16.0},
        {"id": "2", "coco_url": "http://h/b.png"},
    ]
    entries = [
        box(1) | {"image_id": "x", "bbox": ["3", "2", "4", "6"], "iscrowd": True, "category_id": "3"},
        {"image_id": 2, "category_id": 7.0, "keypoints": [4, 5, 2, 0, 0, 0, 6, 9, 1]},
    ]
    dataset = imfeed.load(write_coco(tmp_path, TWO, {"x.json": document([], entries) | {"images": images}}), "train")
    first, second = (dataset.sample(at) for at in range(2))
    assert (first["image_id"], second["image_id"], lefts(dataset)) == ("x", "2", [[3], [4]])
    assert (first["objects"]["iscrowd"].tolist(), second["objects"]["labels"].tolist()) == ([1], [1])
    assert second["objects"]["keypoints"].tolist() == [[[4.5, 5.5, 2], [0, 0, 0], [6.5, 9.5, 1]]]


@pytest.mark.parametrize(("saved", "named"), [("utf-8-sig", None), ("utf-16", "utf-16"), ("cp1252", "cp1252")])
def test_encodings(tmp_path, saved, named):
    content = document(TWO, [{"image_id": 2, "caption": " Café\n"}, {"image_id": 2, "caption": " "}], [])
    text = json.dumps(content, ensure_ascii=False, indent=1).replace("\n", "\r\n")
    write(write_coco(tmp_path, TWO, {}) / "captions.json", text.encode(saved))
    dataset = imfeed.load(tmp_path, "train", text_encoding=named)
    assert ([dataset.sample(at)["captions"] for at in range(2)], "objects" in dataset.fields) == ([[], ["Café"]], False)
    if named:
        with pytest.raises(DataError, match=r"captions\.json is not UTF-8.*text_encoding="):
            imfeed.load(tmp_path / "captions.json")


@pytest.mark.parametrize("spoil", [lambda text: text[:-90], lambda text: b"// a comment\n" + text])
def test_a_file_that_is_no_json(tmp_path, spoil):
    file = write_coco(tmp_path, TWO, {"coco.json": document(TWO)}) / "coco.json"
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.warns(DataWarning, match=r"coco\.json is cut short or is not JSON"):
        assert len(imfeed.load(tmp_path, "train")) == 2
    with pytest.raises(DataError, match=r"coco\.json is cut short or is not JSON"):
        imfeed.load(file)


def test_a_file_is_parsed_once_for_each_version(tmp_path, monkeypatch):
    extra("pycocotools.mask")
    first = opened(tmp_path, [box(1, 1)], class_masks=True)
    saved = pickle.dumps(first.cache())
    with monkeypatch.context() as patch:
        patch.setattr(coco_json, "parsed", None)
        assert lefts(imfeed.load(tmp_path, "train", class_masks=True)) == lefts(pickle.loads(saved)) == [[1], []]
    file = tmp_path / "coco.json"
    file.write_text(json.dumps(document(TWO, [box(1, 5)])))
    second = imfeed.load(tmp_path, "train", class_masks=True).cache()
    assert (lefts(first), lefts(second)) == ([[1], []], [[5], []])
    assert np.flatnonzero(second.sample(0)["segmentation"][2]).tolist() == [5, 6, 7, 8]
    with pytest.raises(DataError, match="has changed since"):
        pickle.loads(saved)


def test_a_cache_that_cannot_be_written(tmp_path):
    write(cache_folder(), b"a file, where the folder should be")
    posed = document(TWO, [box(2, 2, keypoints=[3, 4, 2])])
    write_coco(tmp_path, TWO, {"instances.json": document(TWO), "keypoints.json": posed})
    dataset = imfeed.load(tmp_path, "train")
    assert [dataset.sample(at)["objects"]["keypoints"].tolist() for at in range(2)] == [
        [[[0, 0, 0]]],
        [[[3.5, 4.5, 2]]],
    ]
