"""Presents a Loader to Keras 3, which takes no plain iterable."""

import threading
import warnings
from collections.abc import Generator
from typing import Any

import numpy as np

from imfeed.core.errors import import_extra
from imfeed.loader.image_loader import Loader


def for_keras(loader: Loader) -> Any:
    """Wrap a loader as a `keras.utils.PyDataset`, for `fit`, `evaluate` and `predict` on any back end.

    Its fields become Keras's inputs, targets and sample weights, in that order, so `mask` goes third, and a
    dict batch is the inputs. Pass `shuffle=False` to `fit`: otherwise Keras asks for the batches in an order of its
    own, and none is made ahead. Keras looks at up to two batches before it trains, which may use up an epoch that
    has no more steps than that.
    """
    if not isinstance(loader, Loader):
        raise TypeError(f"for_keras takes an imfeed.Loader, but got a {type(loader).__name__}.")
    if loader._adapter.to != "numpy":
        raise ValueError(f"Keras converts batches itself, so leave out to={loader._adapter.to!r}.")
    fields = loader._maker.collator.names
    texts = [name for name, field in loader._maker.dataset._fields.by_name().items() if field.kind == "text"]
    is_misread = len(fields) > 3 or "mask" in fields[:2] or {"id", "label", "image", *texts} & set(fields[2:])
    if is_misread and loader._maker.collator.choice.keys is None:
        raise ValueError(
            f"Keras reads a batch as (inputs, targets, sample weights), but fields is {fields}. "
            "Pass fields=('image', 'label'), or ('image', 'label', 'mask')."
        )
    keras = import_extra("keras", "for_keras")
    if (len(loader._makers) > 1 or loader._maker.ragged) and keras.backend.backend() == "tensorflow":
        raise ValueError(
            "On TensorFlow, Keras takes the first batches' image size for that of all, so it cannot use buckets or "
            "ragged. Set KERAS_BACKEND to torch or jax, or give all images one size, as Letterbox does."
        )
    if getattr(keras.distribution.distribution(), "auto_shard_dataset", False) and loader._schedule().world_size > 1:
        raise ValueError(
            "The loader deals its samples among the processes, and Keras would deal them again and lose some. "
            "Give the distribution auto_shard_dataset=False."
        )
    return type("KerasDataset", (_KerasSteps, keras.utils.PyDataset), {})(loader)


class _KerasSteps:
    """Keras looks at a few batches before it trains, and ends epochs that it never ran. So the loader moves on only
    once every step of its epoch has been asked for.
    """

    def __init__(self, loader: Loader) -> None:
        super().__init__()
        self._loader = loader
        self._lock = threading.Lock()  # TensorFlow asks from threads of its own
        self._asked: set[int] = set()
        self._in_epoch = False
        self._stream: Generator[tuple[int, Any], None, None] | None = None
        self._expected: tuple[int, int, int] | None = None

    def __len__(self) -> int:
        return len(self._loader)

    def __getitem__(self, step: int) -> Any:
        with self._lock:
            batch = self._batch(step)
            # With steps_per_epoch a pass spans several of Keras's epochs, and TensorFlow reads ahead between them.
            if self._in_epoch or self._asked:
                self._asked.add(step)
        if isinstance(batch, dict):
            return batch
        return (*batch[:2], *(weights.astype(np.float32) for weights in batch[2:]))

    def _batch(self, step: int) -> Any:
        """Steps that are asked for in order come from threads that work ahead."""
        loader, schedule = self._loader, self._loader._schedule()
        seed, epoch = loader.seed, loader._cursor.upcoming.epoch
        stream, self._stream = self._stream, None
        in_order, self._expected = self._expected == (seed, epoch, step), (seed, epoch, step + 1)
        if not in_order or step >= len(schedule):
            return loader.batch(epoch, step)
        stream = stream or loader._batches(seed, epoch, schedule, step, len(schedule))
        _, batch = next(stream)
        self._stream = stream
        return batch

    def on_epoch_begin(self) -> None:
        self._in_epoch = True
        if delivered := self._loader._cursor.upcoming.delivered:
            warnings.warn(
                f"Keras runs whole epochs, so the {delivered} samples before the restored position come again.",
                stacklevel=2,
            )

    def on_epoch_end(self) -> None:
        with self._lock:
            self._in_epoch, self._stream = False, None
            if len(self._asked) == len(self):
                self._asked.clear()
                self._loader.set_epoch(self._loader._cursor.upcoming.epoch + 1)
