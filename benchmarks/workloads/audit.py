"""`imfeed.check`: planted copies in CIFAR-10, all of Fashion-MNIST, and ten times the data.

It needs Debian's dataset-fashion-mnist, and CIFAR-10 or a part of it: ../shared/data/cifar, or else a copy that
`imfeed.load` finds. What lacks its data is left out.
"""

import gzip
import io
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

import imfeed
from benchmarks.against import Comparison
from benchmarks.harness import compare, table

CIFAR = Path(__file__).parents[3] / "shared/data/cifar/cifar-10-python-subset.tar.gz"
FASHION = Path("/usr/share/datasets/fashion-mnist")
PLANTED, FEW, MANY = 500, 10_000, 100_000


def recompressed(image: np.ndarray, quality: int = 85) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def resized(image: np.ndarray, *sides: int) -> np.ndarray:
    pillow_image = Image.fromarray(image)
    for side in sides:
        pillow_image = pillow_image.resize((side, side), Image.Resampling.BILINEAR)
    return np.asarray(pillow_image)


COPIES = {  # with the share that must be found
    "exact": (np.copy, 1.0),
    "mirrored": (np.fliplr, 0.96),
    "JPEG at quality 85": (recompressed, 0.96),
    "mirrored, then JPEG at 85": (lambda image: recompressed(np.fliplr(image)), 0.96),
    "JPEG at 50": (lambda image: recompressed(image, 50), None),
    "resized to 64": (lambda image: resized(image, 64), 0.96),
    "resized to 16": (lambda image: resized(image, 16), 0.96),
    "resized to 24 and back": (lambda image: resized(image, 24, 32), 0.96),
    "resized to 16 and back": (lambda image: resized(image, 16, 32), None),
}


def prepare(folder: Path) -> None:
    """Smooth random images, whose sketches crowd together more than those of white noise."""
    rng = np.random.default_rng(0)
    images = np.lib.format.open_memmap(folder / "unrelated.npy", "w+", np.uint8, (MANY, 32, 32, 3))
    for start in range(0, MANY, FEW):
        coarse = rng.integers(0, 240, (FEW, 4, 4, 3), np.uint8)
        images[start : start + FEW] = coarse.repeat(8, 1).repeat(8, 2) + rng.integers(0, 16, (FEW, 32, 32, 3), np.uint8)
    images.flush()


def recall() -> None:
    try:
        data = imfeed.load(CIFAR if CIFAR.exists() else "cifar10", download=False)
        train, others = data["train"].take(4000), data["test"].take(1000)
    except FileNotFoundError:
        print("Left out: planted copies, since CIFAR-10 was not found.")
        return
    originals, rows = train.split(PLANTED)[1].arrays()[0], []
    for name, (copy, target) in COPIES.items():
        test = imfeed.concat([imfeed.from_arrays(np.stack([copy(image) for image in originals])), others])
        leaks = imfeed.check({"train": train, "test": test}).leaks["test"]
        found, flagged = (leaks < PLANTED).sum() / PLANTED, (leaks >= PLANTED).sum() / len(others)
        verdict = "" if target is None else "met" if found >= target and flagged <= 0.015 else "MISSED"
        rows.append((name, f"{found:.1%}", f"{flagged:.1%}", verdict and f"{target:.0%} and 1.5%: {verdict}"))
    table(("Copies", "Found", "Other test images flagged", "Target"), rows)


def timed(works: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Print and return the median seconds of each, taken in turns."""
    seconds: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            started = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    rows = [(name, f"{medians[name]:.2f}", f"{min(each):.2f} to {max(each):.2f}") for name, each in seconds.items()]
    table(("Work", "Seconds", "Fastest and slowest turn"), rows)
    return medians


def has_fashion() -> bool:
    if not FASHION.exists():
        print("Left out: Fashion-MNIST, since dataset-fashion-mnist is not installed.")
    return FASHION.exists()


def fashion(rounds: int) -> None:
    if not has_fashion():
        return
    works = {
        "Fashion-MNIST's audit": lambda: imfeed.check(imfeed.load(FASHION)),
        "reading its gzipped files": lambda: [gzip.decompress(file.read_bytes()) for file in FASHION.glob("*.gz")],
    }
    compare(timed(works, rounds), *works, at_most=30)
    print(f"\n{imfeed.check(imfeed.load(FASHION))}\n")


def scaling(folder: Path, rounds: int) -> None:
    data = imfeed.load(folder / "unrelated.npy", "train")
    works = {f"{count:,} images": lambda count=count: imfeed.check(data.take(count)) for count in (MANY, FEW)}
    compare(timed(works, rounds), *works, at_most=15)


def run(folder: Path, rounds: int) -> None:
    recall()
    fashion(rounds)
    scaling(folder, rounds)


def audit_seconds(path: Path) -> dict[str, float]:
    """A few images go first, so that imports and kernels take no time."""
    data = imfeed.load(path)
    imfeed.check(data["train"].take(100))
    started = time.perf_counter()
    imfeed.check(data if path == FASHION else data["train"].take(FEW))
    return {"seconds": time.perf_counter() - started}


def against(folder: Path, comparison: Comparison) -> None:
    comparison.call(f"{FEW:,} images", audit_seconds, folder / "unrelated.npy")
    if has_fashion():
        comparison.call("Fashion-MNIST", audit_seconds, FASHION)
