"""60,000 × 28×28: shuffle, normalise, float32, batches of 128."""

import struct
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import checks, limit, peers
from benchmarks.against import Comparison
from benchmarks.harness import LIMIT, Contender, compare, endless, race

COUNT, BATCH, MEAN, STD = 60_000, 128, 0.1307, 0.3081
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def prepare(folder: Path) -> None:
    rng = np.random.default_rng(0)
    (folder / IMAGES).write_bytes(struct.pack(">4I", 0x803, COUNT, 28, 28) + rng.bytes(COUNT * 784))
    (folder / LABELS).write_bytes(struct.pack(">2I", 0x801, COUNT) + rng.integers(0, 10, COUNT, np.uint8).tobytes())


def arrays(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    images = np.fromfile(folder / IMAGES, np.uint8, offset=16).reshape(-1, 1, 28, 28)
    return images, np.fromfile(folder / LABELS, np.uint8, offset=8).astype(np.int64)


def tensors(folder: Path) -> Iterable[Any]:
    import torch

    return map(torch.from_numpy, arrays(folder))


def casting(folder: Path) -> Iterable[Any]:
    return limit.casting(arrays(folder)[0], BATCH)


def imfeed_torch(folder: Path) -> Iterable[Any]:
    import imfeed

    transforms = [imfeed.transforms.Normalize(MEAN, STD)]
    return endless(imfeed.Loader(imfeed.load(folder, "train"), BATCH, transforms=transforms, shuffle=True, to="torch"))


def tuned_torch(folder: Path) -> Iterable[Any]:
    """index_select from a copy that was normalised beforehand."""
    import torch

    images, labels = tensors(folder)
    images = (images / 255 - MEAN) / STD
    while True:
        order = torch.randperm(COUNT)
        for chosen, targets in zip(order.split(BATCH), labels[order].split(BATCH), strict=True):
            yield images.index_select(0, chosen), targets


def data_loader(folder: Path) -> Iterable[Any]:
    """A DataLoader that fetches whole batches, not sample by sample."""
    from torch.utils import data

    samples = data.TensorDataset(*tensors(folder))
    batches = data.BatchSampler(data.RandomSampler(samples), BATCH, drop_last=False)
    for images, labels in endless(data.DataLoader(samples, batch_size=None, sampler=batches)):
        yield images.float().mul_(1 / (255 * STD)).sub_(MEAN / STD), labels


def normalised(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    images, labels = arrays(folder)
    return (images / np.float32(255) - MEAN) / STD, labels


def numpy_steps(folder: Path) -> peers.Step:
    """Tuned torch's way in NumPy."""
    (images, labels), order = normalised(folder), peers.shuffled(COUNT, BATCH)
    return lambda step: (images.take(chosen := order(step), 0), labels.take(chosen))


def grain(folder: Path) -> Iterable[Any]:
    return peers.through_grain(numpy_steps(folder))


def spdl(folder: Path) -> Iterable[Any]:
    return peers.through_spdl(numpy_steps(folder), threads=1)


def convert_for_ffcv(folder: Path) -> None:
    """Normalised beforehand, since FFCV's own transform takes only RGB."""
    from ffcv.fields import NDArrayField

    peers.write_for_ffcv(folder, NDArrayField(np.dtype(np.float32), (1, 28, 28)), *normalised(folder))


def ffcv(folder: Path) -> Iterable[Any]:
    from ffcv.fields.decoders import NDArrayDecoder

    return peers.through_ffcv(folder, [NDArrayDecoder()], COUNT, BATCH)


OURS = Contender("imfeed", imfeed_torch, "torch")


def run(folder: Path, rounds: int) -> None:
    contenders = [
        OURS,
        Contender(LIMIT, casting),
        Contender("tuned torch", tuned_torch, "torch"),
        Contender("torch's DataLoader, batched", data_loader, "torch"),
        Contender("Grain over NumPy", grain, "grain"),
        Contender("SPDL over NumPy", spdl, "spdl"),
        Contender("FFCV", ffcv, "ffcv", convert=convert_for_ffcv),
    ]
    check = partial(checks.whole_images, images=arrays(folder)[0].transpose(0, 2, 3, 1), mean=MEAN, std=STD)
    rates = race(contenders, folder, rounds, shape=(BATCH, 1, 28, 28), check=check)
    compare(rates, "imfeed", "tuned torch", at_least=1.5)
    compare(rates, "imfeed", LIMIT)


def against(folder: Path, comparison: Comparison) -> None:
    comparison.rate(OURS, folder)
