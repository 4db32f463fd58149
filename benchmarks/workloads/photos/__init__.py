"""2,048 JPEG files: shuffle, RandomResizedCrop 224 with antialiasing, flip, normalise, float32, batches of 64."""

import os
import tempfile
from collections.abc import Iterable
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

from benchmarks import checks, limit, release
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


def imfeed_loader(dataset: Any, batch: int = BATCH, **options: Any) -> Iterable[Any]:
    import imfeed
    from imfeed import transforms as T

    transforms = [T.RandomResizedCrop(SIDE), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
    return endless(imfeed.Loader(dataset, batch, transforms=transforms, shuffle=True, layout="NCHW", **options))


def imfeed_uncached(folder: Path) -> Iterable[Any]:
    """From the second epoch on, when every file has been seen."""
    return islice(imfeed_loader(imfeed_dataset(folder)), COUNT // BATCH, None)


def imfeed_first_epochs(folder: Path) -> Iterable[Any]:
    """Opened anew for each epoch, with an IMFEED_HOME that holds the kernels and no index."""
    kernels = Path(os.environ["IMFEED_HOME"], "kernels")
    kernels.mkdir(parents=True, exist_ok=True)
    for seed in count():
        os.environ["IMFEED_HOME"] = home = tempfile.mkdtemp(dir=folder)
        Path(home, "kernels").symlink_to(kernels)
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
]
CACHED = Contender("imfeed, cached", imfeed_cached)
PEERS = [
    Contender("MLX-data", others.mlx_data, "mlx"),
    Contender("torchvision", others.torchvision, "torchvision"),
    Contender("torchcodec", others.torchcodec, "torchcodec"),
    *both_ways("tf.data", others.tf_data, "tensorflow"),
    *both_ways("DALI", others.dali, "nvidia.dali"),
    *both_ways("Grain", others.grain, "grain", ", box filter"),
    *both_ways("SPDL", others.spdl, "spdl", ", box filter"),
    Contender("FFCV, box filter", others.ffcv, "ffcv", convert=others.convert_for_ffcv),
]
RELEASE = [release.contender(imfeed_uncached), release.contender(imfeed_first_epochs, ", first epoch")]


def race_to_targets(folder: Path, rounds: int, further: list[Contender]) -> dict[str, float]:
    """imfeed against the release and the peers, in the first epoch and in later ones."""
    shape, check = (BATCH, 3, SIDE, SIDE), partial(checks.resized_crops, mean=MEAN, std=STD)
    contenders = [*OURS, *further, *RELEASE, *PEERS]
    # A queue holds up to two batches a core, and a core takes about 0.15 s to make one.
    rates = race(contenders, folder, rounds, shape=shape, check=check, seconds=1.5, drain=2 * CORES + 4, rest=0.5)
    if ran := [peer.name for peer in PEERS if peer.name in rates]:
        fastest = max(ran, key=rates.__getitem__)
        compare(rates, "imfeed", fastest, at_least=3)
        compare(rates, "imfeed, first epoch", fastest, at_least=1)
    compare(rates, "imfeed", "release", at_least=2.3)
    compare(rates, "imfeed, first epoch", "release, first epoch", at_least=1.5)
    return rates


@temporary_home()  # the decoded pixels take a gigabyte
def run(folder: Path, rounds: int) -> None:
    if is_prepared(folder):
        rates = race_to_targets(folder, rounds, [CACHED, Contender(LIMIT, decoding)])
        for ours in OURS:
            compare(rates, ours.name, LIMIT, at_least=0.9)
        compare(rates, CACHED.name, "torchvision", at_least=8)


def against(folder: Path, comparison: Comparison) -> None:
    if is_prepared(folder):
        for contender in (*OURS, CACHED):
            comparison.rate(contender, folder, seconds=1.2, drain=2 * CORES)
