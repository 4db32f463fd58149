"""Plans a whole window of images that are still to be decoded, so that a task costs Python little but its reading."""

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Integers, within_budget
from imfeed.data.sources.source import PIXELS_AT_ONCE
from imfeed.data.sources.source_reader import Reader
from imfeed.engine.plan.regions import on_parts, regions_read
from imfeed.engine.planning import ImageForm
from imfeed.engine.render.cpu.fused import PackedPlan
from imfeed.engine.render.cpu.passes import Span
from imfeed.engine.render.output import Output, Target
from imfeed.loader.contents.recipe import Recipe
from imfeed.runtime.draws import Keys


class PlannedReads:
    """It goes by the sizes that earlier reads showed. Making it raises ValueError if the transforms refuse one."""

    def __init__(
        self, reader: Reader, recipes: list[Recipe], output: Output, ids: Integers, keys: Keys, sizes: Integers
    ) -> None:
        self._reader, self._ids, self._areas = reader, ids, sizes[:, 0] * sizes[:, 1]
        # An image of unknown size is planned as if it had another's, and that plan is never used.
        self._sizes = np.where(self._areas[:, np.newaxis] > 0, sizes, sizes[self._areas.argmax()])
        form = ImageForm.of_sizes(self._sizes, reader.channels)
        plans = [recipe.planned(ids, keys, form).plan for recipe in recipes]
        self._regions = regions_read(plans, self._sizes, may_reduce=False)
        corners = self._regions[:, [0, 1, 4]]
        self._plans = [PackedPlan(on_parts(plan, corners), len(ids), reader.dtype.name, output) for plan in plans]

    def render(self, part: slice, targets: list[Target], at: int) -> bool:
        """False if an image cannot be read, or has another size than it was planned with."""
        if not (areas := self._areas[part]).all():
            return False
        runs = within_budget(areas, PIXELS_AT_ONCE)
        return all(
            self._render_run(part.start + run.start, run.stop - run.start, targets, at + run.start) for run in runs
        )

    def _render_run(self, first: int, count: int, targets: list[Target], at: int) -> bool:
        run = slice(first, first + count)
        try:
            pixels = self._reader.read(self._ids[run], self._regions[run])
        except DataError:
            return False
        if not (pixels.size_rows() == self._sizes[run]).all():
            return False
        span = Span(pixels.cropped(self._regions[run, :4]), 0, first, count)
        for plan, target in zip(self._plans, targets, strict=True):
            plan.render_span(span, target, at)
        return True
