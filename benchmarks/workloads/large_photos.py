"""12-megapixel photos of about 3 MB: the photos workload exactly and at reduced scale, and memory among thumbnails."""

import os
from collections.abc import Iterable
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

from benchmarks import release
from benchmarks.against import Comparison
from benchmarks.harness import (
    CORES,
    Contender,
    Running,
    compare,
    in_a_process,
    note,
    race,
    table,
    taking_part,
    temporary_home,
)
from benchmarks.workloads import photos
from benchmarks.workloads.photos import files

COUNT, BATCH, DISTINCT = 64, 8, 4
WIDTH, HEIGHT, TILES, FILE_BYTES = 4000, 3000, 5, 3e6
THUMBNAILS = 2048


def _mosaic(tiles: Iterable[Path]) -> bytes:
    """One enlarged photo would be much smoother, and so quicker to decode, than what a camera takes."""
    from PIL import Image

    image, size = Image.new("RGB", (WIDTH, HEIGHT)), (WIDTH // TILES, HEIGHT // TILES)
    for (row, column), path in zip(product(range(TILES), repeat=2), tiles, strict=False):
        image.paste(files.opened(path).resize(size), (column * size[0], row * size[1]))
    tries = (files.encoded(image, "JPEG", quality=quality, subsampling="4:2:0") for quality in range(88, 97, 2))
    return min(tries, key=lambda content: abs(len(content) - FILE_BYTES))


def prepare(folder: Path) -> None:
    if not files.originals():
        return
    tiles = cycle(files.originals())
    for number in range(DISTINCT):
        (folder / f"large-{number}").write_bytes(_mosaic(tiles))
    (folder / "small").write_bytes(files.encoded(files.opened(next(tiles)).resize((64, 48)), "JPEG"))
    large = [folder / f"large-{number % DISTINCT}" for number in range(COUNT)]
    # The large ones lie together, as one camera's files do, where a few evenly spread probes miss them.
    mixed = [folder / "small"] * 8 + large + [folder / "small"] * (THUMBNAILS - 8)
    for name, contents in (("photos", large), ("mixed", mixed)):
        (folder / name / "class").mkdir(parents=True)
        for number, content in enumerate(contents):
            os.link(content, folder / name / "class" / f"{number:04}.jpg")


def batches(folder: Path, **options: Any) -> Iterable[Any]:
    """From the second epoch on."""
    import imfeed

    dataset = imfeed.load(folder / "photos", "train", **options)
    return islice(photos.imfeed_loader(dataset, BATCH), COUNT // BATCH, None)


def among_thumbnails(folder: Path) -> Iterable[Any]:
    import imfeed
    from imfeed import transforms as T

    return imfeed.Loader(imfeed.load(folder / "mixed", "train"), 64, transforms=[T.Resize((64, 64))]).forever()


def reduced_error(folder: Path) -> tuple[float, float]:
    """The mean and the largest difference from exact decoding, in levels, over the same crops."""
    import numpy as np

    exact, reduced = (
        np.concatenate([np.array(batch[0]) for batch in islice(batches(folder, reduced_decoding=each), 4)])
        for each in (False, True)
    )
    levels = np.abs(exact - reduced) / files.SCALE[:, np.newaxis, np.newaxis]
    return float(levels.mean()), float(levels.max())


EXACT, MIXED = Contender("imfeed", batches), Contender("imfeed, among thumbnails", among_thumbnails)
REDUCED = Contender("imfeed, reduced", batches, options={"reduced_decoding": True})


def _peak_megabytes(contender: Contender, folder: Path) -> float:
    with Running(contender, folder) as running:
        running.rate(least=(THUMBNAILS + COUNT) // 64)
        return running.peak_megabytes


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    if not files.is_prepared(folder):
        return
    contenders, shape = [EXACT, REDUCED, release.contender(batches)], (BATCH, 3, files.SIDE, files.SIDE)
    rates = race(contenders, folder, rounds, shape=shape, seconds=1.5, drain=2 * CORES + 2, rest=0.8)
    note(f"mean file size: {sum(each.stat().st_size for each in folder.glob('large-*')) / DISTINCT / 1e6:.1f} MB")
    compare(rates, EXACT.name, "release", at_least=2.3)
    compare(rates, REDUCED.name, "release", at_least=4)
    if REDUCED.name in rates:
        mean, largest = in_a_process(reduced_error, folder)
        note(f"error of reduced decoding, in levels of 255: mean {mean:.2f}, largest {largest:.0f}")
    loaders = taking_part([MIXED, release.contender(among_thumbnails, ", among thumbnails")])
    print()
    table(("Loader", "Peak MB"), [(each.name, f"{_peak_megabytes(each, folder):,.0f}") for each in loaders])


def against(folder: Path, comparison: Comparison) -> None:
    if files.is_prepared(folder):
        comparison.rate(EXACT, folder, seconds=1.2, drain=2 * CORES)
