"""The fields that YOLO's label files give to one split."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Integers
from imfeed.data.sources.source import Source
from imfeed.data.spatial.map_columns import MapColumn
from imfeed.data.spatial.object_columns import ObjectColumn
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.format import Selection
from imfeed.formats.targets.coco.coco_shapes import mask_library
from imfeed.formats.targets.label_index import LabelIndex
from imfeed.formats.targets.labelled_objects import LabelledObjects
from imfeed.formats.targets.target_options import TargetOptions
from imfeed.formats.targets.yolo.yolo_masks import OutlineClasses, Outlines
from imfeed.formats.targets.yolo.yolo_rows import count_of_bare_keypoints, parse_yolo_rows
from imfeed.formats.targets.yolo.yolo_yaml import DataYaml


class YoloFields:
    """`data` gives the names of the classes and the keypoints. `classes` is the user's."""

    def __init__(
        self,
        index: LabelIndex,
        data: DataYaml | None,
        selection: Selection,
        options: TargetOptions,
        classes: Sequence[str] | None,
    ) -> None:
        self._index, self._data, self._options, self._chosen = index, data, options, classes
        self._shape, self._draws = data and data.kpt_shape, options.instance_masks or options.class_masks
        settings = {"encoding": selection.text_encoding, "kpt_shape": self._shape, "outlines": self._draws}
        reading = f"YOLO's labels ({', '.join(f'{name}={value}' for name, value in settings.items())})"
        self._objects = LabelledObjects(index, partial(parse_yolo_rows, **settings), reading)  # type: ignore[arg-type]
        self._root = selection.root
        self.names = ["objects", *["segmentation"] * options.class_masks]
        if self._draws:
            mask_library()
        if not self._shape and (count := count_of_bare_keypoints(index.starts(32))):
            warn(
                f"The rows of files such as {index.files[0]} are read as polygons, but look like a box and {count} "
                f"keypoints. If they are, the boxes are wrong: write 'kpt_shape: [{count}, 2]' in a data.yaml."
            )
        for name in self.names:
            named = f", with the classes of {data.path.name}" if data and data.names and not classes else ""
            selection.account.field_from(name, f"YOLO's label file for each image{named}")

    def of(self, source: Source, paths: Sequence[str]) -> dict[str, SpatialField]:
        files = self._index.numbers(paths)
        self._warn_of_unlabelled(paths, files)
        ids, names = zip(*self._classes, strict=True) if self._classes else ((), ())
        labels = {str(id): label for label, id in enumerate(ids) if id >= 0}
        table, problems = self._objects.table(files, labels, self._unknown)
        arrays = {name: table.arrays[name] for name in ("boxes", "labels")}
        if self._shape:
            every = self._objects.parsed.points.reshape(-1, self._shape[0], 3)
            arrays["keypoints"] = every[table.arrays["first_point"] // (3 * self._shape[0])].astype(np.float32)
        describe = self._objects.describer(files, paths)
        column = ObjectColumn(ObjectTable(table.starts, arrays), describe, problems, is_relative=True)
        fields = {}
        if self._draws:
            outlines = self._outlines(table, column)
            column = replace(column, draw_masks=outlines.masks if self._options.instance_masks else None)
            if self._options.class_masks:
                masks = OutlineClasses(outlines, source, len(names))
                fields["segmentation"] = SpatialField.of(
                    "segmentation",
                    MapColumn.of(masks, problems=problems),
                    classes=("background", *names),
                    ignore=masks.ignore,
                )
        points = {"keypoints": self._data.keypoints, "flip_pairs": self._data.flip_pairs} if self._data else {}
        return {"objects": SpatialField.of("objects", column, classes=names, ids=ids, **points), **fields}

    @cached_property
    def _classes(self) -> list[tuple[int, str]]:
        """The number in the files and the name of each label."""
        named: Mapping[int, str] = (self._data and self._data.names) or {}
        numbers = {name: number for number, name in named.items()}
        if self._chosen:  # they reorder the classes if they name any, and else name the numbers
            by_name = any(name in numbers and not name.isdigit() for name in self._chosen)
            return [(numbers.get(name, -1) if by_name else at, name) for at, name in enumerate(self._chosen)]
        count = 0 if named else 1 + max(map(int, self._objects.parsed.names), default=-1)
        return list(named.items()) or [(number, str(number)) for number in range(count)]

    def _unknown(self, file: str, line: int, number: str) -> str:
        known = [id for id, _ in self._classes if id >= 0]
        owner = "classes=" if self._chosen or not self._data else self._data.path.name
        return (
            f"Line {line} of {file} has the class {number}, which is not among the {len(known):,} of {owner}, "
            f"numbered from {min(known)} to {max(known)}. Fix the line, or add the class."
        )

    def _outlines(self, table: ObjectTable, column: ObjectColumn) -> Outlines:
        points = self._objects.parsed.points
        if self._shape or not (len(points) or self._objects.parsed.problems):
            option = "instance_masks" if self._options.instance_masks else "class_masks"
            raise DataError(f"The labels in {self._root} have no polygons to draw. Leave out {option}=True.")
        if len(boxes := np.flatnonzero(table.arrays["point_count"] == 0)):
            line, file = table.arrays["places"][boxes[0]], column.describe(int(table.owners[boxes[0]]))
            warn(
                f"Line {line} of {file} is a box among polygons ({len(boxes):,} in all). The mask of such an object "
                "fills its box. Outline these objects, if that is too coarse."
            )
        return Outlines(table, points)

    def _warn_of_unlabelled(self, paths: Sequence[str], files: Integers) -> None:
        lacking = [paths[at] for at in np.flatnonzero(files == len(self._index)).tolist()]
        if len(lacking) < len(paths):
            lacking = [path for path in lacking if not self._index.covers(path.rpartition(os.sep)[0])]
        if lacking:
            warn(
                f"No label file is found for the images in {os.path.dirname(lacking[0])} ({len(lacking):,} in all), so "
                "they are read as having no objects. The labels of images/a.jpg belong in labels/a.txt or images/a.txt."
            )
