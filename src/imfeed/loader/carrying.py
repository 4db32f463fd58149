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
from imfeed.engine.following import second_image_plan
from imfeed.engine.plan.geometry import Geometry
from imfeed.engine.plan.moves import Flip
from imfeed.engine.plan.stages import normalises
from imfeed.loader.collation import values_at
from imfeed.loader.field_choice import FieldChoice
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

    def geometry(self, targets: Targets, positions: Integers, keys: Keys) -> Geometry:
        return Geometry(targets, self._values(positions, keys) if self.sees_samples else None)

    def outline(self) -> Geometry:
        """For no samples."""
        return Geometry(self.reader.read(_NONE, _NONE.reshape(0, 2)))

    def with_stand_ins(self, positions: Integers, candidates: Integers | None) -> tuple[Integers, Pixels, Targets]:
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
            if field.kind == "image":
                plan = second_image_plan(geometry, name, to_float=True)
                if not to_float and normalises(plan):
                    raise ValueError(f'dtype="uint8" cannot hold the normalised {name!r}. Choose a float dtype.')
            elif field.kind == "objects" and field.flip_pairs is None:
                _warn_of_unpaired_keypoints(geometry, name)

    def _read(self, positions: Integers) -> tuple[Pixels, Targets]:
        pixels = self._images.read(self._dataset._ids_at(positions))
        return pixels, self.reader.read(positions, pixels.size_rows())

    def _valid(self, position: int, candidates: Integers | None) -> Iterator[int]:
        ids = self._dataset._ids
        order = stand_in_order(int(ids[position]), len(ids if candidates is None else candidates))
        for each in chain([position], order if candidates is None else (int(candidates[at]) for at in order)):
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

    def _refuse_known_problems(self) -> None:
        """Or the error would come hours into the training."""
        problems = self.reader.problems()
        for position, problem in problems.items():
            if not self._images.opened.locate(int(self._dataset._ids[position]))[0].skip_errors:
                others = f" {len(problems) - 1:,} more samples have bad annotations." * (len(problems) > 1)
                raise DataError(f'{problem}{others} To pass over such samples, open the data with on_error="skip".')


def _warn_of_unpaired_keypoints(geometry: Geometry, name: str) -> None:
    flip = next((move for move in geometry.moves if isinstance(move, Flip)), None)
    if flip and geometry.objects[name].keypoints.shape[1] > 1:
        warn(
            f"{flip.name} mirrors the keypoints of {name!r}, but the data does not say which are left and right, so "
            f"none are exchanged. List the pairs, or none: with_fields({name}=imfeed.fields.Objects(flip_pairs=[]))."
        )
