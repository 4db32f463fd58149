"""1,024 JPEGs with PNG masks: RandomResizedCrop 512, flip, normalise; float32 images and int64 masks, batches of 16."""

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

COUNT, BATCH, SIDE = 1024, 16, 512


def _mask_of(photo: Path) -> bytes:
    """Like VOC's: a palette PNG with a few regions, which here follow the photo's brightness, and outlines of 255."""
    from PIL import Image, ImageFilter

    blurred = files.opened(photo).convert("L").filter(ImageFilter.GaussianBlur(12))
    regions = Image.fromarray(np.asarray(blurred) // 52 * 4)
    outlines = np.asarray(regions.filter(ImageFilter.MaxFilter(3))) != np.asarray(regions)
    mask = Image.fromarray(np.where(outlines, 255, np.asarray(regions)).astype(np.uint8))
    mask.putpalette(np.random.default_rng(0).bytes(768))
    return files.encoded(mask, "PNG")


def prepare(folder: Path) -> None:
    pairs = [(photo.read_bytes(), _mask_of(photo)) for photo in files.originals()]
    for number in range(COUNT if pairs else 0):
        for path, content in zip(_paths(folder, number), pairs[number % len(pairs)], strict=True):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content)


def _paths(folder: Path, number: int) -> tuple[str, str]:
    return f"{folder}/photos/images/{number:04}.jpg", f"{folder}/photos/masks/{number:04}.png"


def imfeed_loader(folder: Path, cached: bool = False) -> Iterable[Any]:
    """From the second epoch on, when every file has been seen."""
    import imfeed
    from imfeed import transforms as T

    dataset = imfeed.load(folder / "photos", "train")
    transforms = [T.RandomResizedCrop(SIDE), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
    options = {"transforms": transforms, "shuffle": True, "fields": ("image", "segmentation"), "to": "torch"}
    return islice(
        endless(imfeed.Loader(dataset.cache() if cached else dataset, BATCH, **options)), COUNT // BATCH, None
    )


def _through_torch(sample: Callable[[int], Any]) -> Iterable[Any]:
    """Workers send 8-bit images and masks, which are widened once for each batch."""
    import torch

    widened = torch.empty((BATCH, SIDE, SIDE), dtype=torch.int64)
    for images, masks in torch_loader.normalised(torch_loader.collated(sample, COUNT, BATCH), SCALE, BIAS):
        yield images, widened.copy_(masks)


def torchvision(folder: Path) -> Iterable[Any]:
    from torchvision import tv_tensors
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    augment = v2.Compose([v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()])

    def sample(index: int) -> Any:
        photo, mask = _paths(folder, index)
        return augment(decode_image(photo, mode="RGB"), tv_tensors.Mask(decode_image(mask)[0]))

    return _through_torch(sample)


def albumentations(folder: Path) -> Iterable[Any]:
    """OpenCV does not antialias, and would turn a palette into colours, so Pillow reads the masks."""
    import torch
    from PIL import Image

    A, cv2 = albumentations_and_opencv()
    augment = A.Compose([A.RandomResizedCrop((SIDE, SIDE)), A.HorizontalFlip()])

    def sample(index: int) -> Any:
        photo, mask = _paths(folder, index)
        result = augment(image=cv2.imread(photo, cv2.IMREAD_COLOR_RGB), mask=np.asarray(Image.open(mask)))
        return torch.from_numpy(result["image"]).permute(2, 0, 1), torch.from_numpy(result["mask"])

    return _through_torch(sample)


PEERS = [
    Contender("torchvision", torchvision, "torchvision"),
    Contender("Albumentations", albumentations, "albumentations"),
]


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    if not files.is_prepared(folder):
        return
    ours = [Contender("imfeed", imfeed_loader), Contender("imfeed, cached", imfeed_loader, options={"cached": True})]
    shape, check = (BATCH, 3, SIDE, SIDE), partial(checks.resized_crops, mean=MEAN, std=STD)
    rates = race([*ours, *PEERS], folder, rounds, shape=shape, check=check, seconds=1.5, drain=2 * CORES + 4, rest=0.5)
    if ran := [peer.name for peer in PEERS if peer.name in rates]:
        compare(rates, "imfeed", max(ran, key=rates.__getitem__), at_least=2.5)
        compare(rates, "imfeed, cached", max(ran, key=rates.__getitem__), at_least=4)
