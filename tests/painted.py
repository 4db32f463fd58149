"""Images with objects painted into them, so that the pixels tell where every target belongs."""

import random

import numpy as np

import imfeed
from imfeed import fields
from imfeed import transforms as T

OUTSIDE = 255
FIELDS = ("image", "segmentation", "depth", "objects", "geometry", "id")


def painted_sample(rng, size=None):
    """Red is 0 for the background and 1 to 4 for the rectangles. Green and blue are each pixel's column and row."""
    height, width = size or (rng.randint(40, 90), rng.randint(40, 90))
    rows, columns = np.indices((height, width))
    image, boxes, labels = np.dstack([0 * rows, columns, rows]).astype(np.uint8), [], []
    for label in rng.sample(range(4), rng.randint(0, 4)):
        top, left = label // 2 * (height // 2), label % 2 * (width // 2)
        y1, x1 = top + rng.randint(0, 5), left + rng.randint(0, 5)
        y2, x2 = rng.randint(y1 + 10, top + height // 2), rng.randint(x1 + 10, left + width // 2)
        image[y1:y2, x1:x2, 0] = label + 1
        boxes.append((x1, y1, x2, y2))
        labels.append(label)
    keypoints = [[(x1 + 2.5, y1 + 4.5, 2), (x2 - 2.5, y1 + 4.5, 1), (0, 0, 0)] for x1, y1, x2, _ in boxes]
    masks = [image[..., 0] == label + 1 for label in labels]
    return image, {"boxes": boxes, "labels": labels, "keypoints": keypoints, "masks": masks}


def depth_of(image):
    return 1 + image[..., 1].astype(np.uint16) * 256 + image[..., 2]


def painted(count=6, seed=0, size=None, scale=2):
    rng = random.Random(seed)
    images, objects = zip(*(painted_sample(rng, size) for _ in range(count)), strict=True)
    return imfeed.from_sequence([(image, number % 3) for number, image in enumerate(images)]).with_fields(
        segmentation=fields.Segmentation([image[..., 0] for image in images]),
        depth=fields.Depth(list(map(depth_of, images))),
        target=fields.Image([image.repeat(scale, 0).repeat(scale, 1) for image in images]),
        objects=fields.Objects(objects, list("abcd"), flip_pairs=[(0, 1)]),
    )


class Trim(T.CustomTransform):
    """Each of the public operations that move whole pixels."""

    def plan(self, images):
        images.pad(images.integers(5), 2, 2, images.integers(4), fill=OUTSIDE)
        images.crop(images.integers(3), 0, images.height - 2, images.width - images.integers(3))
        images.flip("horizontal", images.uniform() < 0.5)


def random_moves(rng, interpolation="nearest", *, exact=False, repeating=False, depth=0):
    """Transforms that fill with OUTSIDE. `exact` ones move whole pixels, and `repeating` ones may show them twice."""

    def size():
        return rng.randint(35, 80), rng.randint(35, 80)

    def members():
        return random_moves(rng, interpolation, exact=exact, repeating=repeating, depth=depth + 1)

    warp = {"interpolation": interpolation, "fill": OUTSIDE}
    choices = [
        lambda: T.Pad([rng.randint(0, 9) for _ in range(4)], OUTSIDE),
        lambda: T.RandomCrop(size(), rng.randint(0, 5), True, OUTSIDE),
        lambda: T.Compose([T.Pad(3, OUTSIDE), T.Pad((-3, -2, 4, -4), OUTSIDE), T.Pad((0, 0, -5, 0))]),
        lambda: T.RandomHorizontalFlip(),
        lambda: T.RandomVerticalFlip(),
        lambda: T.RandomRotation((rng.choice((90, 180, 270)),) * 2, expand=True, fill=OUTSIDE),
        lambda: T.RandomAffine(0, (0.3, 0.3), fill=OUTSIDE),
        lambda: T.RandomZoomOut(OUTSIDE, (1, 1.5)),
        T.RandomRotate90,
        Trim,
    ]
    if not exact:
        choices += [
            lambda: T.Resize(rng.choice((size(), rng.randint(45, 70))), interpolation),
            lambda: T.RandomResizedCrop(size(), (0.5, 1), interpolation=interpolation),
            lambda: T.RandomRotation(180, expand=rng.random() < 0.5, **warp),
            lambda: T.RandomAffine(40, (0.2, 0.2), (0.8, 1.2), (-15, 15, -10, 10), **warp),
            lambda: T.Letterbox(size(), OUTSIDE, rng.choice(("center", "end")), interpolation),
            lambda: T.RandomResize(45, 70, interpolation),
            lambda: T.RandomShortestSize((45, 60), 90, interpolation),
            lambda: T.ScaleJitter(70, (0.8, 1.3), interpolation),
            lambda: T.RandomPerspective(0.25, 0.8, **warp),
        ]
    if repeating:
        choices += [T.RandomRoll, lambda: T.Pad(rng.choice((3, 95)), 0, rng.choice(("edge", "reflect", "symmetric")))]
    if depth < 2:
        choices += [lambda: rng.choice((T.Compose, T.RandomApply, T.RandomChoice))(members())] * (4 - 2 * depth)
    return [rng.choice(choices)() for _ in range(rng.randint(1, 2 if depth else 4))]


def delivered(dataset, transforms, names=FIELDS, batch_size=4, **options):
    """Each sample of an epoch as a dict, whatever its size."""
    options = {"fields": {name: name for name in names}, "ragged": "list", "dtype": "uint8"} | options
    for batch in imfeed.Loader(dataset, batch_size, transforms=transforms, **options):
        yield from (dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True))


def traced_back(matrix, x, y):
    points = np.linalg.solve(matrix, [x, y, np.ones_like(x)])
    return points[:2] / points[2]


def hull(where):
    rows, columns = np.nonzero(where)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
