"""What goes through the transforms together with the images, and the checks that it can."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Integers
from imfeed.data import Dataset
from imfeed.data.pixels import Pixels
from imfeed.data.sources.skipping import stand_in_order
from imfeed.data.spatial.batch_targets import Targets
from imfeed.data.spatial.target_reader import TargetReader
from imfeed.data.spatial_field import IGNORE
from imfeed.engine.following import second_image_plan
from imfeed.engine.left_behind import lies_on_image
from imfeed.engine.plan.geometry import Geometry
from imfeed.engine.plan.stages import normalises
from imfeed.loader.contents.collation import values_at
from imfeed.loader.contents.field_choice import FieldChoice
from imfeed.loader.contents.stand_ins import Candidates
from imfeed.runtime.draws import Keys

_NONE = np.empty(0, np.int64)


class Cargo:
    """The targets that `fields` names, and those that transforms look at. `seen` is as `transform.seen_by` gives it."""

    def __init__(self, dataset: Dataset, choice: FieldChoice, seen: set[str]) -> None:
        self._dataset, self._images, self._choice = dataset, dataset._reader, choice
        self.sees_samples = "samples" in seen
        self.fields = {
            name: field
            for name, field in dataset._fields.spatial.items()
            if name in choice.names or self.sees_samples or (field.kind == "objects" and "objects" in seen)
        }
        self.reader = TargetReader(self._images, dataset._ids, self.fields)
        self._refuse_known_problems()
        for name, field in self.fields.items():
            if name in choice.names and field.kind == "segmentation" and field.ignore == IGNORE:
                self._warn_if_ignore_is_a_class(name)

    def geometry(self, targets: Targets, positions: Integers, keys: Keys) -> Geometry:
        return Geometry(targets, self._values(positions, keys) if self.sees_samples else None)

    def outline(self) -> Geometry:
        """For no samples."""
        return Geometry(self.reader.read(_NONE, _NONE.reshape(0, 2)))

    def with_stand_ins(self, positions: Integers, candidates: Candidates) -> tuple[Integers, Pixels, Targets]:
        """The samples, with another position for each whose image or target is bad."""
        try:
            return positions, *self._read(positions)
        except DataError:
            positions = np.array([next(self._valid(position, candidates)) for position in positions.tolist()])
        return positions, *self._read(positions)

    def check(self, geometry: Geometry, *, to_float: bool) -> None:
        """Refuse before the first batch what would fail in it."""
        if "geometry" in self._choice.made:
            geometry.matrices()
        for name, field in self.fields.items():
            if name not in self._choice.names:
                continue
            if field.kind == "segmentation":
                geometry.fill_of(name)
            elif field.kind == "image":
                plan = second_image_plan(geometry, name, to_float=True)
                if not to_float and normalises(plan):
                    raise ValueError(f'dtype="uint8" cannot hold the normalised {name!r}. Choose a float dtype.')
            elif field.kind == "objects" and field.flip_pairs is None:
                _warn_of_unpaired_keypoints(geometry, name)
        self._warn_of_added_maps(geometry)

    def _read(self, positions: Integers) -> tuple[Pixels, Targets]:
        pixels = self._images.read(self._dataset._ids_at(positions))
        return pixels, self.reader.read(positions, pixels.size_rows())

    def _valid(self, position: int, candidates: Candidates) -> Iterator[int]:
        ids = self._dataset._ids
        among = candidates(position) if candidates else None
        order = stand_in_order(int(ids[position]), len(ids if among is None else among))
        for each in chain([position], order if among is None else (int(among[at]) for at in order)):
            try:
                self._read(np.array([each]))
            except DataError as error:
                self._images.pass_over(int(ids[each]), error)
            else:
                yield each
        raise DataError(f"None of the {len(ids)} samples can be read. {self._images.skipped[int(ids[position])]}")

    def _values(self, positions: Integers, keys: Keys) -> list[dict[str, Any]]:
        columns = {name: values_at(field, positions, keys) for name, field in self._dataset._sample_fields.items()}
        return [
            {name: values[at] if values.ndim > 1 else values.item(at) for name, values in columns.items()}
            for at in range(len(positions))
        ]

    def _warn_if_ignore_is_a_class(self, name: str) -> None:
        classes = self.fields[name].classes
        if (highest := len(classes) - 1 if classes else self.reader.highest_seen(name)) >= IGNORE + (not classes):
            warn(
                f"The numbers in {name!r} run up to {highest}, so {IGNORE} may be one of its classes. But {IGNORE} is "
                "also its `ignore`, which padding gets and losses leave out. Choose another: "
                f"with_fields({name}=imfeed.fields.Segmentation(ignore=-1))."
            )

    def _warn_of_added_maps(self, geometry: Geometry) -> None:
        """The geometry's moves are those since the last MapSample."""
        if not geometry.values or not (moves := geometry.pixel_moves):
            return
        for name, value in geometry.values[0].items():
            is_added = name in self._choice.names and name not in self._dataset._sample_fields
            if is_added and lies_on_image(tuple(getattr(value, "shape", ())), *geometry.targets.sizes[0].tolist()):
                warn(
                    f"The field {name!r} that MapSample adds has the image's shape, but {moves[0].name} then moves "
                    "only the image, so the two no longer match. Put MapSample after the transforms that move pixels."
                )

    def _refuse_known_problems(self) -> None:
        """Or the error would come hours into the training."""
        problems = self.reader.problems()
        for position, problem in problems.items():
            if not self._images.opened.locate(int(self._dataset._ids[position]))[0].skip_errors:
                others = f" {len(problems) - 1:,} more samples have bad annotations." * (len(problems) > 1)
                raise DataError(f'{problem}{others} To pass over such samples, open the data with on_error="skip".')


def _warn_of_unpaired_keypoints(geometry: Geometry, name: str) -> None:
    if (flip := geometry.flipped_by) and geometry.objects[name].keypoints.shape[1] > 1:
        warn(
            f"{flip} mirrors the keypoints of {name!r}, but the data does not say which are left and right, so "
            f"none are exchanged. List the pairs, or none: with_fields({name}=imfeed.fields.Objects(flip_pairs=[]))."
        )
