"""Turns a window of positions into the jobs that render and hand over its batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from imfeed.core.ndarrays import Array, Flags, Integers, keep_freed_pages
from imfeed.data import Dataset
from imfeed.data.sources.skipping import read_with_stand_ins
from imfeed.data.sources.source import spread
from imfeed.engine.chains import taken_apart
from imfeed.engine.plan import Blend, Plan, largest_magnitude
from imfeed.engine.render.cpu.blending import blend_in_place, cast_into
from imfeed.engine.render.cpu.fused import load_kernels
from imfeed.engine.render.cpu.passes import kernel_for
from imfeed.engine.render.output import Output, Target, check_fits_float16
from imfeed.engine.transform import Transforms
from imfeed.loader.epochs import Window
from imfeed.loader.frameworks.adapter import FrameworkAdapter, batch_type
from imfeed.loader.mixer import Mixer
from imfeed.loader.recipe import NO_KEYS, Recipe
from imfeed.runtime import native
from imfeed.runtime.draws import Keys, sample_keys
from imfeed.runtime.threads import Job
from imfeed.runtime.work_queue import KernelCall

# Small batches are rendered together up to this size. Less, and Python's share grows; more, and the batches under
# way fall out of the CPU's cache.
_JOB_BYTES = 3 << 20
# A larger batch is not in the cache when its buffer comes round again, so it is written past the cache.
_CACHED_BATCH_BYTES = 4 << 20
# Small batches share a buffer, and one that the user keeps holds it all.
_MOST_STEPS_IN_A_BUFFER = 16
_MAPPED_IN_A_TASK = 32

Jobs: TypeAlias = Iterator[Job[Iterable[Any]]]
_Read: TypeAlias = tuple[Integers, Flags]
"""The ids that were rendered, and which of them are not stand-ins."""
_Render: TypeAlias = Callable[[slice, list[Target], int], _Read]


class Placement(NamedTuple):
    """How the work is shared between the host and a device, in the words of `explain`."""

    device: str
    resident: bool
    why: str
    transfer: str
    renderer: str
    plans: list[Plan]
    """What the device does for each view, if anything."""


class BatchMaker:
    def __init__(
        self,
        dataset: Dataset,
        transforms: Transforms,
        fields: tuple[str, ...],
        adapter: FrameworkAdapter,
        dtype: str,
        layout: str,
        batch_size: int,
    ) -> None:
        self.dataset, self.source, self.adapter = dataset, dataset._source, adapter
        chains, mixing = taken_apart(transforms)
        self.chains, self.fields, self.dtype, self.layout = chains, fields, dtype, layout
        self.output = Output(dtype, planar=layout == "NCHW")
        # Samples are blended at full precision, and cast afterwards.
        rendered = replace(self.output, dtype="float32") if mixing and dtype != "uint8" else self.output
        self.recipes = [Recipe(dataset, chain, rendered) for chain in chains]
        if dtype == "float16":
            check_fits_float16(max(largest_magnitude(recipe.outline, 255) for recipe in self.recipes))
        if not mixing and batch_size * sum(recipe.sample_bytes for recipe in self.recipes) > _CACHED_BATCH_BYTES:
            self.output = replace(self.output, streams=True)
            for recipe in self.recipes:
                recipe.output = self.output
        self.has_views = chains[0].view is not None
        sizes = {recipe.shape[:2] for recipe in self.recipes}
        self.mixer = Mixer(mixing, dataset, sizes, labelled="label" in fields) if mixing else None
        keep_freed_pages()
        self.skipped: dict[int, str] = {}
        self.stand_ins: Integers | None = None
        """The ids that may stand in for a skipped sample, where not all may."""

    @property
    def is_ready(self) -> bool:
        return self.source.is_ready(self.dataset._ids[spread(len(self.dataset), 16)])

    @property
    def is_bound_by_memory(self) -> bool:
        kernels = {kernel_for(stage) for recipe in self.recipes for stage in recipe.outline}
        return kernels == {"gather"} and not self._runs_user_code and self.is_ready

    @property
    def _runs_user_code(self) -> bool:
        return any(recipe.runs_user_code for recipe in self.recipes)

    def placement(self) -> Placement | None:
        return None

    def prepare(self) -> None:
        self.source.check_unchanged()
        for recipe in self.recipes:
            load_kernels(recipe.outline)
        if self.mixer:
            native.kernel("blend")

    def jobs(self, window: Window, repeats: Integers | None) -> Jobs:
        ids = self.dataset._ids_at(window.positions)
        keys = self._keys(window, ids, repeats)
        ready = self.source.is_ready(ids)
        if not ready or self._runs_user_code:
            # A job is one step, so that a sample's error does not cost the valid batches before it.
            task_size = _MAPPED_IN_A_TASK if ready else self.source.samples_in_a_task
            return self._jobs_of_tasks(window, ids, keys, partial(self._read_and_render, ids, keys), task_size, 1)

        # The pixels lie ready, so the whole window is planned at once.
        pixels = self.source.read(ids)
        renderers = [recipe.renderer(ids, keys, pixels) for recipe in self.recipes]
        task_size = max(1, _JOB_BYTES // sum(recipe.sample_bytes for recipe in self.recipes))
        if not (self.has_views or self.mixer) and (call := renderers[0].as_one_call()):
            return self._queued_jobs(window, ids, call, task_size)

        def render(part: slice, targets: list[Target], at: int) -> _Read:
            for renderer, target in zip(renderers, targets, strict=True):
                renderer.render(part.start, part.stop - part.start, target, at)
            return ids[part], np.ones(part.stop - part.start, bool)

        return self._jobs_of_tasks(
            window, ids, keys, render, task_size, 1 if self.mixer else _steps_in_a_job(task_size, window)
        )

    def _keys(self, window: Window, ids: Integers, repeats: Integers | None) -> Keys:
        random = self.mixer or any(recipe.is_random for recipe in self.recipes)
        return sample_keys(window.seed, window.epoch, ids, repeats) if random else NO_KEYS

    def _read_and_render(self, ids: Integers, keys: Keys, part: slice, targets: list[Target], at: int) -> _Read:
        """Sizes are known only once the images are read, so each task plans its own samples."""
        begun = None if self._runs_user_code else self.source.begin_reading(ids[part])
        if begun:
            pixels, read, valid = begun.pixels, ids[part], np.ones(len(begun.pixels), bool)
        else:
            among = self.dataset._ids if self.stand_ins is None else self.stand_ins
            pixels, read, valid = read_with_stand_ins(self.source, ids[part], among)
        renderers = [recipe.renderer(read, keys[part], pixels) for recipe in self.recipes]
        if begun:
            begun.finish(np.max([renderer.rows_read() for renderer in renderers], axis=0).tolist())
        for renderer, target in zip(renderers, targets, strict=True):
            renderer.render(0, len(pixels), target, at)
        return read, valid

    def _queued_jobs(self, window: Window, ids: Integers, call: KernelCall, wanted_size: int) -> Jobs:
        """The fastest way, for a single kernel call: a job costs Python next to nothing."""
        by_step = ids.reshape(-1, window.size)
        companions = self._companions(by_step, None if window.real is None else window.real.reshape(by_step.shape))
        shape, steps = (window.size, *self.recipes[0].memory_shape), _steps_in_a_job(wanted_size, window)

        def finish(images: Array, wait: Callable[[], None], _: object) -> Iterable[Any]:
            wait()
            return self._batches([images], companions)

        def job(first: int, steps: int) -> Job[Iterable[Any]]:
            target = window.pool.take((steps, *shape), self.output.dtype)
            wait = window.queue.submit(call, first * window.size, steps * window.size, target.address, target)
            return Job((), partial(finish, target.array, wait), window.queue.wanted_helpers())

        return (job(first, min(steps, len(by_step) - first)) for first in range(0, len(by_step), steps))

    def _jobs_of_tasks(
        self, window: Window, ids: Integers, keys: Keys, render: _Render, task_size: int, steps: int
    ) -> Jobs:
        blend = self.mixer.blend(keys) if self.mixer else None
        job_size = window.size * steps

        def job(span: slice) -> Job[Iterable[Any]]:
            def targets_of(dtype: str) -> list[Target]:
                leading = (span.stop - span.start) // window.size, window.size
                return [window.pool.take((*leading, *recipe.memory_shape), dtype) for recipe in self.recipes]

            targets = targets_of(self.recipes[0].output.dtype)
            finals = targets if self.recipes[0].output == self.output else targets_of(self.output.dtype)
            own_blend = Blend(*(values[span] for values in blend)) if blend else None
            starts, finished = range(span.start, span.stop, task_size), count(1)

            def task(start: int) -> _Read:
                read = render(slice(start, min(start + task_size, span.stop)), targets, start - span.start)
                if own_blend and next(finished) == len(starts):  # the last to finish has every partner at hand
                    self._blend(own_blend, targets, finals)
                return read

            real = None if window.real is None else window.real[span]
            return Job(
                [partial(task, start) for start in starts], partial(self._finish, ids[span], real, own_blend, finals)
            )

        return (job(slice(start, min(start + job_size, len(ids)))) for start in range(0, len(ids), job_size))

    def _blend(self, blend: Blend, targets: list[Target], finals: list[Target]) -> None:
        for target, final in zip(targets, finals, strict=True):
            blend_in_place(target.array[0], blend, self.output.planar)
            if final is not target:
                cast_into(target.array[0], self.output, final)

    def _finish(
        self, wanted: Integers, real: Flags | None, blend: Blend | None, targets: list[Target], results: list[_Read]
    ) -> Iterable[Any]:
        ids, valid = (np.concatenate(each) for each in zip(*results, strict=True))
        self.skipped.update((sample, self.source.skipped[sample]) for sample in wanted[~valid].tolist())
        soft = None
        if blend and self.mixer and "label" in self.fields:
            soft = self.mixer.soft_labels(ids, self.source.labels_of(ids), blend.label_share)[np.newaxis]
        shape, own = targets[0].array.shape[:2], np.s_[:, 1 if blend else 0 :]
        real = valid if real is None else valid & real
        companions = self._companions(ids.reshape(shape)[own], real.reshape(shape)[own], soft)
        return self._batches([target.array[own] for target in targets], companions)

    def _companions(self, ids: Integers, real: Flags | None, labels: Array | None = None) -> list[Iterator[Any] | None]:
        """For each field but the image, its values step by step. The arrays have a row for each step."""

        def values(field: str) -> Array:
            if field == "label":
                return self.source.labels_of(ids.ravel()).reshape(ids.shape) if labels is None else labels
            if field == "mask":
                return np.ones(ids.shape, bool) if real is None else real.copy()
            return ids.copy() if field == "id" else self.source.columns[field][ids]

        return [None if field == "image" else iter(self.adapter.each(values(field))) for field in self.fields]

    def _batches(self, views: list[Array], companions: list[Iterator[Any] | None]) -> Iterable[Any]:
        each = [self._handed_over(view, images) for view, images in enumerate(views)]
        return self._joined(each, len(views[0]), companions)

    def _handed_over(self, view: int, images: Array) -> Iterable[Any]:
        if self.layout == "channels_last":
            images = images.transpose(0, 1, 4, 2, 3)
        return self.adapter.each(images, self.output.dtype)

    def _joined(
        self, views: Sequence[Iterable[Any]], steps: int, companions: list[Iterator[Any] | None]
    ) -> Iterable[Any]:
        image = zip(*views, strict=True) if self.has_views else views[0]
        fields = [image if values is None else islice(values, steps) for values in companions]
        return map(batch_type(self.fields), *fields)


def _steps_in_a_job(wanted_size: int, window: Window) -> int:
    return min(max(wanted_size // window.size, 1), _MOST_STEPS_IN_A_BUFFER)
