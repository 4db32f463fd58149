"""100 RGBA views of 800×800 in Blender's layout: shuffled rays on white, batches of 4,096, whole epochs."""

import json
import math
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.against import Comparison
from benchmarks.harness import Contender, Running, compare, endless, table

VIEWS, SIDE, BATCH, ANGLE = 100, 800, 4096, 0.6911
STEPS = VIEWS * SIDE * SIDE // BATCH
# The peer takes many seconds over an epoch.
MOST_ROUNDS = 3


def prepare(folder: Path) -> None:
    from PIL import Image

    rng = np.random.default_rng(0)
    frames = []
    for view in range(VIEWS):
        # A textured square on a transparent ground, which packs about as a rendering does.
        image = np.zeros((SIDE, SIDE, 4), np.uint8)
        image[240:560, 240:560] = rng.integers(0, 256, (320, 320, 4), np.uint8)
        Image.fromarray(image).save(folder / f"r_{view}.png", compress_level=1)
        pose = np.eye(4)
        pose[:3, :3] = np.linalg.qr(rng.normal(size=(3, 3)))[0]
        pose[:3, 3] = 4 * pose[:3, 2]
        frames.append({"file_path": f"./r_{view}", "transform_matrix": pose.tolist()})
    (folder / "transforms_train.json").write_text(json.dumps({"camera_angle_x": ANGLE, "frames": frames}))


def imfeed_torch(folder: Path) -> Iterable[Any]:
    from imfeed import nerf

    return endless(nerf.RayLoader(nerf.load(folder, "train"), BATCH, shuffle=True, to="torch"))


def stored_rays(folder: Path) -> Iterable[Any]:
    """All rays in one table, filled in place, so that one index_select makes a batch."""
    import torch
    from PIL import Image

    scene = json.loads((folder / "transforms_train.json").read_text())
    steps = (torch.arange(SIDE) - SIDE / 2) / (SIDE / 2 / math.tan(scene["camera_angle_x"] / 2))
    x, y = torch.meshgrid(steps, -steps, indexing="xy")
    in_camera = torch.stack([x, y, -torch.ones_like(x)], -1)
    rays = torch.empty(VIEWS, SIDE, SIDE, 3, 3)
    for view, frame in zip(rays, scene["frames"], strict=True):
        pose = torch.tensor(frame["transform_matrix"])
        image = torch.from_numpy(np.array(Image.open(folder / f"{frame['file_path']}.png"))) / 255
        view[:, :, 0], view[:, :, 1] = pose[:3, 3], in_camera @ pose[:3, :3].T
        view[:, :, 2] = image[..., :3] * image[..., 3:] + (1 - image[..., 3:])
    rays = rays.view(-1, 3, 3)
    while True:
        order = torch.randperm(len(rays))
        for chosen in order.split(BATCH):
            yield rays.index_select(0, chosen).unbind(1)
        del order, chosen


def imports_alone(_: Path) -> Iterable[Any]:
    """What both sides import. imfeed's own modules count against it."""
    import torch
    from PIL import Image  # noqa: F401

    return endless([[torch.empty(1)]])


OURS = Contender("imfeed", imfeed_torch, "torch")


def run(folder: Path, rounds: int) -> None:
    ours, theirs = OURS, Contender("stored rays in torch", stored_rays, "torch")
    if not theirs.installed:
        print("Left out, since torch is not installed.")
        return
    with Running(Contender("imports", imports_alone), folder) as imports:
        imports.rate()
    with Running(ours, folder) as first, Running(theirs, folder) as second:
        # A turn is one epoch long, so it holds one shuffle.
        turns = [[one.rate(least=STEPS) for one in (first, second)] for _ in range(min(rounds, MOST_ROUNDS))]
    rates = {ours.name: statistics.median(turn[0] for turn in turns)}
    rates[theirs.name] = statistics.median(turn[1] for turn in turns)
    memory = {one.name: one.peak_megabytes - imports.peak_megabytes for one in (first, second)}
    starts = {one.name: one.seconds_to_first_batch for one in (first, second)}
    table(
        ("Loader", "Rays per second", "Peak MB above the imports", "Seconds to the first batch"),
        [(name, f"{rates[name]:,.0f}", f"{memory[name]:,.0f}", f"{starts[name]:.2f}") for name in rates],
    )
    for what, values, target in (
        ("Speed", rates, {"at_least": 3}),
        ("Memory", memory, {"at_most": 0.25}),
        ("Time to the first batch", starts, {"at_most": 1}),
    ):
        print(f"{what}:")
        compare(values, ours.name, theirs.name, **target)


def against(folder: Path, comparison: Comparison) -> None:
    comparison.rate(OURS, folder)
    comparison.start(OURS, folder)
