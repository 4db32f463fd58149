"""A field whose values lie on the image, and so must follow it through transforms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from imfeed.core.ndarrays import Integers
from imfeed.data.segments import Segments

IGNORE = 255
ScaleAndBias: TypeAlias = tuple[tuple[float, ...], tuple[float, ...]]


class SpatialColumn(ABC):
    """One source's values of a spatial field, by id: a `MapColumn` or an `ObjectColumn`."""

    problems: Mapping[int, str]
    """What is known to be wrong with some samples before any is read. Each message names the file."""

    @abstractmethod
    def __len__(self) -> int: ...


@dataclass(frozen=True)
class SpatialField:
    """Like a `Field`, it is not changed by views and joins except in its `rows` and its list of columns."""

    kind: str
    """`segmentation`, `depth`, `image` or `objects`."""
    columns: Segments[SpatialColumn]
    classes: tuple[str, ...] | None = None
    ids: tuple[int, ...] | None = None
    """The file's own number for each class of objects."""
    ignore: int = IGNORE
    """What a segmentation holds where there is no image."""
    keypoints: tuple[str, ...] | None = None
    flip_pairs: tuple[tuple[int, int], ...] | None = None
    """The keypoints that a flip exchanges. None where that is not known."""
    normalize: ScaleAndBias | None = None
    """What a second image gets in place of Normalize, for pixels on 0..1."""
    rows: Integers | None = None

    @classmethod
    def of(cls, kind: str, column: SpatialColumn, **details: Any) -> "SpatialField":
        return cls(kind, Segments([column]), **details)

    @property
    def fill(self) -> int:
        return self.ignore if self.kind == "segmentation" else 0

    def rows_at(self, positions: Integers) -> Integers:
        return positions if self.rows is None else self.rows.take(positions)

    def problems(self, positions: Integers) -> dict[int, str]:
        """The known problems of the samples at these positions, by their place among them."""
        if not any(column.problems for column in self.columns.parts):
            return {}
        found = {
            place: column.problems[sample]
            for column, ids, places in self.columns.route(self.rows_at(positions))
            for sample, place in zip(ids.tolist(), places.tolist(), strict=True)
            if sample in column.problems
        }
        return dict(sorted(found.items()))
