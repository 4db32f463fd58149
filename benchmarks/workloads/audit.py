"""`imfeed.check`: its time beside the release's and on ten times the data, and how many duplicates it finds.

It needs Debian's dataset-fashion-mnist, and CIFAR-10 or a part of it: ../shared/data/cifar, or else a copy that
`imfeed.load` finds. What lacks its data is left out.
"""

import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import imfeed
from benchmarks import release
from benchmarks.against import Comparison
from benchmarks.altered_copies import ALTERATIONS, cropped, recompressed
from benchmarks.harness import compare, in_a_process, note, table

DATA = Path(__file__).parents[3] / "shared/data"
CIFAR, PHOTOS = DATA / "cifar/cifar-10-python-subset.tar.gz", DATA / "photos"
REAL_PAIRS = DATA / "other/cifar10-near-duplicates.npz"
FASHION = Path("/usr/share/datasets/fashion-mnist")
PLANTED, FEW, MANY = 500, 6_000, 60_000
MOST_ROUNDS = 3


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
    """Random images whose contrast falls with frequency as that of photos does."""
    rng, count = np.random.default_rng(0), 2000
    falloff = 900 / (1 + np.hypot(*np.meshgrid(np.fft.rfftfreq(64, 1 / 64), np.fft.fftfreq(64, 1 / 64)))) ** 1.4
    images = np.lib.format.open_memmap(folder / "many.npy", "w+", np.uint8, (MANY, 32, 32, 3))
    for start in range(0, MANY, count):
        greys = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((count // 4, 64, 64))) * falloff)
        quarters = greys.reshape(-1, 2, 32, 2, 32).swapaxes(2, 3).reshape(count, 32, 32, 1)
        images[start : start + count] = np.clip(quarters + rng.uniform(96, 160, (count, 1, 1, 3)), 0, 255)
    images.flush()
    np.save(folder / "few.npy", images[:FEW])


def recall() -> None:
    try:
        data = imfeed.load(CIFAR if CIFAR.exists() else "cifar10", download=False)
        train, others = data["train"].take(4000), data["test"].take(1000)
    except FileNotFoundError:
        print("Left out: planted copies and real duplicates, since CIFAR-10 was not found.")
        return
    originals, rows, rng = train.take(PLANTED).arrays()[0], [], np.random.default_rng(1)
    altered = {name: (partial(alter, rng=rng), None) for name, alter in ALTERATIONS.items()}
    for name, (copy, target) in (COPIES | altered).items():
        test = imfeed.concat([imfeed.from_arrays(np.stack([copy(image) for image in originals])), others])
        report = imfeed.check({"train": train, "test": test})
        found = (report.groups["train"][:PLANTED] == report.groups["test"][:PLANTED]).mean()
        flagged = (report.leaks["test"] >= PLANTED).sum() / len(others)
        verdict = "" if target is None else "met" if found >= target and flagged <= 0.015 else "MISSED"
        rows.append((name, f"{found:.1%}", f"{flagged:.1%}", verdict and f"{target:.0%} and 1.5%: {verdict}"))
    table(("Copies", "Found", "Other test images flagged", "Target"), rows)
    if REAL_PAIRS.exists():
        real_recall({"train": train, "test": others})


def real_recall(splits: dict[str, imfeed.Dataset]) -> None:
    with np.load(REAL_PAIRS) as pairs:
        images = {name: np.concatenate([pairs[f"x_{name}"], data.arrays()[0]]) for name, data in splits.items()}
        labels = {name: np.concatenate([pairs[f"y_{name}"], data.labels]) for name, data in splits.items()}
        count = len(pairs["y_test"])
    rows = []
    for name, given in (("with labels", labels), ("without labels", dict.fromkeys(labels))):
        report = imfeed.check({split: imfeed.from_arrays(images[split], given[split]) for split in splits})
        found = (report.groups["train"][:count] == report.groups["test"][:count]).sum()
        listed = [each for each in report.findings if each.kind in ("leak", "duplicate")]
        across = np.concatenate([labels[f.split][f.positions] != labels[f.twin_split][f.twins] for f in listed])
        verdict = "met" if found >= 0.9 * count and across.mean() <= 0.02 else "MISSED"
        rows.append((name, f"{found} of {count}", f"{across.sum()} of {len(across)}", f"90% and 2%: {verdict}"))
    table(("ciFAIR's pairs", "Found", "Reported pairs across classes", "Target"), rows)


def photo_recall() -> None:
    if not PHOTOS.exists():
        return
    photos, rows, rng = [image for image, _ in imfeed.load(PHOTOS, "train")], [], np.random.default_rng(2)
    for side in (None, 224, 32):
        crops = [cropped(photo, rng) for photo in photos]
        test = imfeed.from_sequence([resized(crop, side) for crop in crops] if side else crops)
        groups = imfeed.check({"train": imfeed.from_sequence(photos), "test": test}).groups
        rows.append((str(side or "the photo's"), f"{(groups['train'] == groups['test']).sum()} of {len(photos)}"))
    table(("Size of a crop to 70% of each side", "Found"), rows)


def fashion() -> None:
    if not FASHION.exists():
        print("Left out: Fashion-MNIST, since dataset-fashion-mnist is not installed.")
        return
    started = time.perf_counter()
    print(imfeed.check(imfeed.load(FASHION)), end="\n\n")
    note(f"Fashion-MNIST's audit took {time.perf_counter() - started:.1f} s")


def audit_seconds(path: Path) -> dict[str, float]:
    """A few images go first, so that imports and kernels take no time."""
    data = imfeed.load(path, "train")
    imfeed.check(data.take(100))
    started, cpu_started = time.perf_counter(), time.process_time()
    imfeed.check(data)
    return {"seconds": time.perf_counter() - started, "CPU seconds": time.process_time() - cpu_started}


def speed(folder: Path, rounds: int) -> None:
    """Each audit has a process of its own."""
    many, few, released = f"{MANY:,} images", f"{FEW:,} images", f"{MANY:,} images, by the release"
    works = {many: ("many.npy", {}), released: ("many.npy", release.variables()), few: ("few.npy", {})}
    turns = [
        {name: in_a_process(audit_seconds, folder / file, variables) for name, (file, variables) in works.items()}
        for _ in range(min(rounds, MOST_ROUNDS))
    ]
    wall, cpu = (
        {name: statistics.median(turn[name][unit] for turn in turns) for name in works}
        for unit in ("seconds", "CPU seconds")
    )
    table(("Audit of", "Seconds", "CPU seconds"), [(name, f"{wall[name]:.2f}", f"{cpu[name]:.2f}") for name in works])
    compare(wall, many, released, at_most=15)
    compare(wall, many, few, at_most=20)


def run(folder: Path, rounds: int) -> None:
    speed(folder, rounds)
    recall()
    photo_recall()
    fashion()


def against(folder: Path, comparison: Comparison) -> None:
    comparison.call(f"{FEW:,} images", audit_seconds, folder / "few.npy")
