"""Learn to tag images from a CSV, on the CPU, and write each file's predictions from the fold that held it out.

    python examples/multilabel.py CSV [--folds 5] [--epochs 10] [--out predictions.csv]

The CSV's first column names the image files. After it comes one column of tags, such as "desert,trees", or a column of
0 and 1 for each tag.
"""

import argparse
import csv
import os
from pathlib import Path

import torch
from torch import nn

import imfeed
from imfeed import transforms as T

SIDE, BATCH, LEARNING_RATE = 64, 16, 1e-2


def make_model(channels: int, tags: int) -> nn.Module:
    layers = []
    for inputs, outputs in ((channels, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.GroupNorm(4, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, tags))


def trained_model(loader: imfeed.Loader, channels: int, epochs: int) -> nn.Module:
    model = make_model(channels, loader.dataset.num_classes)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, epochs * len(loader))
    for _ in range(epochs):
        for images, tags in loader:  # tags is N×K, of 0 and 1
            loss = nn.functional.binary_cross_entropy_with_logits(model(images), tags)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    return model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--out", type=Path, default="predictions.csv")
    arguments = parser.parse_args()

    with arguments.csv.open(newline="", encoding="utf-8-sig") as file:
        file_column, *tag_columns = next(csv.reader(file))
    label_key = tag_columns if len(tag_columns) > 1 else tag_columns[0]  # a list means columns of 0 and 1
    data = imfeed.load(arguments.csv, "train", image_key=file_column, label_key=label_key, label_type="tags")
    augmentation = [T.RandomResizedCrop(SIDE, scale=(0.6, 1)), T.RandomHorizontalFlip()]

    torch.manual_seed(0)
    predictions = {}
    for fold, (train, valid) in enumerate(data.folds(arguments.folds, stratify=True), 1):
        mean, std = train.stats()  # of the training part alone, so that nothing leaks from the other
        normalize = T.Normalize(mean, std)
        loader = imfeed.Loader(train, BATCH, transforms=[*augmentation, normalize], shuffle=True, to="torch")
        model = trained_model(loader, len(mean), arguments.epochs)

        resized, right = [T.Resize((SIDE, SIDE)), normalize], 0
        batches = imfeed.Loader(valid, 256, transforms=resized, fields=("image", "label", "path"), to="torch")
        for images, tags, paths in batches:
            chances = model(images).detach().sigmoid()
            predictions.update(zip(paths, chances.tolist(), strict=True))
            right += (chances.round() == tags).sum().item()
        print(f"fold {fold}: {right / valid.labels.size:.1%} of the tags of {len(valid)} held-out images are right")

    folder = os.path.commonpath([Path(path).parent for path in data.paths])
    with arguments.out.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([file_column, *data.classes])
        for path in data.paths:
            writer.writerow([os.path.relpath(path, folder), *(f"{chance:.4f}" for chance in predictions[path])])
    print(f"wrote {arguments.out}")


if __name__ == "__main__":
    main()
