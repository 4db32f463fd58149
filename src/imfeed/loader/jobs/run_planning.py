"""Plans and reads a run of samples that fit in memory together, for every view."""

from contextlib import suppress

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Integers
from imfeed.data import Dataset
from imfeed.data.pixels import Pixels
from imfeed.data.spatial.batch_targets import Targets
from imfeed.engine.plan.regions import regions_read
from imfeed.engine.planning import ImageForm, Planned
from imfeed.loader.contents.recipe import Recipe
from imfeed.loader.contents.stand_ins import Candidates
from imfeed.loader.windows import Window
from imfeed.runtime.draws import Keys


class RunPlanner:
    def __init__(self, dataset: Dataset, recipes: list[Recipe], candidates: Candidates) -> None:
        self._dataset, self._reader, self._recipes, self._candidates = dataset, dataset._reader, recipes, candidates
        self._cargo = recipes[0].cargo
        self.runs_user_code = any(recipe.runs_user_code for recipe in recipes)
        self.skipped: dict[int, str] = {}

    def planned(self, positions: Integers, keys: Keys, sizes: Integers) -> tuple[list[Planned], dict[int, int]]:
        """Each view's plan with its pixels, and the positions of stand-ins by their place in the run."""
        if views := self._planned_then_read(positions, keys, sizes):
            return views, {}
        valid, pixels, targets = self._recipes[0].read_valid(positions, self._candidates)
        # Whether a sample is reduced must not depend on a bad one beside it.
        views = self._planned_then_read(valid, keys, pixels.size_rows()) if self._reader.reduced_decoding else None
        replaced = {slot: int(valid[slot]) for slot in np.flatnonzero(valid != positions).tolist()}
        return views or self._views(valid, keys, pixels, targets), replaced

    def with_stand_ins(self, window: Window, replaced: dict[int, int]) -> Window:
        """The window as it was rendered. `replaced` has the positions of stand-ins by their place in it."""
        if not replaced:
            return window
        places, positions = list(replaced), window.positions.copy()
        bad = self._dataset._ids[positions[places]].tolist()
        self.skipped.update((each, self._reader.skipped[each]) for each in bad)
        real = np.ones(len(positions), bool) if window.real is None else window.real.copy()
        positions[places], real[places] = list(replaced.values()), False
        return window._replace(positions=positions, real=real)

    def _planned_then_read(self, positions: Integers, keys: Keys, sizes: Integers) -> list[Planned] | None:
        """Read only what the plans show. None if a size is not known or is wrong, or if anything fails."""
        if self.runs_user_code or not sizes.all():
            return None
        with suppress(DataError, ValueError):
            targets = self._cargo.reader.read(positions, sizes) if self._cargo else None
            views = self._views(positions, keys, ImageForm.of_sizes(sizes, self._reader.channels), targets)
            regions = regions_read([view.plan for view in views], sizes, may_reduce=self._reader.reduced_decoding)
            pixels = self._reader.read(self._dataset._ids_at(positions), regions)
            if (pixels.size_rows() == sizes).all():
                return [view.reading(pixels) for view in views]
        return None

    def _views(
        self, positions: Integers, keys: Keys, images: Pixels | ImageForm, targets: Targets | None
    ) -> list[Planned]:
        ids = self._dataset._ids_at(positions)
        return [
            recipe.planned(ids, keys, images, recipe.geometry(targets, positions, keys)) for recipe in self._recipes
        ]
