"""The jobs that read and render a window's images on the CPU."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, count, starmap
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.ndarrays import Array, Flags, Integers, keep_freed_pages, spread
from imfeed.data import Dataset
from imfeed.engine.plan.stages import Blend
from imfeed.engine.render.cpu.blending import blend_in_place, cast_into, close_gaps
from imfeed.engine.render.cpu.fused import kernels_of, load_kernels
from imfeed.engine.render.output import STORAGE, Output, Target
from imfeed.loader.contents.collation import Collator
from imfeed.loader.contents.recipe import Recipe
from imfeed.loader.contents.stand_ins import Candidates
from imfeed.loader.jobs.planned_reads import PlannedReads
from imfeed.loader.jobs.run_planning import RunPlanner
from imfeed.loader.windows import Jobs, Window
from imfeed.runtime import native
from imfeed.runtime.draws import Keys
from imfeed.runtime.threads import Job
from imfeed.runtime.work_queue import KernelCall

# Small batches are rendered together up to this size. Less, and Python's share grows; more, and the batches under
# way fall out of the CPU's cache.
_JOB_BYTES = 3 << 20
# A larger batch is not in the cache when its buffer comes round again, so it is written past the cache.
CACHED_BATCH_BYTES = 4 << 20
# Small batches share a buffer, and one that the user keeps holds it all.
_MOST_STEPS_IN_A_BUFFER = 16
_MAPPED_IN_A_TASK = 32
# With a smaller share of known sizes, hardly a task is without an unknown one.
_WORTH_PLANNING = 0.95

Deliver: TypeAlias = Callable[[int, Array], Iterable[Any]]
"""From a view's number and its images, with an axis of steps in front, to what each step's batch holds."""
_Render: TypeAlias = Callable[[slice, list[Target], int], dict[int, int]]
"""Renders a part of the window into targets from some sample on. Returns the stand-ins' positions, by place."""


class HostRenderer:
    def __init__(
        self,
        dataset: Dataset,
        recipes: list[Recipe],
        output: Output,
        batch_size: int,
        collator: Collator,
        deliver: Deliver,
        candidates: Candidates,
    ) -> None:
        self.recipes, self.output, self._collator, self._deliver = recipes, output, collator, deliver
        self._dataset, self._reader, self._mixer = dataset, dataset._reader, collator.mixer
        self.planner = RunPlanner(dataset, recipes, candidates)
        # Samples are blended at full precision, and cast afterwards.
        self._rendered = replace(output, dtype="float32") if self._mixer and output.dtype != "uint8" else output
        value_bytes = np.dtype(STORAGE[self._rendered.dtype]).itemsize
        self._sample_bytes = sum(math.prod(recipe.shape) for recipe in recipes) * value_bytes
        if not self._mixer and batch_size * self._sample_bytes > CACHED_BATCH_BYTES:
            self.output = self._rendered = replace(output, streams=True)
        keep_freed_pages()

    @property
    def is_ready(self) -> bool:
        return self._reader.is_ready(self._dataset._ids[spread(len(self._dataset), 16)])

    @property
    def is_bound_by_memory(self) -> bool:
        kernels = {name for recipe in self.recipes for name in kernels_of(recipe.outline, recipe.source_dtype)}
        return kernels <= {"gather", "float_gather"} and not self.planner.runs_user_code and self.is_ready

    def prepare(self) -> None:
        self._reader.check_unchanged()
        for recipe in self.recipes:
            load_kernels(recipe.outline, recipe.source_dtype)
        if self._mixer:
            native.kernel("blend")

    def jobs(self, window: Window, ids: Integers, keys: Keys) -> Jobs:
        """The plan is made now. Other fields and buffers are left to the thread that asks for the jobs."""
        jobs_of = self._planned(window, ids, keys)
        return chain.from_iterable(starmap(jobs_of, window.even_parts()))

    def _planned(self, window: Window, ids: Integers, keys: Keys) -> Callable[[Window, int], Jobs]:
        """What makes the jobs for the steps that follow so many of these samples."""
        ready = self._reader.is_ready(ids)
        if not ready or self.planner.runs_user_code:
            # A job is one step, so that a sample's error does not cost the valid batches before it.
            task_size = _MAPPED_IN_A_TASK if ready else self._reader.task_size()
            reads = None if self.planner.runs_user_code else self._planned_reads(ids, keys)
            return partial(
                self._task_jobs, keys, partial(self._read_and_render, window.positions, keys, reads), task_size, 1
            )
        # The pixels lie ready, so the whole window is planned at once.
        pixels = self._reader.read(ids)
        renderers = [recipe.planned(ids, keys, pixels).renderer(self._rendered) for recipe in self.recipes]
        task_size = max(1, _JOB_BYTES // self._sample_bytes)
        steps = 1 if self._mixer else min(max(task_size // window.size, 1), _MOST_STEPS_IN_A_BUFFER)
        if len(renderers) == 1 and not self._mixer and (call := renderers[0].as_one_call()):
            return partial(self._queued_jobs, call, steps)

        def render(part: slice, targets: list[Target], at: int) -> dict[int, int]:
            for renderer, target in zip(renderers, targets, strict=True):
                renderer.render(part.start, part.stop - part.start, target, at)
            return {}

        return partial(self._task_jobs, keys, render, task_size, steps)

    def _planned_reads(self, ids: Integers, keys: Keys) -> PlannedReads | None:
        """Where reduced pixels begin is known only once they are read."""
        sizes = self._reader.known_sizes(ids)
        if not self._reader.reduced_decoding and np.count_nonzero(sizes) > _WORTH_PLANNING * sizes.size:
            with suppress(ValueError):
                return PlannedReads(self._reader, self.recipes, self._rendered, ids, keys, sizes)
        return None

    def _read_and_render(
        self, positions: Integers, keys: Keys, reads: PlannedReads | None, part: slice, targets: list[Target], at: int
    ) -> dict[int, int]:
        """Unless the window's plan serves, a task plans its own samples. That also raises any error when it is due."""
        if reads and reads.render(part, targets, at):
            return {}
        positions, keys, stand_ins = positions[part], keys[part], dict[int, int]()
        for run, sizes in self._reader.in_runs(self._dataset._ids_at(positions)):
            views, replaced = self.planner.planned(positions[run], keys[run], sizes)
            for target in targets:  # each view is dropped as it is done, so that one run's pixels are held at a time
                views.pop(0).renderer(self._rendered).render(0, len(sizes), target, at + run.start)
            stand_ins.update((at + run.start + slot, position) for slot, position in replaced.items())
        return stand_ins

    def _queued_jobs(self, call: KernelCall, steps: int, window: Window, before: int) -> Jobs:
        """The fastest way, for a single kernel call: a job costs Python next to nothing."""
        values, total = self._collator.values_of(window), len(window.positions) // window.size
        shape = (window.size, *self.output.memory_shape(self.recipes[0].shape))

        def finish(images: Array, wait: Callable[[], None], _: object) -> Iterable[Any]:
            wait()
            return self._collator.batches([self._deliver(0, images)], len(images), values)

        def job(first: int, steps: int) -> Job[Iterable[Any]]:
            target = window.pool.take((steps, *shape), self.output.dtype)
            wait = window.queue.submit(call, before + first * window.size, steps * window.size, target.address, target)
            return Job((), partial(finish, target.array, wait), window.queue.wanted_helpers())

        for first in range(0, total, steps):
            yield job(first, min(steps, total - first))

    def _task_jobs(self, keys: Keys, render: _Render, task_size: int, steps: int, window: Window, before: int) -> Jobs:
        blend = self._mixer.blend(keys[before:]) if self._mixer else None
        job_size, total = window.size * steps, len(window.positions)

        def job(span: slice) -> Job[Iterable[Any]]:
            def targets_of(output: Output) -> list[Target]:
                leading = (span.stop - span.start) // window.size, window.size
                shapes = (output.memory_shape(recipe.shape) for recipe in self.recipes)
                return [window.pool.take((*leading, *shape), output.dtype) for shape in shapes]

            targets = targets_of(self._rendered)
            finals = targets if self._rendered == self.output else targets_of(self.output)
            own_blend = Blend(*(values[span] for values in blend)) if blend else None
            starts, finished = range(span.start, span.stop, task_size), count(1)

            def task(start: int) -> dict[int, int]:
                part = slice(before + start, before + min(start + task_size, span.stop))
                replaced = render(part, targets, start - span.start)
                if own_blend and next(finished) == len(starts):  # the last to finish has every partner at hand
                    self._blend(own_blend, window.partners, targets, finals)
                return replaced

            own = window._replace(
                positions=window.positions[span], real=None if window.real is None else window.real[span]
            )
            return Job([partial(task, start) for start in starts], partial(self._finish, own, own_blend, finals))

        return (job(slice(start, min(start + job_size, total))) for start in range(0, total, job_size))

    def _blend(self, blend: Blend, partners: Flags | None, targets: list[Target], finals: list[Target]) -> None:
        for target, final in zip(targets, finals, strict=True):
            blend_in_place(target.array[0], blend, self.output.planar)
            close_gaps(target.array[0], partners)
            if final is not target:
                cast_into(target.array[0], self.output, final)

    def _finish(
        self, window: Window, blend: Blend | None, targets: list[Target], results: list[dict[int, int]]
    ) -> Iterable[Any]:
        window = self.planner.with_stand_ins(window, {place: at for result in results for place, at in result.items()})
        first = window.partner_count if blend else 0
        views = [self._deliver(view, target.array[:, first:]) for view, target in enumerate(targets)]
        return self._collator.batches(views, len(targets[0].array), self._collator.values_of(window, blend))
