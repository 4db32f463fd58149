"""Train ResNet-20 on CIFAR-10, alone or on several ranks, with checkpoints.

    python examples/cifar10_resnet.py [SOURCE] [--epochs 30]
    torchrun --nproc-per-node 4 examples/cifar10_resnet.py [SOURCE]

SOURCE is the name cifar10, which is downloaded, or any labelled data of one size with a train and a test split.
Run it again and it goes on from its checkpoint, in mid-epoch and on any number of ranks.
"""

import argparse
import math
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import imfeed
from imfeed import transforms as T

LEARNING_RATE, WARM_UP = 0.2, 0.1


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(convolution(inputs, outputs, 3, stride), nn.ReLU(), convolution(outputs, outputs))
        self.shortcut = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def make_model(channels: int, classes: int) -> nn.Module:
    widths = [16] * 4 + [32] * 3 + [64] * 3
    return nn.Sequential(
        convolution(channels, 16),
        nn.ReLU(),
        *map(Block, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, classes),
    )


@torch.no_grad()
def score(model: nn.Module, loader: imfeed.Loader, device: torch.device) -> str:
    """Each rank scores its part. The mask leaves out the padding, so every image counts once."""
    model.eval()
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    for images, labels, mask in loader:
        counts += torch.stack([((model(images).argmax(1) == labels) & mask).sum(), mask.sum()])
    if dist.is_initialized():
        dist.all_reduce(counts)
    model.train()
    right, seen = counts.tolist()
    return f"test accuracy {right / seen:.2%} of {seen:,} images"


def train(arguments: argparse.Namespace, rank: int, world_size: int, device: torch.device) -> None:
    say = print if rank == 0 else lambda *_: None
    data = imfeed.load(arguments.source)
    height, width, channels = data["train"].shape
    normalize = T.Normalize(*data["train"].stats())
    augmentation = [T.RandomCrop((height, width), padding=4), T.RandomHorizontalFlip(), normalize]
    shared = {"batch_size": arguments.batch_size // world_size, "to": "torch", "device": device}
    loader = imfeed.Loader(data["train"], transforms=augmentation, shuffle=True, drop_last=True, **shared)
    test = imfeed.Loader(
        data["test"], transforms=[normalize], pad_last=True, fields=("image", "label", "mask"), **shared
    )

    torch.manual_seed(0)
    model = make_model(channels, data["train"].num_classes).to(device)
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, momentum=0.9, weight_decay=5e-4, nesterov=True)
    parts, step = {"model": model, "optimizer": optimizer, "loader": loader}, 0
    if arguments.checkpoint.exists():
        saved = torch.load(arguments.checkpoint, map_location=device)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        step = saved["step"]
        say(f"resumed after step {step}")

    wrapped = nn.parallel.DistributedDataParallel(model) if world_size > 1 else model
    total = arguments.epochs * len(loader)
    end = min(total, step + (arguments.stop_after or total))
    batches = loader.forever()
    while step < end:
        images, labels = next(batches)
        step += 1
        rate = min(step / (WARM_UP * total), (1 + math.cos(math.pi * (step - 1) / total)) / 2)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * rate
        loss = nn.functional.cross_entropy(wrapped(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % len(loader) == 0:
            say(f"epoch {step // len(loader)}: loss {loss.item():.4f}, {score(model, test, device)}")
        # The loader's state is the same on every rank, so one saves it. A kill never leaves half a checkpoint.
        if rank == 0 and (step % arguments.save_every == 0 or step == end):
            unfinished = Path(f"{arguments.checkpoint}.part")
            torch.save({name: part.state_dict() for name, part in parts.items()} | {"step": step}, unfinished)
            unfinished.replace(arguments.checkpoint)
    say(f"step {step} of {total} is saved in {arguments.checkpoint}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", nargs="?", default="cifar10")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=192, help="on all ranks together")
    parser.add_argument("--checkpoint", type=Path, default="cifar10_resnet.pt")
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    parser.add_argument("--stop-after", type=int, metavar="STEPS", help="end this run early, as a time limit would")
    arguments = parser.parse_args()

    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if arguments.batch_size % world_size:
        parser.error(f"--batch-size is {arguments.batch_size}, which {world_size} ranks cannot share evenly.")
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if world_size > 1:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train(arguments, rank, world_size, device)
    if world_size > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
