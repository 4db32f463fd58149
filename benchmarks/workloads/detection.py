"""1,024 JPEGs with 7 boxes each: large-scale jitter to 640, flip, sanitise, normalise; float32, batches of 16."""

import json
import random
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import checks, torch_loader
from benchmarks.harness import CORES, Contender, compare, endless, race, temporary_home
from benchmarks.peers import albumentations_and_opencv
from benchmarks.workloads.photos import files
from benchmarks.workloads.photos.files import BIAS, MEAN, SCALE, STD

COUNT, BATCH, SIDE, BOXES, SCALES = 1024, 16, 640, 7, (0.1, 2.0)


def prepare(folder: Path) -> None:
    photos, rng = [(photo.read_bytes(), files.opened(photo).size) for photo in files.originals()], random.Random(0)
    if not photos:
        return
    (folder / "photos" / "train").mkdir(parents=True)
    images, annotations = [], []
    for number in range(COUNT):
        content, (width, height) = photos[number % len(photos)]
        (folder / "photos" / "train" / f"{number:04}.jpg").write_bytes(content)
        images.append({"id": number, "file_name": f"{number:04}.jpg", "width": width, "height": height})
        for _ in range(BOXES):
            box = [rng.uniform(0.05, 0.5) * side for side in (width, height, width, height)]
            annotations.append(
                {"id": len(annotations), "image_id": number, "category_id": rng.randrange(80), "bbox": box}
            )
    categories = [{"id": number, "name": f"class {number}"} for number in range(80)]
    _annotations(folder).write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def _annotations(folder: Path) -> Path:
    return folder / "photos" / "train" / "_annotations.coco.json"


def imfeed_loader(folder: Path) -> Iterable[Any]:
    """From the second epoch on, when every file has been seen."""
    import imfeed
    from imfeed import transforms as T

    transforms = [
        T.ScaleJitter((SIDE, SIDE), SCALES),
        T.RandomCrop(SIDE, pad_if_needed="end"),
        T.RandomHorizontalFlip(),
        T.SanitizeBoundingBoxes(),
        T.Normalize(MEAN, STD),
    ]
    options = {"transforms": transforms, "shuffle": True, "fields": ("image", "objects"), "to": "torch"}
    return islice(
        endless(imfeed.Loader(imfeed.load(folder / "photos", "train"), BATCH, **options)), COUNT // BATCH, None
    )


def _through_torch(folder: Path, augment: Callable[[str, np.ndarray, np.ndarray], Any]) -> Iterable[Any]:
    """`augment` gives an 8-bit image, its boxes and their labels. Workers send arrays, which cost less than tensors."""
    import torch

    rows = json.loads(_annotations(folder).read_text())["annotations"]
    boxes = np.float32([row["bbox"] for row in rows]).reshape(COUNT, BOXES, 4)
    boxes[..., 2:] += boxes[..., :2]
    labels = np.array([row["category_id"] for row in rows]).reshape(COUNT, BOXES)

    def sample(index: int) -> Any:
        return augment(f"{folder}/photos/train/{index:04}.jpg", boxes[index], labels[index])

    def collate(samples: list[Any]) -> Any:
        return torch.utils.data.default_collate([each[0] for each in samples]), [each[1:] for each in samples]

    batches = torch_loader.collated(sample, COUNT, BATCH, collate=collate)
    for images, objects in torch_loader.normalised(batches, SCALE, BIAS):
        yield (
            images,
            [{"boxes": torch.from_numpy(own), "labels": torch.from_numpy(classes)} for own, classes in objects],
        )


def torchvision(folder: Path) -> Iterable[Any]:
    import torch
    from torchvision import tv_tensors
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    jitter = v2.ScaleJitter((SIDE, SIDE), SCALES)
    finish = v2.Compose([v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes()])

    def augment(path: str, boxes: np.ndarray, labels: np.ndarray) -> Any:
        image = decode_image(path, mode="RGB")
        pair = jitter(image, tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=image.shape[1:]))
        top, left = (random.randint(0, max(side - SIDE, 0)) for side in pair[0].shape[1:])
        image, corners = (v2.functional.crop(each, top, left, SIDE, SIDE) for each in pair)  # it pads at the end
        image, objects = finish(image, {"boxes": corners, "labels": torch.from_numpy(labels)})
        return image, objects["boxes"].numpy(), objects["labels"].numpy()

    return _through_torch(folder, augment)


def albumentations(folder: Path) -> Iterable[Any]:
    """OpenCV does not antialias. Albumentations has no such jitter, and its boxes are relative, so OpenCV scales."""
    import torch

    A, cv2 = albumentations_and_opencv()
    steps = [A.RandomCrop(SIDE, SIDE, pad_if_needed=True, pad_position="top_left"), A.HorizontalFlip()]
    finish = A.Compose(steps, A.BboxParams("pascal_voc", min_width=1, min_height=1, clip=True))

    def augment(path: str, boxes: np.ndarray, labels: np.ndarray) -> Any:
        image = cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        factor = SIDE / max(image.shape) * random.uniform(*SCALES)
        image = cv2.resize(image, None, fx=factor, fy=factor)
        result = finish(image=image, bboxes=np.column_stack([boxes * factor, labels]))
        kept = np.float32(result["bboxes"]).reshape(-1, 5)
        return torch.from_numpy(result["image"]).permute(2, 0, 1), kept[:, :4].copy(), kept[:, 4].astype(np.int64)

    return _through_torch(folder, augment)


PEERS = [
    Contender("torchvision", torchvision, "torchvision"),
    Contender("Albumentations", albumentations, "albumentations"),
]


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    if not files.is_prepared(folder):
        return
    contenders, check = [Contender("imfeed", imfeed_loader), *PEERS], partial(checks.resized_crops, mean=MEAN, std=STD)
    rates = race(
        contenders,
        folder,
        rounds,
        shape=(BATCH, 3, SIDE, SIDE),
        check=check,
        seconds=1.5,
        drain=2 * CORES + 4,
        rest=0.5,
    )
    if ran := [peer.name for peer in PEERS if peer.name in rates]:
        compare(rates, "imfeed", max(ran, key=rates.__getitem__), at_least=2.5)
