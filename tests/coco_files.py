"""Small data sets in COCO's format."""

import json

from image_files import write_images
from support import write

HEIGHT, WIDTH = 12, 16
CATEGORIES = [{"id": 7, "name": "dog"}, {"id": 3, "name": "cat"}]


def box(image_id, x=1, category_id=3, **more):
    outline = [x, 2, x + 4, 2, x + 4, 8, x, 8]
    entry = {"id": 100 * x + image_id, "image_id": image_id, "category_id": category_id, "bbox": [x, 2, 4, 6]}
    return entry | {"segmentation": [outline]} | more


def document(names, annotations=None, categories=CATEGORIES):
    """Images have ids from 1. By default each has one cat, whose box starts at the image's id."""
    images = [{"id": id, "file_name": name, "height": HEIGHT, "width": WIDTH} for id, name in enumerate(names, 1)]
    if annotations is None:
        annotations = [box(each["id"], each["id"]) for each in images]
    return {"images": images, "annotations": annotations, "categories": categories}


def write_coco(root, images, files):
    """`files` has a document for each path."""
    write_images(root, images, (HEIGHT, WIDTH, 3))
    for name, content in files.items():
        write(root / name, json.dumps(content).encode())
    return root


def lefts(dataset):
    """The left edge of each box of each sample."""
    return [dataset.sample(at)["objects"]["boxes"][:, 0].tolist() for at in range(len(dataset))]
