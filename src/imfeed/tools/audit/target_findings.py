"""Masks, objects, depth maps and second images that are bad or doubtful."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from itertools import filterfalse

import numpy as np

from imfeed.core.ndarrays import Flags, Integers
from imfeed.core.printing import counted
from imfeed.data import Dataset
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.tools.audit.class_findings import different_names
from imfeed.tools.audit.findings import Finding, Remark, listed
from imfeed.tools.audit.survey import Survey
from imfeed.tools.target_census import Census, stored_objects

_STRAY_PIXELS = 2
_DOUBTS = {
    "tiny_box": "is at most one pixel wide or high",
    "duplicate_box": "repeats another of its class",
    "stray_keypoint": "has a labelled keypoint outside the image",
}
_REMEDIES = {
    "tiny_box": " SanitizeBoundingBoxes(min_size=2) drops such boxes. If all are so small, they may be on 0..1."
}


def target_findings(survey: Survey) -> Iterator[Finding]:
    """A sample whose image cannot be read has only the problems that were known when the data was opened."""
    classes: dict[str, dict[str, list[str]]] = defaultdict(dict)
    found: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for split, dataset in survey.splits.items():
        sizes = survey.shapes[survey.spans[split], :2].astype(np.int64)
        for name, field in dataset._fields.spatial.items() if len(dataset) else ():
            census = Census(dataset, name, sizes)
            if errors := census.errors:
                lead = f"The field {name!r} is bad for {counted(len(errors))}{'. The first' * (len(errors) > 1)}"
                remarks = {position: Remark(error) for position, error in errors.items()}
                yield _finding("bad_annotation", split, f"{lead}: {next(iter(errors.values()))}", name, remarks)
            if ignored := sorted(census.all_ignored):
                message = f"In {counted(len(ignored), 'mask')} of {name!r}, every pixel is ignored ({field.ignore})."
                yield _finding("ignored_mask", split, message, name, dict.fromkeys(ignored, Remark("All is ignored.")))
            labels = set(census.pixels) - {field.ignore}
            valid = np.setdiff1d(np.flatnonzero(sizes[:, 0]), list(errors)).astype(np.int64)
            if field.kind == "objects":
                labels = yield from _object_findings(split, dataset, name, valid, sizes)
            if field.kind in ("segmentation", "objects") and len(valid):
                names = dict(enumerate(field.classes or ()))
                found[name][split] = [names.get(label, str(label)) for label in sorted(labels)]
                if field.kind == "segmentation":
                    names.pop(field.ignore, None)
                if names:
                    classes[name][split] = list(names.values())
    for name, by_split in found.items():
        yield from different_names(classes[name], f"In {name!r}, label")
        every = dict.fromkeys(each for own in (*classes[name].values(), *by_split.values()) for each in own)
        for split, own in by_split.items():
            if missing := list(filterfalse(set(own).__contains__, every)):
                message = f"Its field {name!r} lacks {len(missing):,} of {len(every):,} classes: {listed(missing)}."
                yield Finding("missing_classes", split, message, field=name)


def _object_findings(
    split: str, dataset: Dataset, name: str, positions: Integers, sizes: Integers
) -> Generator[Finding, None, set[int]]:
    """It returns the labels that occur."""
    labels: set[int] = set()
    remarks: dict[str, dict[int, Remark]] = defaultdict(dict)
    for own, stored, is_relative in stored_objects(dataset._fields.spatial[name], positions):
        originals = dataset._reader.original_sizes(dataset._ids[own], sizes[own])
        table = stored.scaled(originals) if is_relative else stored
        labels.update(np.unique(table.arrays["labels"]).tolist())
        for kind, is_doubtful in _doubts(table, originals).items():
            for place in np.unique(table.owners[is_doubtful]).tolist():
                start, end = table.starts[place : place + 2]
                rows = np.flatnonzero(is_doubtful[start:end])
                box = "The box from ({:g}, {:g}) to ({:g}, {:g})".format(*table.arrays["boxes"][start + rows[0]])
                more = f" The same holds for {len(rows) - 1:,} more." if len(rows) > 1 else ""
                remarks[kind][int(own[place])] = Remark(f"{box} {_DOUBTS[kind]}.{more}", tuple(rows.tolist()))
    for kind, each in remarks.items():
        message = f"In {counted(len(each))}, a box of {name!r} {_DOUBTS[kind]}.{_REMEDIES.get(kind, '')}"
        yield _finding(kind, split, message, name, each)
    return labels


def _doubts(table: ObjectTable, sizes: Integers) -> dict[str, Flags]:
    """For each kind of doubt, the objects that it concerns."""
    boxes, owners = table.arrays["boxes"], table.owners
    is_repeat = np.ones(len(boxes), bool)
    is_repeat[np.unique(np.column_stack([owners, table.arrays["labels"], boxes]), axis=0, return_index=True)[1]] = False
    is_tiny = np.asarray((boxes[:, 2:] - boxes[:, :2] < 1.001).any(axis=1))
    points = table.arrays.get("keypoints", np.zeros((len(boxes), 0, 3)))
    ends = sizes[owners, np.newaxis, ::-1] + _STRAY_PIXELS
    is_inside = ((points[..., :2] >= -_STRAY_PIXELS) & (points[..., :2] <= ends)).all(axis=2)
    is_stray = np.asarray((~is_inside & (points[..., 2] > 0)).any(axis=1))
    return {"tiny_box": is_tiny, "duplicate_box": is_repeat, "stray_keypoint": is_stray}


def _finding(kind: str, split: str, message: str, field: str, remarks: dict[int, Remark]) -> Finding:
    return Finding(kind, split, message, np.array(sorted(remarks), np.int64), field=field, remarks=remarks)
