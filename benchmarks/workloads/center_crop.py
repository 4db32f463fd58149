"""The photos as for validation: Resize 256, CenterCrop 224, normalise, float32, from the second epoch on."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks import release
from benchmarks.against import Comparison
from benchmarks.harness import CORES, Contender, compare, endless, race, temporary_home
from benchmarks.workloads import photos
from benchmarks.workloads.photos.files import BATCH, COUNT, MEAN, SIDE, STD, is_prepared

prepare = photos.prepare


def batches(folder: Path) -> Iterable[Any]:
    import imfeed
    from imfeed import transforms as T

    transforms = [T.Resize(256), T.CenterCrop(SIDE), T.Normalize(MEAN, STD)]
    loader = imfeed.Loader(photos.imfeed_dataset(folder), BATCH, transforms=transforms, layout="NCHW")
    return islice(endless(loader), COUNT // BATCH, None)


OURS = Contender("imfeed", batches)


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    if is_prepared(folder):
        contenders, shape = [OURS, release.contender(batches)], (BATCH, 3, SIDE, SIDE)
        rates = race(contenders, folder, rounds, shape=shape, seconds=1.5, drain=2 * CORES + 4, rest=0.5)
        compare(rates, "imfeed", "release", at_least=1.8)


def against(folder: Path, comparison: Comparison) -> None:
    if is_prepared(folder):
        comparison.rate(OURS, folder, seconds=1.2, drain=2 * CORES)
