"""Seconds from a new process to its first cifar batch, and peak memory over 50 epochs."""

import os
import statistics
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.against import Comparison
from benchmarks.harness import Contender, Running, compare, note, table, taking_part
from benchmarks.workloads import cifar

prepare = cifar.prepare
MOST_ROUNDS = 3


def import_torch(_: Path) -> Iterable[Any]:
    import torch

    return [[torch.empty(0)]]


def other_transforms(folder: Path) -> Iterable[Any]:
    import imfeed
    from imfeed import transforms as T

    transforms = [T.Pad(3, padding_mode="reflect"), T.RandomVerticalFlip(), T.Pad(1), T.CenterCrop(30)]
    return imfeed.Loader(imfeed.load(folder, "train"), cifar.BATCH, transforms=transforms, dtype="float16")


def seconds_to_start(contender: Contender, folder: Path) -> float:
    with Running(contender, folder) as running:
        return running.seconds_to_first_batch


def seconds_with_nothing_compiled(contender: Contender, folder: Path) -> float:
    """FFCV keeps nothing that it compiles, so each of its starts is like this."""
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, IMFEED_HOME=home):
        return seconds_to_start(contender, folder)


def memory(folder: Path) -> None:
    with Running(NUMPY, folder) as running:
        steps, peaks = -(-cifar.COUNT // cifar.BATCH), []
        for epochs in (2, 48):
            running.rate(least=epochs * steps)
            peaks.append(running.peak_megabytes)
    early, late = (peak - cifar.COUNT * 3072 / 1e6 for peak in peaks)
    note(f"peak MB above the data's bytes: {early:.0f} after 2 epochs, {late:.0f} after 50 (target at most 250)")


NUMPY = Contender("imfeed to NumPy", cifar.imfeed_numpy)
UNSEEN = Contender("imfeed to NumPy, a transform list not seen before", other_transforms)
WARM = [
    NUMPY,
    UNSEEN,
    Contender("imfeed to torch", cifar.imfeed_torch, "torch"),
    Contender("import torch", import_torch, "torch"),
    Contender("torchvision", cifar.torchvision, "torchvision"),
]
COLD = [
    Contender("imfeed to NumPy, nothing compiled yet", cifar.imfeed_numpy),
    Contender("imfeed to torch, nothing compiled yet", cifar.imfeed_torch, "torch"),
    cifar.FFCV,
]


def run(folder: Path, rounds: int) -> None:
    warm, cold = taking_part(WARM), taking_part(COLD)
    if cifar.FFCV in cold:
        cifar.convert_for_ffcv(folder)
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, IMFEED_HOME=home):
        if warm:
            seconds_to_start(NUMPY, folder)
        compiled = len(list(Path(home).rglob("*")))
        turns = [
            {each.name: seconds_to_start(each, folder) for each in warm}
            | {each.name: seconds_with_nothing_compiled(each, folder) for each in cold}
            for _ in range(min(rounds, MOST_ROUNDS))
        ]
        seconds = {name: statistics.median(turn[name] for turn in turns) for name in turns[0]}
        table(("Start", "Seconds"), [(name, f"{value:.2f}") for name, value in seconds.items()])
        compare(seconds, "imfeed to NumPy", "torchvision", at_most=1 / 3)
        compare(seconds, "imfeed to torch", "import torch", at_most=1.5)
        for ours in COLD[:2]:
            compare(seconds, "FFCV", ours.name, at_least=3)
        if UNSEEN in warm:
            note(f"kernels compiled for the new transform list: {len(list(Path(home).rglob('*'))) - compiled}")
        if NUMPY in warm:
            memory(folder)


def against(folder: Path, comparison: Comparison) -> None:
    for contender in WARM[:3]:
        comparison.start(contender, folder)
    comparison.start(COLD[0], folder, cold=True)
