"""The record of what the transforms did to each sample's geometry, which its targets then replay."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.ndarrays import Array, Flags, Integers
from imfeed.data.spatial.batch_targets import Targets
from imfeed.engine.plan.moves import ChangeOfUnits, Flip, Move, Reframe, Size, Warp, size_rows
from imfeed.engine.plan.stages import sides_of
from imfeed.engine.plan.tracking import TrackedObjects

Formatter: TypeAlias = Callable[[dict[str, Array], int, int], dict[str, Array]]
"""From one sample's objects, and the height and width that it is delivered at, to the dict that the batch holds."""

_REPEATING = {"reflect": "mirrors", "symmetric": "mirrors", "wrap": "cuts through"}


class Geometry:
    """Objects move at once, since later transforms may look at them. Maps are rendered from `moves` at the end.

    `values` are each sample's other fields, where a MapSample is to see them.
    """

    def __init__(self, targets: Targets, values: list[dict[str, Any]] | None = None) -> None:
        self.formatter: Formatter | None = None
        self.without_matrix: str | None = None
        """The transform after which no matrix leads back to the original."""
        self.flipped_by: str | None = None
        self.mask_fills: dict[str, int] = {}
        """The transforms that have a fill of their own for segmentations."""
        self.start_from(targets, values)

    def start_from(self, targets: Targets, values: list[dict[str, Any]] | None) -> None:
        self.targets, self.values, self.moves = targets, values, list[Move]()
        self.size: Size = sides_of(targets.sizes)
        self.objects = {name: TrackedObjects.of(table, targets.sizes) for name, table in targets.objects.items()}

    def __len__(self) -> int:
        return len(self.targets.sizes)

    @property
    def sizes(self) -> Integers:
        return size_rows(self.size, len(self))

    @property
    def pixel_moves(self) -> list[Move]:
        return [move for move in self.moves if not isinstance(move, ChangeOfUnits)]

    def add(self, move: Move) -> None:
        self.moves.append(move)
        if isinstance(move, ChangeOfUnits):
            return
        self.require_unformatted(move.name)
        self.size = move.after
        if isinstance(move, Flip):
            self.flipped_by = move.name
        if isinstance(move, Reframe) and move.border == "wrap":
            self.without_matrix = move.name
        if not self.objects:
            return
        if isinstance(move, Reframe) and move.border in _REPEATING:
            remedy = "Leave it out" if move.border == "wrap" else 'Use padding_mode="constant"'
            raise ValueError(
                f"{move.name} {_REPEATING[move.border]} objects, which the boxes of the field "
                f"{next(iter(self.objects))!r} cannot follow. {remedy}, or ask for a segmentation instead."
            )
        matrices, sizes = move.matrices(len(self)), self.sizes
        self.objects = {name: objects.moved(matrices, sizes) for name, objects in self.objects.items()}

    def keep_objects(self, name: str, which: Callable[[TrackedObjects], Flags]) -> None:
        self.require_unformatted(name)
        self.objects = {field: objects.kept(which(objects)) for field, objects in self.objects.items()}

    def require_unformatted(self, name: str) -> None:
        if self.formatter:
            raise ValueError(f"{name} follows FormatObjects, which must be the last to touch the objects. Swap them.")

    def fill_of(self, name: str) -> int:
        """What a map shows beyond its image."""
        field = self.targets.fields[name]
        if field.kind != "segmentation" or not self.mask_fills:
            return field.fill
        framing = (move for move in self.moves if isinstance(move, Warp) or getattr(move, "border", "") == "constant")
        fills = {self.mask_fills.get(move.name, field.fill): move.name for move in framing}
        if len(fills) > 1:
            found = " and ".join(f"{fill} by {transform}" for fill, transform in fills.items())
            raise ValueError(f"The field {name!r} would be filled with {found}. Give them all one fill for masks.")
        return next(iter(fills), field.fill)

    def matrices(self) -> Array:
        """For each sample, the float32 matrix from the upright original to the coordinates that it has now."""
        if self.without_matrix:
            raise ValueError(
                f"The field 'geometry' is one matrix for each sample, and there is none after {self.without_matrix}. "
                "Leave out one of the two."
            )
        matrices = np.zeros((len(self), 3, 3))
        matrices[:, 1, 1], matrices[:, 0, 0], matrices[:, 2, 2] = *self.targets.shrinkage.T, 1
        for move in self.moves:
            matrices = move.matrices(len(self)) @ matrices
        return matrices.astype(np.float32)
