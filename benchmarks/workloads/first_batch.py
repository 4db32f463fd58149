"""Seconds from a new process to the first batch of photos on a new machine, where IMFEED_HOME is empty."""

import statistics
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks import release
from benchmarks.against import Comparison
from benchmarks.harness import Contender, Running, compare, table, taking_part
from benchmarks.workloads import photos

prepare = photos.prepare


def batches(folder: Path) -> Iterable[Any]:
    return photos.imfeed_loader(photos.imfeed_dataset(folder))


OURS = Contender("imfeed", batches)


def _seconds(contender: Contender, folder: Path) -> float:
    with Running(contender, folder, {"IMFEED_HOME": tempfile.mkdtemp(dir=folder)}) as running:
        return running.seconds_to_first_batch


def run(folder: Path, rounds: int) -> None:
    if not photos.is_prepared(folder):
        return
    contenders = taking_part([OURS, release.contender(batches)])
    turns = [{each.name: _seconds(each, folder) for each in contenders} for _ in range(min(rounds, 3))]
    seconds = {name: statistics.median(turn[name] for turn in turns) for name in turns[0]}
    table(("Start", "Seconds"), [(name, f"{value:.2f}") for name, value in seconds.items()])
    compare(seconds, "imfeed", "release", at_most=1.3)


def against(folder: Path, comparison: Comparison) -> None:
    if photos.is_prepared(folder):
        comparison.start(OURS, folder, cold=True)
