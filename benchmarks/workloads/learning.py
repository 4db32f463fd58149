"""Fashion-MNIST: one CNN and one recipe through imfeed and through torchvision, three seeds each.

A seed decides the first weights, the order and the augmentation. Each side also makes its own test batches.
"""

import gzip
import multiprocessing
import statistics
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.harness import CORES, Contender, note, table, taking_part

FILES = Path("/usr/share/datasets/fashion-mnist")
SEEDS, EPOCHS, BATCH, LEARNING_RATE = (0, 1, 2), 2, 128, 8e-3
PADDING, MEAN, STD, TEST_BATCH = 2, 0.2860, 0.3530, 500


def prepare(folder: Path) -> None:
    """Where torchvision looks for the files."""
    (raw := folder / "FashionMNIST" / "raw").mkdir(parents=True)
    for file in FILES.glob("*.gz"):
        (raw / file.stem).write_bytes(gzip.decompress(file.read_bytes()))


def imfeed_loaders(folder: Path, seed: int) -> tuple[Any, Any]:
    import imfeed
    from imfeed import transforms as T

    data, normalise = imfeed.load(folder / "FashionMNIST" / "raw"), T.Normalize(MEAN, STD)
    augment = [T.RandomCrop(28, padding=PADDING), T.RandomHorizontalFlip(), normalise]
    return (
        imfeed.Loader(data["train"], BATCH, transforms=augment, shuffle=True, seed=seed, to="torch"),
        imfeed.Loader(data["test"], TEST_BATCH, transforms=[normalise], to="torch"),
    )


def torchvision_loaders(folder: Path, _seed: int) -> tuple[Any, Any]:
    """They draw from torch's own generator."""
    from torch.utils.data import DataLoader
    from torchvision import datasets
    from torchvision import transforms as T

    normalise = T.Compose([T.ToTensor(), T.Normalize(MEAN, STD)])
    augment = T.Compose([T.RandomCrop(28, padding=PADDING), T.RandomHorizontalFlip(), normalise])
    return (
        DataLoader(datasets.FashionMNIST(folder, train=True, transform=augment), BATCH, shuffle=True),
        DataLoader(datasets.FashionMNIST(folder, train=False, transform=normalise), TEST_BATCH),
    )


def network() -> Any:
    import torch
    from torch import nn

    def block(inputs: int, outputs: int) -> list[Any]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU()]

    head = [nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 10)]
    return nn.Sequential(*block(1, 16), *block(16, 32), *head).to(memory_format=torch.channels_last)


def accuracy(model: Any, batches: Iterable[Any]) -> float:
    import torch

    with torch.no_grad():
        return torch.cat([model(images).argmax(1) == labels for images, labels in batches]).double().mean().item()


def trained_accuracy(side: Contender, folder: Path, seed: int) -> float:
    import torch

    torch.set_num_threads(1)  # the runs go side by side, which uses the cores better
    torch.manual_seed(seed)
    model, (train, test) = network(), side.batches(folder, seed)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, EPOCHS * len(train))
    for _ in range(EPOCHS):
        for images, labels in train:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimiser.step()
            schedule.step()
    return accuracy(model.eval(), test)


def run(folder: Path, rounds: int) -> None:
    if not FILES.exists():
        print(f"Left out, since it needs the files of Debian's dataset-fashion-mnist in {FILES}.")
        return
    sides = taking_part(
        [Contender("imfeed", imfeed_loaders, "torch"), Contender("torchvision", torchvision_loaders, "torchvision")]
    )
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        # The slower side goes first, so that the cores finish together.
        runs = {
            side.name: [pool.submit(trained_accuracy, side, folder, seed) for seed in SEEDS] for side in sides[::-1]
        }
    results = {side.name: [100 * each.result() for each in runs[side.name]] for side in sides}
    means = {name: statistics.mean(each) for name, each in results.items()}
    spreads = {name: max(each) - min(each) for name, each in results.items()}
    table(
        ("Test accuracy in %", *(f"Seed {seed}" for seed in SEEDS), "Mean", "Best less worst"),
        [(name, *(f"{value:.2f}" for value in (*each, means[name], spreads[name]))) for name, each in results.items()],
    )
    if len(sides) == 2:
        gap, spread = abs(means["imfeed"] - means["torchvision"]), max(spreads.values())
        verdict = "they agree" if gap <= spread else "they DISAGREE"
        note(f"the means differ by {gap:.2f} points, and the seeds of one side by up to {spread:.2f}: {verdict}")
