"""How Grain, SPDL, FFCV and DALI are driven, whatever the workload.

FFCV reads a file of its own, whose writing is not timed, and photos go into it as the JPEG bytes that they are. Grain
and SPDL schedule whole batches of NumPy code, with simplejpeg and OpenCV for photos.
"""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import CORES, endless

Step = Callable[[int], Any]
"""Makes the batch of a step. Grain and SPDL only schedule, and are fastest when handed whole batches."""


def shuffled(count: int, batch: int) -> Callable[[int], np.ndarray]:
    """The samples of each step, from a new shuffle in every epoch."""

    @functools.lru_cache(2)
    def epoch(number: int) -> np.ndarray:
        return np.random.default_rng(number).permutation(count)[: count // batch * batch].reshape(-1, batch)

    return lambda step: epoch(step // (count // batch))[step % (count // batch)]


def through_grain(make: Step) -> Iterable[Any]:
    import grain

    return grain.MapDataset.range(2**40).map(make).to_iter_dataset(grain.ReadOptions(CORES, 2 * CORES))


def through_spdl(make: Step, threads: int) -> Iterable[Any]:
    from spdl.pipeline import PipelineBuilder

    wanted = True
    steps = itertools.takewhile(lambda _: wanted, itertools.count())
    stages = PipelineBuilder().add_source(steps).pipe(make, concurrency=threads).add_sink(2)
    pipeline = stages.build(num_threads=threads, use_thread_output_queue=True)
    with pipeline.auto_stop():
        try:
            yield from pipeline.get_iterator()
        finally:  # it cannot stop while its queue is full
            wanted = False
            list(pipeline.get_iterator())


def write_for_ffcv(folder: Path, image_field: Any, images: Sequence[Any], labels: Sequence[int]) -> None:
    from ffcv.fields import IntField
    from ffcv.writer import DatasetWriter

    writer = DatasetWriter(str(folder / "ffcv.beton"), {"image": image_field, "label": IntField()}, num_workers=1)
    writer.from_indexed_dataset(list(zip(images, labels, strict=True)))


def through_ffcv(folder: Path, stages: list[Any], count: int, batch: int, **options: Any) -> Any:
    """Its batches are lent, not copied out. A pass is ten epochs, since each pass allocates its buffers anew."""
    from ffcv.fields.decoders import IntDecoder
    from ffcv.loader import Loader, OrderOption
    from ffcv.transforms import ToTensor

    loader = Loader(
        str(folder / "ffcv.beton"),
        batch,
        num_workers=CORES,
        order=OrderOption.RANDOM,
        indices=np.tile(np.arange(count, dtype=np.uint64), 10),
        pipelines={"image": [*stages, ToTensor()], "label": [IntDecoder(), ToTensor()]},
        **options,
    )
    return endless(loader)


def ffcv_normalise(mean: Sequence[float], std: Sequence[float]) -> Any:
    from ffcv.transforms import NormalizeImage

    return NormalizeImage(np.multiply(mean, 255), np.multiply(std, 255), np.float32)


class Lent:
    """DALI's list of tensors as the harness wants to see it, at no cost to DALI."""

    def __init__(self, tensors: Any) -> None:
        self._tensors = tensors

    def __len__(self) -> int:
        return len(self._tensors)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.stack([self._tensors.at(index) for index in range(len(self))])


def albumentations_and_opencv() -> tuple[Any, Any]:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the internet for a newer version
    import albumentations
    import cv2

    cv2.setNumThreads(0)  # the DataLoader's workers have the cores
    return albumentations, cv2
