"""DeiT's recipe on 2,048 JPEG files: RandomResizedCrop 224, RandAugment, erasing, MixUp or CutMix, batches of 64.

Both sides get the same objects of timm's, with bicubic filters. timm's loader runs with and without its prefetcher,
which mixes 8-bit images in the workers and normalises whole batches. Its workers have one long pass, so they never run
dry. Neither side repeats samples, since timm does that only on several ranks.
"""

import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.harness import CORES, Contender, compare, endless, race, temporary_home
from benchmarks.workloads import photos
from benchmarks.workloads.photos import BATCH, COUNT, SIDE, prepare

__all__ = ["prepare"]

RECIPE = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"}
MIXING = {"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "label_smoothing": 0.1, "num_classes": 1000}


def imfeed_loader(folder: Path, cached: bool = False) -> Iterable[Any]:
    """From the second epoch on, when every file has been seen."""
    import timm.data

    import imfeed

    transforms = [timm.data.create_transform(SIDE, is_training=True, **RECIPE), timm.data.Mixup(**MIXING)]
    dataset = photos.imfeed_dataset(folder, cached=cached)
    loader = imfeed.Loader(dataset, BATCH, transforms=transforms, shuffle=True, to="torch")
    return islice(endless(loader), COUNT // BATCH, None)


def timm_loader(folder: Path, prefetcher: bool) -> Iterable[Any]:
    import timm.data
    import torch

    torch.set_num_threads(1)  # the workers have the cores
    warnings.filterwarnings("ignore", "This DataLoader will create")
    dataset = timm.data.ImageDataset(str(folder / "photos"))
    dataset.reader.samples *= 100
    loader = timm.data.create_loader(
        dataset,
        SIDE,
        BATCH,
        is_training=True,
        num_workers=CORES,
        use_prefetcher=prefetcher,
        collate_fn=timm.data.FastCollateMixup(**MIXING) if prefetcher else None,
        device=torch.device("cpu"),
        **RECIPE,
    )
    mixup = timm.data.Mixup(**MIXING)
    return endless(loader) if prefetcher else (mixup(*batch) for batch in endless(loader))


OURS = [
    Contender("imfeed", imfeed_loader, "timm"),
    Contender("imfeed, cached", imfeed_loader, "timm", {"cached": True}),
]
PEERS = [
    Contender("timm", timm_loader, "timm", {"prefetcher": True}),
    Contender("timm, no prefetcher", timm_loader, "timm", {"prefetcher": False}),
]


@temporary_home()  # the decoded pixels take a gigabyte
def run(folder: Path, rounds: int) -> None:
    if photos.is_prepared(folder):
        shape = BATCH, 3, SIDE, SIDE
        rates = race([*OURS, *PEERS], folder, rounds, shape=shape, seconds=3, drain=2 * CORES + 4, rest=1.5)
        if ran := [peer.name for peer in PEERS if peer.name in rates]:
            for ours, target in zip(OURS, (3, 8), strict=True):
                compare(rates, ours.name, max(ran, key=rates.__getitem__), at_least=target)
