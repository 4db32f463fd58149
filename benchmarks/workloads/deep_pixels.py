"""uint16 from memory maps into float32 batches: 13-band tiles are cropped, and scans are resized and rotated."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import torch_loader
from benchmarks.harness import CORES, Contender, compare, endless, note, race
from benchmarks.peers import albumentations_and_opencv

WHITE, DEGREES = 65535, 15


class Case(NamedTuple):
    title: str
    stored: tuple[int, int, int, int]
    """N×H×W×C."""
    batch: int
    side: int
    target: float

    @property
    def mean(self) -> np.ndarray:
        return np.linspace(0.1, 0.2, self.stored[3])

    @property
    def std(self) -> np.ndarray:
        return np.linspace(0.05, 0.1, self.stored[3])

    def levels(self, batch: np.ndarray) -> np.ndarray:
        """N×H×W×C floats in stored units again."""
        return (batch * self.std + self.mean) * WHITE


TILES = Case("64×64×13: RandomCrop 56, flip, normalise; batches of 128", (4096, 64, 64, 13), 128, 56, 10)
SCANS = Case(
    "512×512: RandomResizedCrop 256, bilinear rotation, normalise; batches of 32", (768, 512, 512, 1), 32, 256, 3
)
CASES = {"tiles": TILES, "scans": SCANS}
_DARKEST, _RISE = 4000, 40


def prepare(folder: Path) -> None:
    """Each in both layouts, so that every loader reads the one it prefers. The pixels tell what was done to them."""
    rng = np.random.default_rng(0)
    tiles = rng.integers(0, WHITE, TILES.stored, np.uint16)
    ramp = _DARKEST + _RISE * np.arange(SCANS.stored[2], dtype=np.uint16)
    for case, images in (("tiles", tiles), ("scans", np.broadcast_to(ramp[:, None], SCANS.stored))):
        np.save(folder / f"{case}-NHWC.npy", np.ascontiguousarray(images))
        np.save(folder / f"{case}-NCHW.npy", np.ascontiguousarray(images.transpose(0, 3, 1, 2)))


def _mapped(folder: Path, case: str, layout: str, mode: Any = "r") -> np.ndarray:
    """As a plain array, which is quicker to index than a numpy.memmap."""
    return np.asarray(np.load(folder / f"{case}-{layout}.npy", mmap_mode=mode))


def imfeed_loader(folder: Path, case: str, layout: str) -> Iterable[Any]:
    import imfeed
    from imfeed import transforms as T

    own, images = CASES[case], _mapped(folder, case, layout)
    dataset = imfeed.from_arrays(images, np.arange(len(images)), bit_depth="native", layout=layout)
    if own is TILES:
        transforms = [T.RandomCrop(own.side), T.RandomHorizontalFlip()]
    else:
        transforms = [T.RandomResizedCrop(own.side), T.RandomRotation(DEGREES, "bilinear")]
    transforms.append(T.Normalize(own.mean, own.std))
    return endless(imfeed.Loader(dataset, own.batch, transforms=transforms, shuffle=True, to="torch"))


def _through_torch(own: Case, augmented: Callable[[int], Any]) -> Iterable[Any]:
    """Workers send stored levels, which are normalised once for each batch."""
    batches = torch_loader.collated(lambda index: (augmented(index), index), own.stored[0], own.batch)
    return torch_loader.normalised(batches, np.float32(1 / (WHITE * own.std)), np.float32(-own.mean / own.std))


def torchvision(folder: Path, case: str) -> Iterable[Any]:
    """torch cannot flip uint16, so tiles pass as int16. It resizes floats, so only the crop of a scan is converted."""
    import torch
    from torchvision.transforms import v2

    own, images = CASES[case], torch.from_numpy(_mapped(folder, case, "NCHW", "c"))  # torch wants writable memory
    if own is TILES:
        augment, signed = v2.Compose([v2.RandomCrop(own.side), v2.RandomHorizontalFlip()]), images.view(torch.int16)
        return _through_torch(own, lambda index: augment(signed[index]).view(torch.uint16))
    crop, rotate = v2.RandomResizedCrop(own.side), v2.RandomRotation(DEGREES, v2.InterpolationMode.BILINEAR)

    def augmented(index: int) -> Any:
        part = v2.functional.crop(images[index], **crop.make_params([images[index]]))
        return rotate(v2.functional.resize(part.float(), crop.size))

    return _through_torch(own, augmented)


def albumentations(folder: Path, case: str) -> Iterable[Any]:
    """OpenCV resizes and rotates uint16 as it is, and does not antialias. Its batches stay interleaved."""
    import torch

    A, _ = albumentations_and_opencv()
    own, images = CASES[case], _mapped(folder, case, "NHWC", "c")
    if own is TILES:
        augment = A.Compose([A.RandomCrop(own.side, own.side), A.HorizontalFlip()])
    else:
        augment = A.Compose([A.RandomResizedCrop((own.side, own.side)), A.Rotate(DEGREES, p=1)])
    scale, bias = (
        torch.from_numpy(np.tile(np.float32(values), own.side))  # a whole row of them, which torch vectorises
        for values in (1 / (WHITE * own.std), -own.mean / own.std)
    )

    def sample(index: int) -> Any:
        return torch.from_numpy(np.ascontiguousarray(augment(image=images[index])["image"])), index

    floats = torch.empty((own.batch, own.side, own.side, own.stored[3]))
    for batch, labels in torch_loader.collated(sample, len(images), own.batch):
        floats.copy_(batch).flatten(2).mul_(scale).add_(bias)
        yield floats.permute(0, 3, 1, 2), labels


def _check_tiles(batch: np.ndarray, images: np.ndarray) -> None:
    """The tiles are noise, so that the bands of one pixel identify a tile and a place in it."""
    side, slack = TILES.side, images.shape[1] - TILES.side
    middles = {image[slack, slack].tobytes(): place for place, image in enumerate(images)}
    draws = set()
    for sample in TILES.levels(batch).round().astype(np.uint16):
        for direction, down, across in np.ndindex(2, slack + 1, slack + 1):
            crop = sample[:, ::-1] if direction else sample
            place = middles.get(crop[slack - down, slack - across].tobytes())
            if place is not None and np.array_equal(crop, images[place, down : down + side, across : across + side]):
                draws.add((direction, down, across))
                break
        else:
            raise ValueError("it holds an image that is no normalised crop of one in the data set")
    if len(draws) < len(batch) / 3 or len({direction for direction, *_ in draws}) < 2:
        raise ValueError("samples share their crop or flip")


def _check_scans(batch: np.ndarray) -> None:
    """The scans brighten evenly from left to right, so that a sample's slopes give its zoom and its angle."""
    low, high = SCANS.side // 4, SCANS.side * 3 // 4
    levels = SCANS.levels(batch)[..., 0]
    down, across = (levels[:, high, low] - levels[:, low, low], levels[:, low, high] - levels[:, low, low])
    widths = np.hypot(down, across) / (high - low) / _RISE * SCANS.side
    angles = np.degrees(np.arctan2(down, across))
    if widths.min() < 100 or widths.max() > SCANS.stored[2] + 5 or np.ptp(widths) < 100:
        raise ValueError("its crops are not of random sizes, or it is normalised otherwise")
    if np.abs(angles).max() > DEGREES + 1 or np.ptp(angles) < DEGREES or abs(levels.min()) > 1:
        raise ValueError("its samples are not rotated each by an angle of its own, with black corners")


def run(folder: Path, rounds: int) -> None:
    checks = {"tiles": lambda batch: _check_tiles(batch, _mapped(folder, "tiles", "NHWC")), "scans": _check_scans}
    for case, own in CASES.items():
        note(own.title)
        layouts = {"imfeed": "NHWC", "imfeed, planar": "NCHW"} if own is TILES else {"imfeed": "NHWC"}
        ours = [Contender(name, imfeed_loader, options={"case": case, "layout": at}) for name, at in layouts.items()]
        peers = [
            Contender("torchvision", torchvision, "torchvision", {"case": case}),
            Contender("Albumentations", albumentations, "albumentations", {"case": case}),
        ]
        shape = (own.batch, own.stored[3], own.side, own.side)
        turns: dict[str, Any] = {"seconds": 1.5, "drain": 2 * CORES + 4, "rest": 0.3}
        rates = race([*ours, *peers], folder, rounds, shape=shape, check=checks[case], **turns)
        if ran := [peer.name for peer in peers if peer.name in rates]:
            for name in layouts:
                compare(rates, name, max(ran, key=rates.__getitem__), at_least=own.target)
