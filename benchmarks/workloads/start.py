"""Seconds from a new process to its first cifar batch, and peak memory over 50 epochs."""

import os
import statistics
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.harness import Contender, Running, compare, table
from benchmarks.workloads import cifar

prepare = cifar.prepare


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


def run(folder: Path, rounds: int) -> None:
    numpy = Contender("imfeed to NumPy", cifar.imfeed_numpy)
    contenders = [
        numpy,
        Contender("imfeed to NumPy, a transform list not seen before", other_transforms),
        Contender("imfeed to torch", cifar.imfeed_torch, "torch"),
        Contender("import torch", import_torch, "torch"),
        Contender("torchvision", cifar.torchvision, "torchvision"),
    ]
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, IMFEED_HOME=home):
        cold = seconds_to_start(numpy, folder)
        compiled = sorted(Path(home).rglob("*"))
        turns = [
            {each.name: seconds_to_start(each, folder) for each in contenders if each.installed} for _ in range(rounds)
        ]
        newly_compiled = len(sorted(Path(home).rglob("*"))) - len(compiled)
        with Running(numpy, folder) as running:
            steps, peaks = -(-cifar.COUNT // cifar.BATCH), []
            for epochs in (2, 48):
                running.rate(least=epochs * steps)
                peaks.append(running.peak_megabytes)
    seconds = {name: statistics.median(turn[name] for turn in turns) for name in turns[0]}
    rows = {**seconds, "imfeed to NumPy, nothing compiled yet": cold}
    table(("Start", "Seconds"), [(name, f"{value:.2f}") for name, value in rows.items()])
    compare(seconds, "imfeed to NumPy", "torchvision", at_most=1 / 3)
    compare(seconds, "imfeed to torch", "import torch", at_most=1.5)
    print(f"- kernels compiled for the new transform list: {newly_compiled}")
    early, late = (peak - cifar.COUNT * 3072 / 1e6 for peak in peaks)
    print(f"- peak MB above the data's bytes: {early:.0f} after 2 epochs, {late:.0f} after 50 (target at most 250)")
