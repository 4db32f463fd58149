"""Batches that the host renders and sends to a GPU: by `device`, and by the user's own copies, pinned or not."""

import statistics
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import table

COUNT, BATCH, SIDE = 1024, 128, 256


def loaders() -> Iterator[tuple[str, Any]]:
    import imfeed
    from imfeed import transforms as T

    pixels = np.random.default_rng(0).integers(0, 256, (COUNT, SIDE, SIDE, 3), np.uint8)
    rows = [{"boxes": [[20, 30, 200, 220]] * 5, "labels": [0] * 5}] * COUNT
    photos = imfeed.from_arrays(pixels, np.arange(COUNT) % 10)
    annotated = photos.with_fields(
        segmentation=imfeed.fields.Segmentation(pixels[..., 0] % 20), objects=imfeed.fields.Objects(rows, ["thing"])
    )
    deep = imfeed.from_arrays(pixels * np.uint16(257), np.arange(COUNT) % 10, bit_depth="native", layout="NHWC")
    crop, sizes = [T.RandomCrop(224), T.Normalize(0.5, 0.25)], [T.RandomResize(192, 256)]
    make = partial(imfeed.Loader, batch_size=BATCH, transforms=crop, shuffle=True, to="torch", device_cache_size=0)
    yield "Photos", make(photos)
    yield "With masks", make(annotated, fields=("image", "segmentation"))
    yield "Ragged, with objects", make(annotated, transforms=sizes, fields=("image", "objects"), ragged="pad")
    yield "Deep pixels", make(deep)


def copied(loader: Any, device: str) -> Iterator[Any]:
    from torch.utils._pytree import tree_map

    return (tree_map(lambda tensor: tensor.to(device, non_blocking=True), tuple(batch)) for batch in loader)


def run(rounds: int, device: str, rate: Callable[[Callable[[], Iterable[Any]], float], float]) -> None:
    import torch

    rows = []
    for name, loader in loaders():
        epochs = [
            loader.replace(device=device).__iter__,
            partial(copied, loader.replace(pin_memory=True), device),
            partial(copied, loader, device),
        ]
        for sent, pinned, plain in zip(*(epoch() for epoch in epochs), strict=True):
            torch.testing.assert_close((tuple(sent), pinned), (plain, plain), rtol=0, atol=0)
        turns = [[rate(epoch, 0.3) for epoch in epochs] for _ in range(rounds)]
        rows.append((name, *(f"{statistics.median(each):,.0f}" for each in zip(*turns, strict=True))))
    table(("Streamed, per second", "device", "pin_memory", "Neither"), rows)
