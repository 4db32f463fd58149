"""Train a small U-Net on the CPU, and print its mean IoU before and after.

    python examples/segmentation.py [SOURCE] [--steps 400]

SOURCE is any data with a `segmentation` whose classes have names. By default it is the built-in shape-scenes.
"""

import argparse
from itertools import islice

import torch
from torch import nn

import imfeed
from imfeed import transforms as T

SIDE, BATCH, LEARNING_RATE = 64, 8, 1e-2


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


class UNet(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.down = nn.ModuleList([block(channels, 16, 2), block(16, 32, 2), block(32, 48, 2)])
        self.middle = nn.Sequential(block(48, 48), block(48, 48))
        self.up = nn.ModuleList([block(48 + 32, 32), block(32 + 16, 16)])
        self.head = nn.Conv2d(16, classes, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        levels = [images]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        features = self.middle(levels.pop())
        for layer in self.up:
            features = layer(torch.cat([nn.functional.interpolate(features, scale_factor=2), levels.pop()], 1))
        return nn.functional.interpolate(self.head(features), scale_factor=2, mode="bilinear")


@torch.no_grad()
def mean_iou(model: nn.Module, loader: imfeed.Loader, classes: int, ignore: int) -> float:
    model.eval()
    confusion = torch.zeros(classes, classes)
    for images, masks in loader:
        pairs = (masks * classes + model(images).argmax(1))[masks != ignore]
        confusion += pairs.bincount(minlength=classes**2).view(classes, classes)
    return (confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())).nanmean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", nargs="?", default="shape-scenes")
    parser.add_argument("--steps", type=int, default=400)
    arguments = parser.parse_args()

    train, valid = imfeed.load(arguments.source, "train").split(0.1)
    field, normalize = train.fields["segmentation"], T.Normalize(*train.stats())
    # The masks follow every crop and flip. The corners that the rotation uncovers get the value `ignore`.
    augmentation = [T.RandomResizedCrop(SIDE, scale=(0.7, 1)), T.RandomHorizontalFlip(), T.RandomRotation(5)]
    options = {"fields": ("image", "segmentation"), "to": "torch", "layout": "channels_last"}
    train_loader = imfeed.Loader(train, BATCH, transforms=[*augmentation, normalize], shuffle=True, **options)
    valid_loader = imfeed.Loader(valid, 50, transforms=[T.Resize((SIDE, SIDE)), normalize], **options)
    train_loader.show().save("segmentation.png")

    torch.manual_seed(0)
    model = UNet(train[0][0].shape[2], len(field.classes))
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, arguments.steps)
    print(f"mIoU before: {mean_iou(model, valid_loader, len(field.classes), field.ignore):.3f}")
    model.train()
    for images, masks in islice(train_loader.forever(), arguments.steps):  # masks are int64, N×H×W
        loss = nn.functional.cross_entropy(model(images), masks, ignore_index=field.ignore)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    print(f"mIoU after: {mean_iou(model, valid_loader, len(field.classes), field.ignore):.3f}")


if __name__ == "__main__":
    main()
