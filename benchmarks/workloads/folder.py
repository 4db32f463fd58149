"""A folder of 200,000 files: seconds until `len` and `labels`, and memory against the number of threads."""

import io
import os
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks.against import Comparison
from benchmarks.harness import Contender, Running, compare, table

COUNT, CLASSES, BATCH = 200_000, 200, 256
_LINKS_TO_A_FILE = 10_000  # file systems allow some tens of thousands


def prepare(folder: Path) -> None:
    """Hard links, since a listing cannot tell them from files, and they fill no disk."""
    from PIL import Image

    content = io.BytesIO()
    Image.radial_gradient("L").resize((32, 32)).convert("RGB").save(content, "JPEG")
    for name in ("flat", *(f"by class/n{label:08}" for label in range(CLASSES))):
        (folder / name).mkdir(parents=True)
    for number in range(COUNT):
        original = folder / f"original-{number // _LINKS_TO_A_FILE}"
        if number % _LINKS_TO_A_FILE == 0:
            original.write_bytes(content.getvalue())
        name = f"n{number % CLASSES:08}"
        os.link(original, f"{folder}/by class/{name}/{name}_{number}.JPEG")
        os.link(original, f"{folder}/flat/{number:06}.jpg")


def bare_walk(folder: Path | str) -> int:
    with os.scandir(folder) as entries:
        return sum(bare_walk(entry.path) if entry.is_dir() else 1 for entry in entries)


def length_and_labels(folder: Path) -> int:
    import imfeed

    dataset = imfeed.load(folder, "train")
    return len(dataset if dataset.labels is None else dataset.labels)


def first_image(folder: Path) -> int:
    import imfeed

    dataset = imfeed.load(folder, "train")
    dataset[0]
    return len(dataset)


def _batches(folder: Path, threads: int) -> Iterable[Any]:
    import imfeed

    return imfeed.Loader(imfeed.load(folder / "by class", "train"), BATCH, shuffle=True, threads=threads).forever()


def one_thread(folder: Path) -> Iterable[Any]:
    return _batches(folder, 1)


def eight_threads(folder: Path) -> Iterable[Any]:
    return _batches(folder, 8)


def _seconds(count: Callable[[Path], int], folder: Path) -> float:
    started = time.perf_counter()
    if (found := count(folder)) != COUNT:
        raise RuntimeError(f"{count.__name__} found {found} files, not {COUNT}.")
    return time.perf_counter() - started


def opening(folder: Path) -> dict[str, float]:
    """A small folder goes first, so that imports take no time."""
    first_image(folder.with_name("by class") / "n00000000")
    return {
        "seconds to len and labels": _seconds(length_and_labels, folder),
        "seconds to the first image": _seconds(first_image, folder),
    }


LAYOUTS = ("by class", "flat")
LOADERS = (Contender("1 thread", one_thread), Contender("8 threads", eight_threads))


def run(folder: Path, rounds: int) -> None:
    ways = {"os.scandir": bare_walk, "len and labels": length_and_labels, "first image": first_image}
    for layout in LAYOUTS:
        turns = [{name: _seconds(way, folder / layout) for name, way in ways.items()} for _ in range(rounds)]
        seconds = {name: statistics.median(turn[name] for turn in turns) for name in ways}
        table((layout.capitalize(), "Seconds"), [(name, f"{value:.3f}") for name, value in seconds.items()])
        compare(seconds, "len and labels", "os.scandir", at_most=2)
        print()
    peaks = {}
    for contender in LOADERS:
        with Running(contender, folder) as running:
            running.rate(least=100)
            peaks[contender.name] = running.peak_megabytes
    table(("Loader", "Peak MB"), [(name, f"{peak:.0f}") for name, peak in peaks.items()])
    compare(peaks, "8 threads", "1 thread", at_most=1.25)


def against(folder: Path, comparison: Comparison) -> None:
    for layout in LAYOUTS:
        comparison.call(layout.capitalize(), opening, folder / layout)
    for contender in LOADERS:
        comparison.rate(contender, folder, drain=4)
