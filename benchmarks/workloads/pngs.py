"""Folders of photos as 32×32 and 512×512 PNGs: shuffle, flip, normalise, float32."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import release
from benchmarks.against import Comparison
from benchmarks.harness import CORES, Contender, compare, race, temporary_home
from benchmarks.workloads.photos import files

DISTINCT = 24


class Size(NamedTuple):
    side: int
    files: int
    batch: int
    target: float


SIZES = (Size(32, 8192, 256, 3), Size(512, 256, 16, 2))


def prepare(folder: Path) -> None:
    images = [files.opened(path) for path in files.originals()[::4][:DISTINCT]]
    for size in SIZES if images else ():
        contents = [files.encoded(image.resize((size.side, size.side)), "PNG") for image in images]
        (inner := folder / "photos" / str(size.side)).mkdir(parents=True)
        for number in range(size.files):
            (inner / f"{number:04}.png").write_bytes(contents[number % len(contents)])


def batches(folder: Path, side: int, batch: int) -> Iterable[Any]:
    import imfeed
    from imfeed import transforms as T

    dataset = imfeed.load(folder / "photos" / str(side), "train")
    transforms = [T.RandomHorizontalFlip(), T.Normalize(files.MEAN, files.STD)]
    return imfeed.Loader(dataset, batch, transforms=transforms, shuffle=True, layout="NCHW").forever()


def _ours(size: Size) -> Contender:
    return Contender(f"imfeed, {size.side}×{size.side}", batches, options={"side": size.side, "batch": size.batch})


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    for size in SIZES if files.is_prepared(folder) else ():
        ours = _ours(size)
        theirs = release.contender(batches, ours.name.removeprefix("imfeed"), **ours.options)
        shape = (size.batch, 3, size.side, size.side)
        rates = race([ours, theirs], folder, rounds, shape=shape, seconds=1, drain=2 * CORES + 4, rest=0.4)
        compare(rates, ours.name, theirs.name, at_least=size.target)
        print()


def against(folder: Path, comparison: Comparison) -> None:
    for size in SIZES if files.is_prepared(folder) else ():
        comparison.rate(_ours(size), folder, seconds=1, drain=2 * CORES)
