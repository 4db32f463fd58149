"""Train torchvision's FCOS detector on the CPU, and print its F1 score before and after.

    python examples/detection.py [SOURCE] [--steps 400]

SOURCE is any colour data with `objects` whose classes have names. By default it is the built-in shape-scenes.
"""

import argparse
from itertools import islice

import torch
from torch import nn
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.fcos import FCOSHead
from torchvision.ops import Conv2dNormActivation, box_iou

import imfeed
from imfeed import transforms as T

SIDE, BATCH, LEARNING_RATE = 64, 8, 5e-3


def make_model(classes: int) -> nn.Module:
    """A tiny backbone with one level of features. `classes` counts the background."""
    layers = [(3, 16, 2), (16, 32, 2), (32, 64, 2), (64, 64, 1), (64, 64, 1)]
    backbone = nn.Sequential(*(Conv2dNormActivation(inputs, outputs, 3, stride) for inputs, outputs, stride in layers))
    backbone.out_channels = 64
    anchors, head = AnchorGenerator(((8,),), ((1.0,),)), FCOSHead(64, 1, classes, num_convs=1)
    return FCOS(backbone, classes, SIDE, SIDE, anchor_generator=anchors, head=head, score_thresh=0.45, nms_thresh=0.3)


@torch.no_grad()
def f1_score(model: nn.Module, loader: imfeed.Loader) -> float:
    """An object is found if a box of its class overlaps it with an IoU above 0.5."""
    model.eval()
    found = boxes = 0
    for images, objects in loader:
        for predicted, true in zip(model(images), objects, strict=True):
            overlaps = box_iou(true["boxes"], predicted["boxes"]) > 0.5
            found += (overlaps & (true["labels"][:, None] == predicted["labels"])).any(1).sum().item()
            boxes += len(true["boxes"]) + len(predicted["boxes"])
    return 2 * found / max(boxes, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", nargs="?", default="shape-scenes")
    parser.add_argument("--steps", type=int, default=400)
    arguments = parser.parse_args()

    train, valid = imfeed.load(arguments.source, "train").split(0.1)
    # torchvision's detectors take a list of images on 0..1, which they normalise, and count classes from 1.
    for_torchvision = T.FormatObjects(first_label=1)
    options = {"fields": ("image", "objects"), "to": "torch", "ragged": "list"}
    sanitize = T.SanitizeBoundingBoxes(drop_crowds=True)  # the models would take a crowd for one object
    augmentation = [T.RandomResizedCrop(SIDE, scale=(0.7, 1)), T.RandomHorizontalFlip(), sanitize]
    train_loader = imfeed.Loader(train, BATCH, transforms=[*augmentation, for_torchvision], shuffle=True, **options)
    valid_loader = imfeed.Loader(valid, 50, transforms=[for_torchvision], **options)
    train_loader.show().save("detection.png")

    torch.manual_seed(0)
    model = make_model(1 + len(train.fields["objects"].classes))
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, arguments.steps)
    print(f"F1 before: {f1_score(model, valid_loader):.3f}")
    model.train()
    for images, objects in islice(train_loader.forever(), arguments.steps):  # a dict of boxes and labels for each image
        loss = sum(model(images, objects).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    print(f"F1 after: {f1_score(model, valid_loader):.3f}")


if __name__ == "__main__":
    main()
