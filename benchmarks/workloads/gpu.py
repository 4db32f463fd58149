"""50,000 × 3×32×32 to a CUDA GPU: shuffle, reflect by 4, crop, flip, normalise, float16 channels_last, batches of 512.

The contenders share one process, and a turn is whole epochs up to a synchronisation, since GPU work is only queued.
"""

import gc
import importlib.util
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks.harness import compare, rate_table
from benchmarks.workloads import cifar, gpu_streaming

BATCH, PADDING = 512, 4
Epoch = Callable[[], Iterable[Any]]


def lacking() -> str | None:
    if not importlib.util.find_spec("torch"):
        return "torch is not installed"
    import torch

    return None if torch.cuda.is_available() else "torch finds no CUDA GPU"


def prepare(folder: Path) -> None:
    if not lacking():
        cifar.prepare(folder)


def imfeed_epochs(folder: Path, device: str) -> Epoch:
    import imfeed
    from imfeed import transforms as T

    crop = T.RandomCrop(32, padding=PADDING, padding_mode="reflect")
    loader = imfeed.Loader(
        imfeed.load(folder, "train"),
        BATCH,
        transforms=[crop, T.RandomHorizontalFlip(), T.Normalize(cifar.MEAN, cifar.STD)],
        shuffle=True,
        to="torch",
        dtype="float16",
        layout="channels_last",
        device=device,
    )
    print(loader.explain(), end="\n\n")
    return loader.__iter__


def normaliser(device: str) -> Callable[[Any], Any]:
    import torch

    scale, bias = (torch.from_numpy(each).to(device).half().view(3, 1, 1) for each in (cifar.SCALE, cifar.BIAS))
    return lambda images: images.to(torch.float16, memory_format=torch.channels_last).mul_(scale).add_(bias)


def resident_torch(folder: Path, device: str) -> Epoch:
    """In the style of cifar10-airbench: normalised and padded once, cropped whole each epoch, indexed for each batch.

    As there, the images get one random flip at the start, and all are mirrored in every other epoch.
    """
    import torch

    images, labels = (torch.from_numpy(array).to(device) for array in cifar.arrays(folder))
    images, count, shifts = normaliser(device)(images), len(labels), range(2 * PADDING + 1)
    images = torch.where(torch.rand(count, 1, 1, 1, device=device) < 0.5, images.flip(3), images)
    padded, mirrored = torch.nn.functional.pad(images, (PADDING,) * 4, "reflect"), False

    def cropped() -> Any:
        down, across = torch.randint(len(shifts), (2, count), device=device)
        rows, crops = (
            torch.empty((count, 3, 32, width), dtype=padded.dtype, device=device, memory_format=torch.channels_last)
            for width in (padded.shape[3], 32)
        )
        for shift in shifts:
            chosen = down == shift
            rows[chosen] = padded[chosen, :, shift : shift + 32]
        for shift in shifts:
            chosen = across == shift
            crops[chosen] = rows[chosen, :, :, shift : shift + 32]
        return crops

    def epoch() -> Iterable[Any]:
        nonlocal mirrored
        crops, mirrored = cropped().flip(3) if mirrored else cropped(), not mirrored
        for chosen in torch.randperm(count, device=device).split(BATCH):
            yield crops[chosen], labels[chosen]

    return epoch


def torchvision_epochs(folder: Path, device: str) -> Epoch:
    """Persistent workers augment each 8-bit image. Batches are pinned, and become floats on the GPU."""
    import torch
    from torchvision.transforms import v2

    images, labels = map(torch.from_numpy, cifar.arrays(folder))
    augment = v2.Compose([v2.RandomCrop(32, padding=PADDING, padding_mode="reflect"), v2.RandomHorizontalFlip()])
    loader = torch.utils.data.DataLoader(
        Augmented(images, labels, augment),
        BATCH,
        shuffle=True,
        num_workers=min(len(os.sched_getaffinity(0)), 16) if hasattr(os, "sched_getaffinity") else 4,
        persistent_workers=True,
        pin_memory=device != "cpu",
    )
    normalise = normaliser(device)

    def epoch() -> Iterable[Any]:
        for batch, targets in loader:
            yield normalise(batch.to(device, non_blocking=True)), targets.to(device, non_blocking=True)

    return epoch


class Augmented:
    def __init__(self, images: Any, labels: Any, augment: Any) -> None:
        self._images, self._labels, self._augment = images, labels, augment

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self._augment(self._images[index]), int(self._labels[index])


def rate(epoch: Epoch, seconds: float) -> float:
    """Samples per second, over at least one epoch."""
    import torch

    torch.cuda.synchronize()
    started, samples = time.perf_counter(), 0
    while not samples or time.perf_counter() - started < seconds:
        samples += sum(len(images) for images, _ in epoch())
    torch.cuda.synchronize()
    return samples / (time.perf_counter() - started)


def warmed_up(make: Callable[[Path, str], Epoch], folder: Path, device: str) -> tuple[Epoch, float]:
    """The contender after two epochs, and the most megabytes that its tensors held on the device during them."""
    import torch

    gc.collect()
    before = torch.cuda.memory_allocated()
    epoch = make(folder, device)
    torch.cuda.reset_peak_memory_stats()
    for _ in range(2):
        shapes = [(*images.shape, images.dtype) for images, _ in epoch()]
        if shapes[0] != (BATCH, 3, 32, 32, torch.float16) or sum(shape[0] for shape in shapes) != cifar.COUNT:
            raise RuntimeError(f"{make.__name__} gives {len(shapes)} batches of {shapes[0]}, which is not the task.")
    return epoch, (torch.cuda.max_memory_allocated() - before) / 1e6


def run(folder: Path, rounds: int, device: str = "cuda") -> None:
    if reason := lacking():
        print(f"Left out, since {reason}.")
        return
    import torch

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    makers = {"imfeed": imfeed_epochs, "GPU-resident torch": resident_torch, "torchvision": torchvision_epochs}
    if not importlib.util.find_spec("torchvision"):
        print("Left out: torchvision, since it is not installed.")
        del makers["torchvision"]
    epochs, megabytes = {}, {}
    for name, make in makers.items():
        epochs[name], megabytes[name] = warmed_up(make, folder, device)
    turns = [{name: rate(epoch, 0.6) for name, epoch in epochs.items()} for _ in range(rounds)]
    rates = {name: [turn[name] for turn in turns] for name in epochs}
    medians = rate_table(rates, "Peak device MB", megabytes)
    compare(medians, "imfeed", "GPU-resident torch", at_least=2)
    memory = {f"{name}'s device memory": figure for name, figure in megabytes.items()}
    compare(memory, "imfeed's device memory", "GPU-resident torch's device memory", at_most=0.5)
    print()
    gpu_streaming.run(rounds, device, rate)
