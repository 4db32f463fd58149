"""2,048 JPEG files: shuffle, RandomResizedCrop 224 with antialiasing, flip, normalise, float32, batches of 64."""

from collections.abc import Iterable
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

from benchmarks import checks, limit
from benchmarks.against import Comparison
from benchmarks.harness import CORES, LIMIT, Contender, compare, endless, race, temporary_home
from benchmarks.workloads.photos import others
from benchmarks.workloads.photos.files import (
    BATCH,
    BIAS,
    COUNT,
    MEAN,
    SCALE,
    SIDE,
    STD,
    is_prepared,
    labelled_files,
    prepare,
)

__all__ = ["BIAS", "SCALE", "prepare"]  # for the command and for other workloads


def imfeed_dataset(folder: Path, *, cached: bool = False) -> Any:
    import imfeed

    dataset = imfeed.load(folder / "photos", "train")
    return dataset.cache() if cached else dataset


def imfeed_loader(dataset: Any, **options: Any) -> Iterable[Any]:
    import imfeed
    from imfeed import transforms as T

    transforms = [T.RandomResizedCrop(SIDE), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
    return endless(imfeed.Loader(dataset, BATCH, transforms=transforms, shuffle=True, layout="NCHW", **options))


def imfeed_uncached(folder: Path) -> Iterable[Any]:
    """From the second epoch on, when a file is decoded only as far down as its crop reaches."""
    return islice(imfeed_loader(imfeed_dataset(folder)), COUNT // BATCH, None)


def imfeed_first_epochs(folder: Path) -> Iterable[Any]:
    """Opened anew for each epoch, so that every file is decoded whole."""
    for seed in count():
        yield from islice(imfeed_loader(imfeed_dataset(folder), seed=seed), COUNT // BATCH)


def imfeed_cached(folder: Path) -> Iterable[Any]:
    return imfeed_loader(imfeed_dataset(folder, cached=True))


def decoding(folder: Path) -> Iterable[Any]:
    return limit.decoding([path for path, _ in labelled_files(folder)])


def both_ways(name: str, batches: Any, needs: str, remark: str = "") -> list[Contender]:
    return [
        Contender(name + remark, batches, needs, {"antialias": True}),
        Contender(f"{name}, no antialiasing", batches, needs, {"antialias": False}),
    ]


OURS = [
    Contender("imfeed", imfeed_uncached),
    Contender("imfeed, first epoch", imfeed_first_epochs),
    Contender("imfeed, cached", imfeed_cached),
]
PEERS = [
    Contender("MLX-data", others.mlx_data, "mlx"),
    Contender("torchvision", others.torchvision, "torchvision"),
    *both_ways("tf.data", others.tf_data, "tensorflow"),
    *both_ways("DALI", others.dali, "nvidia.dali"),
    *both_ways("Grain", others.grain, "grain", ", box filter"),
    *both_ways("SPDL", others.spdl, "spdl", ", box filter"),
    Contender("FFCV, box filter", others.ffcv, "ffcv", convert=others.convert_for_ffcv),
]


@temporary_home()  # the decoded pixels take a gigabyte
def run(folder: Path, rounds: int) -> None:
    if not is_prepared(folder):
        return
    contenders = [*OURS, Contender(LIMIT, decoding), *PEERS]
    shape, check = (BATCH, 3, SIDE, SIDE), partial(checks.resized_crops, mean=MEAN, std=STD)
    # A queue holds up to two batches a core, and a core takes about 0.15 s to make one.
    rates = race(contenders, folder, rounds, shape=shape, check=check, seconds=1.5, drain=2 * CORES + 4, rest=0.5)
    # The limit decodes whole files, as imfeed does only in its first epoch. So both are held to the targets.
    for ours in ("imfeed", "imfeed, first epoch"):
        compare(rates, ours, LIMIT, at_least=0.9)
        if ran := [peer.name for peer in PEERS if peer.name in rates]:
            compare(rates, ours, max(ran, key=rates.__getitem__), at_least=1)
    compare(rates, "imfeed", "MLX-data", at_least=1.15)
    compare(rates, "imfeed", "torchvision", at_least=1.5)
    compare(rates, "imfeed, cached", "torchvision", at_least=8)


def against(folder: Path, comparison: Comparison) -> None:
    if is_prepared(folder):
        for contender in OURS:
            comparison.rate(contender, folder, seconds=1.2, drain=2 * CORES)
