"""Train LeNet-5 on MNIST, on the CPU, in about a minute.

    python examples/lenet_mnist.py [SOURCE] [--epochs 5]

SOURCE is the name mnist, which is downloaded, or any 28×28 data with a train and a test split.
"""

import argparse

import torch
from torch import nn

import imfeed
from imfeed import transforms as T

BATCH, LEARNING_RATE = 128, 6e-3


def make_model(channels: int, classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, 6, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 120, 5),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, classes),
    ).to(memory_format=torch.channels_last)  # in which torch pools several times faster on a CPU


@torch.no_grad()
def accuracy(model: nn.Module, loader: imfeed.Loader) -> float:
    return sum((model(images).argmax(1) == labels).sum().item() for images, labels in loader) / len(loader.dataset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", nargs="?", default="mnist")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    data = imfeed.load(arguments.source)
    train, valid = data["train"].split(len(data["train"]) // 12, seed=0)
    normalize = T.Normalize(*train.stats())  # of the training part alone, so that nothing leaks from the others
    train_loader = imfeed.Loader(
        train, BATCH, transforms=[T.RandomCrop(28, padding=1), normalize], shuffle=True, to="torch"
    )
    valid_loader = imfeed.Loader(valid, 500, transforms=[normalize], to="torch")
    test_loader = imfeed.Loader(data["test"], 500, transforms=[normalize], to="torch")

    torch.manual_seed(0)
    model = make_model(train.shape[2], train.num_classes)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, arguments.epochs * len(train_loader))
    for epoch in range(1, arguments.epochs + 1):
        total = 0.0
        for images, labels in train_loader:
            loss = nn.functional.cross_entropy(model(images), labels, label_smoothing=0.05)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item() * len(labels)
        print(f"epoch {epoch}: loss {total / len(train):.4f}, validation accuracy {accuracy(model, valid_loader):.2%}")
    print(f"test accuracy {accuracy(model, test_loader):.2%}")


if __name__ == "__main__":
    main()
