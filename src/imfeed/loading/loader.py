"""The Loader: batches of images from a data set."""

import keyword
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from imfeed.arguments import one_of
from imfeed.arrays import Array, Flags, Integers
from imfeed.dataset import Dataset
from imfeed.draws import Keys, sample_keys
from imfeed.loading.epochs import EpochLoader, Window
from imfeed.loading.explanation import explain
from imfeed.loading.handover import Handover, batch_type, dtype_name
from imfeed.loading.ranks import Ranks
from imfeed.loading.recipe import Recipe
from imfeed.render.fused import load_kernels
from imfeed.render.output import Output, Target
from imfeed.sources.skipping import read_with_stand_ins
from imfeed.threads import Job
from imfeed.transforms._base import Transforms, checked_transforms

LAYOUTS = ("NCHW", "NHWC", "channels_last")

# Small batches are rendered together up to this size. Less, and Python's share grows; more, and the batches under
# way fall out of the CPU's cache.
_JOB_BYTES = 3 << 20
# Small batches share a buffer, and one that the user keeps holds it all.
_MOST_STEPS_IN_A_BUFFER = 16
_NO_KEYS = np.empty(0, np.uint64)


class Loader(EpochLoader):
    """Batches of transformed images. Order and draws depend only on the data, the transforms, the seed and the epoch.

    Args:
        dataset: The samples.
        batch_size: Samples in each batch, on each rank.
        transforms: Members of `imfeed.transforms`, applied in order.
        shuffle: Give every epoch its own full shuffle.
        seed: Decides order and draws. None draws one, and shows it as `loader.seed`.
        drop_last: Leave out the samples that do not fill the last batch.
        pad_last: Fill the last batch with repeats, for which `mask` is false.
        fields: What a batch holds, out of `image`, `label`, `id`, `mask` and the data set's columns.
        to: `numpy` or `torch`.
        dtype: `float32`, `float16` or `bfloat16` for pixels on 0..1 before `Normalize`, or `uint8`.
        layout: `NCHW` (the default for torch), `NHWC` (otherwise), or torch's `channels_last`.
        pin_memory: Put torch tensors in page-locked memory, if there is a GPU.
        threads: Threads that work ahead. With 0, each batch is made when it is asked for.
        rank: This process's number. By default it is detected.
        world_size: The number of processes. By default it is detected; 1 gives this process all the data.

    >>> import imfeed
    >>> loader = imfeed.Loader(imfeed.load("shapes", "test"), batch_size=100)
    >>> images, labels = next(iter(loader))
    >>> len(loader), images.shape, labels.shape
    (20, (100, 32, 32, 3), (100,))
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int = 1,
        *,
        transforms: Transforms = (),
        shuffle: bool = False,
        seed: int | None = 0,
        drop_last: bool = False,
        pad_last: bool = False,
        fields: Sequence[str] = ("image", "label"),
        to: str = "numpy",
        dtype: Any = "float32",
        layout: str | None = None,
        pin_memory: bool = False,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        _check_dataset(dataset)
        super().__init__(
            len(dataset),
            batch_size,
            shuffle=shuffle,
            seed=seed,
            drop_last=drop_last,
            pad_last=pad_last,
            handover=Handover(to, pin_memory),
            threads=threads,
            ranks=Ranks(rank, world_size),
        )
        self._dataset = dataset
        self._skipped: dict[int, str] = {}
        self._fields = _checked_fields(fields, dataset, to)
        if pad_last and "mask" not in self._fields:
            raise ValueError(
                f"pad_last=True needs a way to tell padding from samples. Pass fields={(*self._fields, 'mask')}."
            )
        self._layout = ("NCHW" if to == "torch" else "NHWC") if layout is None else one_of("layout", layout, LAYOUTS)
        if self._layout == "channels_last" and to != "torch":
            raise ValueError('layout="channels_last" is torch\'s memory format. Pass to="torch", or layout="NHWC".')
        output = Output(dtype_name(dtype), planar=self._layout == "NCHW")
        self._handover.check_dtype(output.dtype)
        self._recipe = Recipe(dataset, checked_transforms(transforms), output)

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    @property
    def skipped(self) -> dict[int, str]:
        """The id of each sample that `on_error="skip"` has passed over on this rank so far, with the reason."""
        return dict(self._skipped)

    def explain(self) -> str:
        """Say, as text, which stages run where and why."""
        return explain(self._recipe, self._schedule(), self._state(), self._handover, self._layout, self._threads())

    def __repr__(self) -> str:
        return f"<imfeed.Loader: {len(self._dataset):,} images in batches of {self.batch_size}>"

    def _fingerprint(self) -> str:
        return self._dataset._fingerprint

    def _prepare(self) -> None:
        self._recipe.source.check_unchanged()
        load_kernels(self._recipe.outline)

    def _most_useful_threads(self) -> int:
        return super()._most_useful_threads() if self._recipe.is_bound_by_memory else 32

    def _jobs(self, window: Window) -> Iterator[Job[Iterable[Any]]]:
        recipe, repeats = self._recipe, self._dataset._repeats
        ids = self._dataset._ids_at(window.positions)
        keys = _NO_KEYS
        if recipe.is_random:
            keys = sample_keys(window.seed, window.epoch, ids, None if repeats is None else repeats[window.positions])
        jobs = self._stored_jobs if recipe.source.is_ready(ids) else self._decoded_jobs
        return jobs(window, ids, keys)

    def _stored_jobs(self, window: Window, ids: Integers, keys: Keys) -> Iterator[Job[Iterable[Any]]]:
        """The whole window is planned at once."""
        recipe = self._recipe
        renderer = recipe.renderer(ids, keys, recipe.source.read(ids))
        call, companions = renderer.as_one_call(), self._companions(ids, window.real, window.size)
        task_size = max(1, _JOB_BYTES // recipe.sample_bytes)
        job_size = window.size * min(max(task_size // window.size, 1), _MOST_STEPS_IN_A_BUFFER)

        def finish(images: Array, wait: Callable[[], None] | None, _: object) -> Iterable[Any]:
            if wait:
                wait()
            return self._batches_of(companions, images)

        def job(start: int, count: int) -> Job[Iterable[Any]]:
            target = window.pool.take((count // window.size, window.size, *recipe.memory_shape), recipe.output.dtype)
            if call:
                wait = window.board.post(call, start, count, target.address, target)
                return Job((), partial(finish, target.array, wait), window.board.wanted_helpers())
            parts = range(0, count, task_size)
            tasks = [partial(renderer.render, start + at, min(task_size, count - at), target, at) for at in parts]
            return Job(tasks, partial(finish, target.array, None))

        return (job(start, min(job_size, len(ids) - start)) for start in range(0, len(ids), job_size))

    def _decoded_jobs(self, window: Window, ids: Integers, keys: Keys) -> Iterator[Job[Iterable[Any]]]:
        """Sizes are known only once the images are read, so each task plans its own samples."""
        recipe, task_size = self._recipe, self._recipe.source.samples_in_a_task

        def render(part: slice, target: Target, at: int) -> tuple[Integers, Flags]:
            pixels, read, sound = read_with_stand_ins(recipe.source, ids[part], self._dataset._ids)
            recipe.renderer(read, keys[part], pixels).render(0, len(pixels), target, at)
            return read, sound

        def finish(step: slice, images: Array, results: list[tuple[Integers, Flags]]) -> Iterable[Any]:
            read, sound = (np.concatenate(each) for each in zip(*results, strict=True))
            self._skipped.update((sample, recipe.source.skipped[sample]) for sample in ids[step][~sound].tolist())
            real = sound if window.real is None else sound & window.real[step]
            return self._batches_of(self._companions(read, real, window.size), images)

        for start in range(0, len(ids), window.size):
            end = start + window.size
            target = window.pool.take((1, window.size, *recipe.memory_shape), recipe.output.dtype)
            parts = (slice(first, min(first + task_size, end)) for first in range(start, end, task_size))
            yield Job(
                [partial(render, part, target, part.start - start) for part in parts],
                partial(finish, slice(start, end), target.array),
            )
            del target

    def _companions(self, ids: Integers, real: Flags | None, size: int) -> list[Iterator[Any] | None]:
        """For each field but the image, its values step by step."""
        source = self._recipe.source

        def steps(field: str) -> Iterator[Any]:
            if field == "label":
                values: Array = source.labels_of(ids)
            elif field == "id":
                values = ids.copy()
            elif field == "mask":
                values = np.ones(len(ids), bool) if real is None else real.copy()
            else:
                values = source.columns[field][ids]
            return iter(self._handover.each(values.reshape(len(ids) // size, size, *values.shape[1:])))

        return [None if field == "image" else steps(field) for field in self._fields]

    def _batches_of(self, companions: list[Iterator[Any] | None], images: Array) -> Iterable[Any]:
        if self._layout == "channels_last":
            images = images.transpose(0, 1, 4, 2, 3)
        steps = self._handover.each(images, self._recipe.output.dtype)
        fields = [steps if values is None else islice(values, len(images)) for values in companions]
        return map(batch_type(self._fields), *fields)


def _check_dataset(dataset: object) -> None:
    if not isinstance(dataset, Dataset):
        remedy = "Wrap it with imfeed.from_arrays or imfeed.from_sequence."
        if hasattr(dataset, "keys"):
            remedy = f"Choose one of its splits, as in data[{next(iter(dataset.keys()), 'train')!r}]."
        raise TypeError(f"A Loader takes an imfeed Dataset, but got a {type(dataset).__name__}. {remedy}")
    if not len(dataset):
        raise ValueError(
            "The data set is empty, so a loader has no samples to deliver. Check how it was split or chosen."
        )


def _checked_fields(fields: Sequence[str], dataset: Dataset, to: str) -> tuple[str, ...]:
    columns = dataset._source.columns
    chosen = (fields,) if isinstance(fields, str) else tuple(fields)
    for field in chosen:
        one_of("Each of fields", field, ("image", "label", "id", "mask", *columns))
        if not field.isidentifier() or keyword.iskeyword(field) or field.startswith("_"):
            raise ValueError(
                f"The column {field!r} cannot name a field of a tuple. Look it up by the field 'id' instead."
            )
        if field in columns and to != "numpy" and columns[field].dtype.kind not in "buif":
            raise ValueError(f"The column {field!r} holds {columns[field].dtype}, which {to} has no tensors of.")
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"fields must name at least one field, and each only once, but is {chosen}.")
    return chosen
