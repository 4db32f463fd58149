"""The jobs for batches that are more than images of one size: those with targets, and ragged ones."""

from collections import ChainMap
from collections.abc import Iterable
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Integers, keep_freed_pages, spread, to_numpy
from imfeed.data import Dataset
from imfeed.engine.render.cpu.fused import load_kernels
from imfeed.engine.sample_function import Sample
from imfeed.loader.contents.collation import Collator
from imfeed.loader.contents.recipe import Recipe
from imfeed.loader.contents.stand_ins import Candidates
from imfeed.loader.jobs.run_planning import RunPlanner
from imfeed.loader.jobs.view_steps import StepForm, ViewStep
from imfeed.loader.windows import Jobs, Window
from imfeed.runtime import native
from imfeed.runtime.draws import Keys
from imfeed.runtime.threads import Job

_PIXELS_IN_A_TASK = 4_000_000  # as delivered: enough to hide Python's share, and few enough to keep all threads busy


class SampleRenderer:
    """A job is one step, and each of its tasks plans, reads and renders some samples with all their targets."""

    is_bound_by_memory = False

    def __init__(
        self, dataset: Dataset, recipes: list[Recipe], form: StepForm, collator: Collator, candidates: Candidates
    ) -> None:
        self.recipes, self.output, self._form, self._collator = recipes, form.output, form, collator
        self._dataset, self._reader, self._cargo = dataset, dataset._reader, recipes[0].cargo
        self.planner = RunPlanner(dataset, recipes, candidates)
        keep_freed_pages()

    @property
    def is_ready(self) -> bool:
        return self._reader.is_ready(self._dataset._ids[spread(len(self._dataset), 16)])

    def prepare(self) -> None:
        self._reader.check_unchanged()
        if self._cargo:
            self._cargo.reader.check_unchanged()
            native.load("remap", *["resample"] * bool(self._cargo.reader.scales))
        for recipe in self.recipes:
            load_kernels(recipe.outline, recipe.source_dtype)
        if self._collator.mixer:
            native.kernel("blend")

    def jobs(self, window: Window, ids: Integers, keys: Keys) -> Jobs:
        area = sum(recipe.shape[0] * recipe.shape[1] for recipe in self.recipes)
        task_size = max(1, _PIXELS_IN_A_TASK // area) if area else self._reader.task_size()
        if not self._reader.is_ready(ids) or self.planner.runs_user_code:
            task_size = min(task_size, self._reader.task_size())
        for start in range(0, len(ids), window.size):
            span = slice(start, start + window.size)
            real = None if window.real is None else window.real[span]
            yield self._job(window._replace(positions=window.positions[span], real=real), keys[span], task_size)

    def _job(self, step: Window, keys: Keys, task_size: int) -> Job[Iterable[Any]]:
        blend = self._collator.mixer.blend(keys) if self._collator.mixer else None
        views = [ViewStep(self._form, recipe, step.size, step.pool) for recipe in self.recipes]
        parts, finished = np.array_split(np.arange(step.size), -(-step.size // task_size)), count(1)
        replaced: dict[int, int] = {}

        def task(places: Integers) -> None:
            for run, sizes in self._reader.in_runs(self._dataset._ids_at(step.positions[places])):
                own = places[run]
                plans, stand_ins = self.planner.planned(step.positions[own], keys[own], sizes)
                replaced.update((int(own[slot]), position) for slot, position in stand_ins.items())
                for view in views:
                    view.render(plans.pop(0), int(own[0]), len(own))
            if next(finished) == len(parts):  # the last to finish has the whole step at hand
                for view in views:
                    view.complete(blend, step.partners)

        def finish(_: object) -> Iterable[Any]:
            delivered = [view.delivered() for view in views]
            made = {name: tuple(each[name] for each in delivered) for name in delivered[0]}
            mapped = self._agreed([view.values for view in views if view.values is not None])
            return self._collator.batch(self.planner.with_stand_ins(step, replaced), blend, made, mapped)

        return Job([partial(task, places) for places in parts], finish)

    def _agreed(self, views: list[list[Sample]]) -> list[Sample] | None:
        """Each sample's other fields, as MapSample left them. A batch holds those once, for all views."""
        if len(views) < 2:
            return views[0] if views else None
        samples = []
        for versions in zip(*views, strict=True):
            samples.append(sample := dict(ChainMap(*versions)))
            for name in sample.keys() & self._collator.names:
                if not all(_are_equal(sample[name], each[name]) for each in versions if name in each):
                    raise ValueError(
                        f"MapSample gives the views different values for {name!r}, but only images and targets are "
                        "delivered for each view. Put it before Views, or give each view's value a name of its own."
                    )
        return samples


def _are_equal(one: Any, other: Any) -> bool:
    one, other = to_numpy(one), to_numpy(other)
    return np.array_equal(one, other, equal_nan=one.dtype.kind == other.dtype.kind == "f")
