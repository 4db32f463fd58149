"""COCO's JSON, with the polygons and run lengths that are drawn from it."""

import json

from coco_files import HEIGHT, WIDTH, box, document

import imfeed
from fuzz.trials import Case
from imfeed import transforms as T

from image_files import encoded
from support import noise


def read_targets(path, on_error, **options):
    for dataset in imfeed.load(path, on_error=on_error, **options).values():
        fields = tuple(dataset.fields)
        list(imfeed.Loader(dataset, 2, transforms=[T.Resize((3, 5))], fields=fields, threads=0))


def read_folder_of_targets(path, on_error):
    read_targets(path.parent, on_error)


def read_masks(path, on_error):
    read_targets(path, on_error, instance_masks=True, class_masks=True, format="coco")


def coco_cases(_):
    images = {name: encoded(noise(HEIGHT, WIDTH, 3)) for name in ("a.png", "b.png")}
    size = [HEIGHT, WIDTH]
    shapes = [
        box(1),
        box(1, 2, segmentation={"size": size, "counts": [30, 5, 157]}, iscrowd=1),
        box(2, 3, 7, segmentation={"size": size, "counts": "n05m4"}, bbox=[]),
    ]
    posed = [box(1, keypoints=[2, 3, 2, 0, 0, 0]), {"image_id": 2, "caption": "A cat."}]
    animal = [{"id": 3, "name": "cat", "keypoints": ["left_ear", "right_ear"]}]
    for content, use in (
        (document(images, shapes), read_masks),
        (document(images, shapes), read_folder_of_targets),
        (document(images, posed, animal), read_folder_of_targets),
    ):
        yield Case({"instances.json": json.dumps(content, separators=",:").encode()} | images, use)
