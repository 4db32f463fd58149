"""From the objects in tables to a field: one numbering of classes, and a box format that tables do not declare.

Class numbers stay as they are, and get the names of a Hugging Face `ClassLabel`. Objects without a class are all 0. In
a table without labels, `classes=` gives the objects' classes.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.errors import warn
from imfeed.core.ndarrays import Array, Integers, in_parts, spread
from imfeed.data.labels.class_labels import FoundNames
from imfeed.data.sources.source import Source
from imfeed.data.spatial.box_formats import BOX_FORMATS, to_corners
from imfeed.data.spatial.object_columns import ObjectColumn
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.tables.object_cells import ObjectRows

_USUAL_FORMAT = "xywh"
_PROBES = 64
_SLACK = 0.02  # of the image's side
_MOST_MISFITS = 0.1


class ObjectPart(NamedTuple):
    """Some samples' objects."""

    rows: ObjectRows
    where: Callable[[int], str]
    stated: tuple[str, ...] = ()
    """The class names that the table gives for its numbers."""


def checked_box_format(box_format: Any) -> str | None:
    return None if box_format is None else one_of("box_format", box_format, BOX_FORMATS)


def object_classes(every: Iterable[ObjectPart]) -> tuple[str, ...] | None:
    """From the parts of all splits. Stated names keep their order, and others are sorted."""
    parts = list(every)
    stated = [name for part in parts for name in part.stated]
    if stated and all(part.stated == parts[0].stated and not part.rows.names for part in parts):
        return parts[0].stated  # which may repeat a name, such as N/A
    found = sorted({name for part in parts for name in part.rows.names})
    return (FoundNames if found else tuple)(dict.fromkeys([*stated, *found])) or None


def objects_field(
    parts: Sequence[ObjectPart],
    classes: tuple[str, ...] | None,
    source: Source,
    origin: str,
    box_format: str | None,
    known: Mapping[int, str] | None = None,
) -> tuple[SpatialField, str]:
    """The field for the samples of `source`, and the text for `explain`.

    `origin` names the column and its file, and `known` are further problems.
    """
    problems, labels, start = dict(known or {}), [], 0
    for part in parts:
        own, faults = _numbered(part, classes)
        problems |= {start + at: f"{_capital(part.where(at))} {fault}." for at, fault in faults.items()}
        labels.append(own)
        start += len(part.rows.table)
    tables = [part.rows.table for part in parts]
    boxes = np.concatenate([table.arrays["boxes"] for table in tables])
    arrays = {"boxes": boxes, "labels": np.concatenate(labels)}
    if any("iscrowd" in table.arrays for table in tables):
        arrays["iscrowd"] = np.concatenate([each.arrays.get("iscrowd", each.arrays["labels"] * 0) for each in tables])
    written = ObjectTable.of_counts(np.concatenate([np.diff(table.starts) for table in tables]), arrays)
    is_relative = bool(len(boxes) and boxes.max() <= 1 + _SLACK and (boxes % 1).any())
    if box_format is None:
        _check_usual_format(written, source, is_relative, origin)
    table = ObjectTable(written.starts, {**arrays, "boxes": to_corners(boxes, box_format or _USUAL_FORMAT)})
    column = ObjectColumn(table, partial(_described, origin, source.describe), problems, is_relative)
    how = f"as {box_format}" if box_format else f"taken to be {_USUAL_FORMAT} unless box_format= says otherwise"
    ids = tuple(range(len(classes))) if classes and not any(part.rows.names for part in parts) else None
    text = f"{origin}, with boxes{' on 0..1' * is_relative} {how}"
    return SpatialField.of("objects", column, classes=classes, ids=ids), text


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _described(origin: str, describe_image: Callable[[int], str], sample: int) -> str:
    return f"{_capital(origin)}, for {describe_image(sample)},"


def _numbered(part: ObjectPart, classes: tuple[str, ...] | None) -> tuple[Integers, dict[int, str]]:
    """The labels as places among the classes, and the rows' faults."""
    table, faults = part.rows.table, dict(part.rows.faults)
    written = labels = table.arrays["labels"]
    if classes is None:
        return labels, faults
    # Other names for a table's numbers only rename them.
    is_by_name = part.rows.names or (part.stated != classes and set(classes) >= set(part.stated or [None]))
    names = (part.rows.names or part.stated) if is_by_name else ()
    if names:
        numbers = {name: number for number, name in enumerate(classes)}
        labels = np.array([*(numbers.get(name, len(classes)) for name in names), len(classes)])[
            written.clip(max=len(names))
        ]
    unknown = np.flatnonzero(labels >= len(classes))
    for row, label in zip(table.owners[unknown].tolist(), written[unknown].tolist(), strict=True):
        name = names[label] if label < len(names) else label
        faults[row] = f"has an object of the class {name!r}, which is not among the {len(classes)} classes"
    return np.where(labels < len(classes), labels, 0), faults


def _check_usual_format(table: ObjectTable, source: Source, is_relative: bool, origin: str) -> None:
    holders = np.flatnonzero(np.diff(table.starts))
    if not len(probes := holders[spread(len(holders), _PROBES)] if len(holders) else holders):
        return
    own = table.take(probes)
    sizes = np.ones((len(probes), 2)) if is_relative else np.vstack([source.sizes(ids) for ids in in_parts(probes, 16)])
    ends = sizes[own.owners, ::-1]
    boxes, ends = own.arrays["boxes"][ends.all(axis=1)], ends[ends.all(axis=1)]
    misfits = {each: _misfits(to_corners(boxes, each), ends) for each in BOX_FORMATS}
    best, usual = min(misfits, key=misfits.__getitem__), misfits[_USUAL_FORMAT]
    start = f"The boxes in {origin} are read as x, y, width and height"
    if usual > _MOST_MISFITS * len(boxes) and misfits[best] <= _MOST_MISFITS * usual:
        warn(
            f"{start}, but then {usual} of the {len(boxes)} that were looked at reach outside their images. They fit "
            f'as {best}. Pass box_format="{best}", or box_format="xywh" if they are right.'
        )
    elif is_relative:
        warn(f'{start}, but boxes on 0..1 have no usual format. Pass box_format="xyxy", "xywh" or "cxcywh".')


def _misfits(corners: Array, ends: Array) -> int:
    low, high = corners[:, :2], corners[:, 2:]
    return int(((low > high) | (low < -_SLACK * ends) | (high > (1 + _SLACK) * ends)).any(axis=1).sum())
