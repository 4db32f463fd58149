"""Three training recipes: TrivialAugment and SimCLR on CIFAR, and RandAugment with MixUp on cached photos.

Each recipe has a folder of its name, which tells a contender what to run. The peers augment 8-bit images in persistent
workers, erase with the mean colour, and make floats once for each batch. They get the photos decoded already, as imfeed
does. Albumentations has neither policy, so it chooses among its own transforms, with the same operations and strengths.
"""

import pickle
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import torch_loader
from benchmarks.against import Comparison
from benchmarks.harness import CORES, Contender, compare, endless, race, temporary_home
from benchmarks.peers import albumentations_and_opencv
from benchmarks.workloads import cifar, photos

TRIVIAL, SIMCLR, RAND = "TrivialAugment", "SimCLR", "RandAugment"
TARGETS = {TRIVIAL: 15, SIMCLR: 10, RAND: 4}
PHOTO_COUNT, MIXUP_ALPHA, JITTER = 1024, 0.2, (0.4, 0.4, 0.4, 0.1)


def prepare(folder: Path) -> None:
    from PIL import Image

    for name in TARGETS:
        (folder / name).mkdir()
    cifar.prepare(folder / TRIVIAL)
    cifar.prepare(folder / SIMCLR)
    photos.prepare(folder / RAND, PHOTO_COUNT)
    if (folder / RAND / "photos").exists():
        index = []
        with (folder / RAND / "decoded").open("wb") as file:
            for path, label in photos.labelled_files(folder / RAND):
                with Image.open(path) as photo:
                    index.append((file.tell(), (photo.height, photo.width, 3), label))
                    file.write(photo.convert("RGB").tobytes())
        (folder / RAND / "index").write_bytes(pickle.dumps(index))


def workload(recipe: str) -> Any:
    return photos if recipe == RAND else cifar


def steps(T: Any, recipe: str) -> list[Any]:
    """Those before normalising. imfeed and torchvision spell them alike."""
    flip = T.RandomHorizontalFlip()
    if recipe == TRIVIAL:
        return [T.RandomCrop(32, padding=4), flip, T.TrivialAugmentWide()]
    if recipe == SIMCLR:
        return [T.RandomResizedCrop(32), flip, T.RandomApply([T.ColorJitter(*JITTER)], 0.8), T.RandomGrayscale(0.2)]
    return [T.RandomResizedCrop(photos.SIDE), flip, T.RandAugment()]


def imfeed_loader(folder: Path) -> Iterable[Any]:
    import imfeed
    from imfeed import transforms as T

    recipe, work = folder.name, workload(folder.name)
    dataset = photos.imfeed_dataset(folder, cached=True) if recipe == RAND else imfeed.load(folder, "train")
    transforms = [*steps(T, recipe), T.Normalize(work.MEAN, work.STD)]
    transforms = [T.Views(transforms, transforms)] if recipe == SIMCLR else [*transforms, T.RandomErasing()]
    transforms += [T.MixUp(MIXUP_ALPHA)] * (recipe == RAND)
    for image, label in endless(imfeed.Loader(dataset, work.BATCH, transforms=transforms, shuffle=True, to="torch")):
        yield (*image, label) if recipe == SIMCLR else (image, label)


def decoded(folder: Path) -> tuple[Sequence[np.ndarray], Sequence[int]]:
    if folder.name != RAND:
        images, labels = cifar.arrays(folder, interleaved=True)
        return images, labels.tolist()
    pixels, index = np.memmap(folder / "decoded", mode="c"), pickle.loads((folder / "index").read_bytes())
    return [np.ndarray(shape, np.uint8, pixels, start) for start, shape, _ in index], [label for *_, label in index]


def mean_colour(recipe: str) -> list[int]:
    return [round(255 * mean) for mean in workload(recipe).MEAN]


def peer_loader(folder: Path, augment: Callable[[np.ndarray], Any]) -> Iterable[Any]:
    """`augment` takes an H×W×C array and gives a C×H×W uint8 tensor."""
    import torch

    recipe, work = folder.name, workload(folder.name)
    images, labels = decoded(folder)

    def sample(index: int) -> tuple[Any, ...]:
        return *(augment(images[index]) for _ in range(1 + (recipe == SIMCLR))), labels[index]

    scale, bias = (torch.from_numpy(values).view(3, 1, 1) for values in (work.SCALE, work.BIAS))
    one_hot, rng = torch.eye(max(labels) + 1), np.random.default_rng(0)
    for *views, targets in torch_loader.collated(sample, len(labels), work.BATCH):
        floats = [view.float() for view in views]
        if recipe == RAND:
            share, targets = rng.beta(MIXUP_ALPHA, MIXUP_ALPHA), one_hot[targets]
            floats[0].mul_(share).add_(views[0].roll(1, 0), alpha=1 - share)
            targets = targets.lerp(targets.roll(1, 0), 1 - share)
        yield *(view.mul_(scale).add_(bias) for view in floats), targets


def torchvision_tensors(folder: Path) -> Iterable[Any]:
    import torch
    from torchvision.transforms import v2

    erasing = [v2.RandomErasing(value=mean_colour(folder.name))] * (folder.name != SIMCLR)
    augment = v2.Compose(steps(v2, folder.name) + erasing)
    return peer_loader(folder, lambda image: augment(torch.from_numpy(image).permute(2, 0, 1)))


def torchvision_pillow(folder: Path) -> Iterable[Any]:
    from PIL import Image
    from torchvision import transforms as v1

    erasing = [v1.RandomErasing(value=mean_colour(folder.name), inplace=True)] * (folder.name != SIMCLR)
    return peer_loader(folder, v1.Compose([Image.fromarray, *steps(v1, folder.name), v1.PILToTensor(), *erasing]))


def albumentations_menu(A: Any, shear: float, shift: int, degrees: float, change: float, bits: int) -> Any:
    def moved(**amounts: Any) -> Any:
        return A.Affine(**amounts, interpolation=0, p=1)

    angle, still, factors = np.degrees(np.arctan(shear)), (0, 0), (1 - change, 1 + change)
    return A.OneOf(
        [
            A.NoOp(p=1),
            moved(shear={"x": (-angle, angle), "y": still}),
            moved(shear={"x": still, "y": (-angle, angle)}),
            moved(translate_px={"x": (-shift, shift), "y": still}),
            moved(translate_px={"x": still, "y": (-shift, shift)}),
            A.Rotate(degrees, interpolation=0, p=1),
            A.MultiplicativeNoise(factors, p=1),
            A.ColorJitter(0, 0, factors, 0, p=1),
            A.RandomBrightnessContrast(0, change, p=1),
            A.Sharpen((0, change), p=1),
            A.Posterize((bits, 7), p=1),
            A.Solarize((0, 1), p=1),
            A.AutoContrast(method="pil", p=1),
            A.Equalize(p=1),
        ],
        p=1,
    )


def albumentations(folder: Path) -> Iterable[Any]:
    import torch

    A, _ = albumentations_and_opencv()
    flip, erasing = A.HorizontalFlip(), A.Erasing(fill=tuple(mean_colour(folder.name)))
    if folder.name == TRIVIAL:
        chain = [A.Pad(4), A.RandomCrop(32, 32), flip, albumentations_menu(A, 0.99, 32, 135, 0.99, 2), erasing]
    elif folder.name == SIMCLR:
        chain = [A.RandomResizedCrop((32, 32)), flip, A.ColorJitter(*JITTER, p=0.8), A.ToGray(p=0.2)]
    else:  # its default resize does not antialias, which is in its favour
        menus = [albumentations_menu(A, 0.09, 30, 9, 0.27, 7) for _ in range(2)]
        chain = [A.RandomResizedCrop((photos.SIDE, photos.SIDE)), flip, *menus, erasing]
    augment = A.Compose(chain)
    return peer_loader(
        folder, lambda image: torch.from_numpy(np.ascontiguousarray(augment(image=image)["image"])).permute(2, 0, 1)
    )


CONTENDERS = [
    Contender("imfeed", imfeed_loader, "torch"),
    Contender("torchvision on tensors", torchvision_tensors, "torchvision"),
    Contender("torchvision on Pillow images", torchvision_pillow, "torchvision"),
    Contender("Albumentations", albumentations, "albumentations"),
]


def run_recipe(folder: Path, rounds: int) -> None:
    print(f"### {folder.name}\n")
    if folder.name == RAND and not photos.is_prepared(folder):
        return
    side = photos.SIDE if folder.name == RAND else 32
    shape, drain = (workload(folder.name).BATCH, 3, side, side), 2 * CORES + 2
    rates = race(CONTENDERS, folder, rounds, shape=shape, seconds=1.5, drain=drain, rest=1)
    if peers := [name for name in rates if name != "imfeed"]:
        compare(rates, "imfeed", max(peers, key=rates.__getitem__), at_least=TARGETS[folder.name])
    print()


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    for name in TARGETS:
        run_recipe(folder / name, rounds)


def against(folder: Path, comparison: Comparison) -> None:
    for name in TARGETS:
        if name != RAND or photos.is_prepared(folder / name):
            contender = Contender(f"imfeed, {name}", imfeed_loader, "torch")
            comparison.rate(contender, folder / name, seconds=1, drain=2 * CORES + 2)
