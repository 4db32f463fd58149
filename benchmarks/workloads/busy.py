"""The cifar and photos batches, to a consumer that trains a small CNN in torch on the same cores.

imfeed and torch are at their defaults. torchvision gets several divisions of the cores, of which the fastest counts.
The floor trains on one batch that was made beforehand. A run is frozen between its turns, which so add up to one run.
"""

import itertools
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.against import Comparison
from benchmarks.harness import CORES, Contender, Running, compare, table, taking_part, temporary_home
from benchmarks.workloads import cifar, photos

FLOOR = "ready-made batch"
STEPS = {"cifar": 40, "photos": 10}
"""In each turn."""
MOST_ROUNDS = 3


def prepare(folder: Path) -> None:
    for name, workload in (("cifar", cifar), ("photos", photos)):
        (folder / name).mkdir()
        workload.prepare(folder / name)


def network(data: str) -> Any:
    import torch
    from torch import nn

    first = nn.Conv2d(3, 16, 3, 2, 1) if data == "cifar" else nn.Conv2d(3, 16, 4, 4)
    convolutions = [first, nn.Conv2d(16, 32, 3, 2, 1), nn.Conv2d(32, 64, 3, 2, 1)]
    layers = [layer for each in convolutions for layer in (each, nn.BatchNorm2d(each.out_channels), nn.ReLU())]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))
    return model.to(memory_format=torch.channels_last)


class Training:
    """Takes a step on each batch, and counts the seconds in which it waits for them."""

    def __init__(self, folder: Path, batches: Iterable[Any]) -> None:
        import torch

        self._model, self.waited, batches = network(folder.name), 0.0, iter(batches)
        self._batches = itertools.chain([next(batches)], batches)  # the wait for the first belongs to the start
        self._optimiser = torch.optim.SGD(self._model.parameters(), 0.01, momentum=0.9)
        self._loss = torch.nn.CrossEntropyLoss()

    def __iter__(self) -> "Training":
        return self

    def __next__(self) -> tuple[Any]:
        asked = time.perf_counter()
        images, labels = next(self._batches)
        self.waited += time.perf_counter() - asked
        self._optimiser.zero_grad()
        self._loss(self._model(images), labels).backward()
        self._optimiser.step()
        return (labels,)


def imfeed_batches(folder: Path) -> Iterable[Any]:
    if folder.name == "cifar":
        return cifar.imfeed_torch(folder)
    return photos.imfeed_loader(photos.imfeed_dataset(folder), to="torch")


def through_imfeed(folder: Path) -> Training:
    return Training(folder, imfeed_batches(folder))


def through_torchvision(folder: Path, workers: int, threads: int) -> Training:
    import torch

    torch.set_num_threads(threads)
    loader = cifar.torchvision if folder.name == "cifar" else photos.others.torchvision
    return Training(folder, loader(folder, workers))


def ready_made(folder: Path) -> Training:
    return Training(folder, itertools.repeat([tensor.clone() for tensor in next(iter(imfeed_batches(folder)))]))


def torchvision(workers: int, threads: int) -> Contender:
    name = f"torchvision, workers={workers}, torch threads={threads}"
    return Contender(name, through_torchvision, "torchvision", {"workers": workers, "threads": threads})


def train(folder: Path, contenders: list[Contender], rounds: int) -> None:
    steps, batch = STEPS[folder.name], (cifar if folder.name == "cifar" else photos).BATCH
    print(f"### {folder.name}, {rounds * steps} steps\n")
    with ExitStack() as stack:
        running = []
        for each in contenders:
            running.append(stack.enter_context(Running(each, folder)))
            running[-1].freeze()
        seconds, waited = dict.fromkeys((one.name for one in running), 0.0), {}
        for one in running * rounds:
            turn = one.turn(least=steps)
            one.freeze()
            seconds[one.name] += steps * batch / turn["rate"]
            waited[one.name] = turn["waited"]
    starts = {one.name: one.seconds_to_first_batch for one in running}
    table(
        (f"{folder.name} through", "Waiting for data", "Seconds for the steps", "With the start"),
        [
            (name, f"{waited[name] / taken:.1%}", f"{taken:.2f}", f"{starts[name] + taken:.2f}")
            for name, taken in seconds.items()
        ],
    )
    compare(seconds, "imfeed", FLOOR)
    if peers := [name for name in seconds if name.startswith("torchvision")]:
        compare(seconds, "imfeed", min(peers, key=seconds.__getitem__))
    print()


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    half = max(CORES // 2, 1)
    divisions = sorted({(0, CORES), (half, half), (half, CORES), (CORES, half), (CORES, CORES)})
    ours = [Contender(FLOOR, ready_made, "torch"), Contender("imfeed", through_imfeed, "torch")]
    if not (contenders := taking_part([*ours, *itertools.starmap(torchvision, divisions)])):
        return
    train(folder / "cifar", contenders, min(rounds, MOST_ROUNDS))
    if photos.is_prepared(folder / "photos"):
        train(folder / "photos", contenders, min(rounds, MOST_ROUNDS))


def against(folder: Path, comparison: Comparison) -> None:
    for name, steps in STEPS.items():
        if name == "cifar" or photos.is_prepared(folder / name):
            contender = Contender(f"imfeed, training on {name}", through_imfeed, "torch")
            comparison.rate(contender, folder / name, seconds=0, least=steps, drain=1)
