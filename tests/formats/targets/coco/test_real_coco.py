"""Files that other people's tools wrote, against pycocotools."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import extra, real

SPLITS = {"train": "train2017", "valid": "val2017"}


def reference(path):
    return extra("pycocotools.coco").COCO(path)


def official(kind, split):
    return reference(real(f"targets/coco/annotations/{kind}_{SPLITS[split]}.json"))


def samples(dataset):
    return [dataset.sample(at) for at in range(len(dataset))]


def assert_objects(dataset, coco):
    info = dataset.fields["objects"]
    assert info.ids == sorted(coco.cats)
    assert info.classes == [coco.cats[id]["name"] for id in info.ids]
    assert sorted(dataset.columns["image_id"]) == sorted(coco.imgs)
    for sample in samples(dataset):
        objects, expected = sample["objects"], coco.imgToAnns[sample["image_id"]]
        assert Path(sample["path"]).name == coco.imgs[sample["image_id"]]["file_name"]
        corners = [(x, y, x + width, y + height) for x, y, width, height in (each["bbox"] for each in expected)]
        np.testing.assert_array_equal(objects["boxes"], np.float32(corners).reshape(-1, 4), strict=True)
        assert [info.ids[label] for label in objects["labels"]] == [each["category_id"] for each in expected]
        assert objects["iscrowd"].tolist() == [each["iscrowd"] for each in expected]


def centred(keypoints):
    return [[x + 0.5 * bool(seen), y + 0.5 * bool(seen), seen] for x, y, seen in np.reshape(keypoints, (-1, 3))]


@pytest.mark.parametrize("split", SPLITS)
def test_instances_keypoints_and_captions_serve_one_split(split):
    dataset = imfeed.load(real("targets/coco"), split)
    instances, people = (official(kind, split) for kind in ("instances", "person_keypoints"))
    # pycocotools fails on the empty list of categories in these.
    captions = json.loads(real(f"targets/coco/annotations/captions_{SPLITS[split]}.json").read_text())["annotations"]
    assert_objects(dataset, instances)
    assert dataset.fields["objects"].keypoints == people.cats[1]["keypoints"]
    assert dataset.fields["objects"].flip_pairs == [(left, left + 1) for left in range(1, 17, 2)]
    for sample in samples(dataset):
        posed = [
            people.anns.get(each["id"], {"keypoints": [0] * 51}) for each in instances.imgToAnns[sample["image_id"]]
        ]
        assert sample["objects"]["keypoints"].tolist() == [centred(each["keypoints"]) for each in posed]
        texts = [each["caption"].strip() for each in captions if each["image_id"] == sample["image_id"]]
        assert (sample["caption"], sample["captions"]) == (texts[0], texts)


@pytest.mark.parametrize("split", SPLITS)
def test_masks(split):
    coco = official("instances", split)
    dataset = imfeed.load(real("targets/coco"), split, instance_masks=True, class_masks=True)
    ids = dataset.fields["objects"].ids
    assert dataset.fields["segmentation"].classes == ["background", *dataset.fields["objects"].classes]
    for sample in (each for form in (dataset, pickle.loads(pickle.dumps(dataset.cache()))) for each in samples(form)):
        expected, size = coco.imgToAnns[sample["image_id"]], sample["image"].shape[:2]
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            masks = np.uint8([coco.annToMask(each) for each in expected]).reshape(-1, *size)
        np.testing.assert_array_equal(sample["objects"]["masks"], masks, strict=True)
        values = np.array([255 if each["iscrowd"] else ids.index(each["category_id"]) + 1 for each in expected])
        classes = np.where(masks.sum(axis=0) > 1, 255, (masks * values[:, None, None]).sum(axis=0))
        np.testing.assert_array_equal(sample["segmentation"], classes)


def test_animals_whose_file_has_no_usual_name():
    (split, dataset), *others = imfeed.load(real("targets/coco-animal-keypoints")).items()
    coco = reference(real("targets/coco-animal-keypoints/test_animalpose.json"))
    assert (split, others) == ("train", [])
    assert_objects(dataset, coco)
    for sample in samples(dataset):
        expected = [centred(each["keypoints"]) for each in coco.imgToAnns[sample["image_id"]]]
        assert sample["objects"]["keypoints"].tolist() == expected
    names, pairs = dataset.fields["objects"].keypoints, dataset.fields["objects"].flip_pairs
    assert [(names[a], names[b]) for a, b in pairs] == [(each, f"R{each[1:]}") for each in names if each[:2] == "L_"]


@pytest.mark.parametrize("kind", ["instances", "person_keypoints"])
def test_a_file_by_itself_keeps_its_order(kind):
    coco = official(kind, "train")
    dataset = imfeed.load(real(f"targets/coco/annotations/{kind}_train2017.json"), "train")
    assert_objects(dataset, coco)
    assert dataset.columns["image_id"].tolist() == list(coco.imgs)
    assert "caption" not in dataset.fields


def test_a_state_from_the_reading_without_annotations_resumes():
    plain, annotated = (imfeed.load(real("targets/coco"), "train", format=format) for format in ("images", None))
    assert "objects" not in plain.fields
    assert list(plain.paths) == list(annotated.paths)
    earlier, later = (imfeed.Loader(each, 1, transforms=[T.Resize((8, 8))]) for each in (plain, annotated))
    later.load_state_dict(earlier.state_dict())


def test_each_epoch_draws_a_caption():
    dataset = imfeed.load(real("targets/coco"), "valid").take(1)
    loader = imfeed.Loader(dataset, 1, fields=("caption",))
    assert {loader.batch(epoch, 0).caption[0] for epoch in range(40)} == set(dataset.sample(0)["captions"])


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("max_side", [None, 200])
def test_true_boxes_taken_back_through_geometry_score_1(split, max_side):
    dataset, coco, results = imfeed.load(real("targets/coco"), split), official("instances", split), []
    dataset = dataset.cache(max_side=max_side) if max_side else dataset
    steps = [T.Pad((3, 11, 40, 7)), T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.Resize((150, 210)), T.Pad(9)]
    loader = imfeed.Loader(dataset, 3, transforms=steps, shuffle=True, fields=("objects", "geometry", "image_id"))
    for batch in loader:
        for objects, matrix, image_id in zip(*batch, strict=True):
            back = np.linalg.inv(matrix.astype(np.float64))
            corners = np.sort(objects["boxes"].reshape(-1, 2, 2) @ back[:2, :2].T + back[:2, 2], axis=1)
            for (low, high), label in zip(corners, objects["labels"], strict=True):
                category, box = dataset.fields["objects"].ids[label], [*low, *(high - low)]
                results.append({"image_id": int(image_id), "category_id": category, "bbox": box, "score": 1})
    assert len(results) == len(coco.anns)
    scoring = extra("pycocotools.cocoeval").COCOeval(coco, coco.loadRes(results), "bbox")
    scoring.params.catIds = sorted({each["category_id"] for each in coco.anns.values()})
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)
