"""The objects and masks that Pascal VOC's files give to one split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Bytes, Integers
from imfeed.data.labels import class_names
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.data.spatial.map_sources import MaskSet
from imfeed.data.spatial.object_columns import ObjectColumn
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.data.spatial.stored_maps import EncodedMaps
from imfeed.data.spatial_field import IGNORE, SpatialField
from imfeed.formats.folder_tree import Folder
from imfeed.formats.targets.contract import OpenedSplit, TargetSearch
from imfeed.formats.targets.label_index import LabelIndex
from imfeed.formats.targets.labelled_objects import LabelledObjects
from imfeed.formats.targets.split_lists import lines_in
from imfeed.formats.targets.voc.voc_sets import VocRoot, by_stem
from imfeed.formats.targets.voc.voc_xml import parse_voc_xml
from imfeed.io.storage.compressed import head

VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
_BACKGROUND = re.compile(r"(?i)_*background_*")
_PALETTE = b"\3"  # the colour type in a PNG's header


class _MaskFiles:
    """The file in one folder of each root, for each image that has one."""

    def __init__(self, roots: Sequence[VocRoot], folders: Sequence[Folder | None], name: str) -> None:
        self.name, self._files = name, dict[str, str]()
        for root, folder in zip(roots, folders, strict=True):
            self._files |= {root.paths[stem]: path for stem, path in by_stem(folder).items() if stem in root.paths}
        self.paths = list(self._files.values())
        self._numbers = {image: number for number, image in enumerate(self._files)}
        self.blobs = ListedFiles(self.paths, " and ".join(each.images.folder for each in folders if each))

    def numbers(self, images: Sequence[str]) -> tuple[Integers, dict[int, str]]:
        """And a problem for each image that has none."""
        numbers = np.array([self._numbers.get(image, -1) for image in images], np.int64)
        advice = 'Add one, or pass task="detection" for boxes without masks.'
        lacking = np.flatnonzero(numbers < 0).tolist()
        return numbers.clip(min=0), {at: f"{images[at]} has no mask in {self.name}. {advice}" for at in lacking}


@dataclass(frozen=True)
class _InstanceMasks:
    """A file of `SegmentationObject` numbers the objects from 1, in the order of the XML."""

    maps: EncodedMaps
    numbers: Integers
    counts: Integers

    def __call__(self, sample: int, height: int, width: int) -> Bytes:
        number, count = int(self.numbers[sample]), int(self.counts[sample])
        values, name = self.maps.read(number).values, self.maps.describe(number)
        if values.ndim != 2:
            raise DataError(f"{name} has colours, but must number the objects, as a PNG with a palette does.")
        if values.shape != (height, width):
            raise DataError(f"{name} is {values.shape[0]}×{values.shape[1]}, but its image is {height}×{width}.")
        if (largest := values.max(where=values != IGNORE, initial=0)) > count:
            raise DataError(f"{name} has an object {largest}, but the XML file lists {count}. Correct one of them.")
        masks: Bytes = (values == np.arange(1, count + 1)[:, np.newaxis, np.newaxis]).view(np.uint8)
        return masks


class VocFields:
    """`roots` is empty where the XML files are not in VOC's own layout."""

    def __init__(self, search: TargetSearch, index: LabelIndex, roots: Sequence[VocRoot], *, with_masks: bool) -> None:
        self._search, self._index, self._roots, encoding = search, index, roots, search.selection.text_encoding
        self._objects = LabelledObjects(index, partial(parse_voc_xml, encoding=encoding), f"VOC's XML ({encoding})")
        self._masks = _MaskFiles(roots, [root.masks if with_masks else None for root in roots], "SegmentationClass")
        folders = [root.instances if search.options.instance_masks else None for root in roots]
        self._instances = _MaskFiles(roots, folders, "SegmentationObject")
        if search.options.instance_masks and index and not self._instances.paths:
            raise DataError(f"{search.top.path} has no masks in SegmentationObject. Leave out instance_masks=True.")
        self._mask_set: MaskSet | None = None
        self._listed, self._colours = self._read_class_list()
        self.names = [*["objects"] * bool(index), *["segmentation"] * bool(self._masks.paths)]
        for name, origin in (("objects", "VOC's XML file for each image"), ("segmentation", self._masks.name)):
            if name in self.names:
                search.selection.account.field_from(name, origin)

    def of(self, split: OpenedSplit) -> dict[str, SpatialField]:
        """A split that has no annotations at all, as a challenge's test split, gets no field."""
        fields, files = {}, self._index.numbers(split.paths)
        numbers, problems = self._masks.numbers(split.paths)
        if len(problems) < len(numbers):
            fields["segmentation"] = self._masks_of(split).field("all", numbers, problems)
        if (files < len(self._index)).any():
            fields["objects"] = SpatialField.of("objects", self._column(split, files), classes=self._classes)
        if (lacking := [name for name in self.names if name not in fields]) and split.name != "test":
            warn(f"The split {split.name!r} has no {lacking[0]!r}: no image in it is annotated, not {split.paths[0]}.")
        return fields

    def _column(self, split: OpenedSplit, files: Integers) -> ObjectColumn:
        labels = {name: label for label, name in enumerate(self._classes)}
        table, problems = self._objects.table(files, labels, _unknown)
        for at in np.flatnonzero(files == len(self._index)).tolist():
            problems[at] = f"{split.paths[at]} has no XML file. If it shows no objects, give it one that lists none."
        draw = None
        if self._instances.paths:
            numbers, lacking = self._instances.numbers(split.paths)
            maps = EncodedMaps(self._instances.blobs, split.source.exif_rotate)
            draw, problems = _InstanceMasks(maps, numbers, np.diff(table.starts)), lacking | problems
        table = ObjectTable(table.starts, {name: table.arrays[name] for name in ("boxes", "labels", "difficult")})
        describe, sizes = self._objects.describer(files, split.paths), self._objects.parsed.sizes[files]
        return ObjectColumn(table, describe, problems, declared_sizes=sizes, draw_masks=draw)

    @cached_property
    def _classes(self) -> tuple[str, ...]:
        if self._search.classes:
            return self._search.classes
        found = set(self._objects.parsed.names)
        if self._listed and found <= set(listed := self._listed[bool(_BACKGROUND.fullmatch(self._listed[0])) :]):
            return listed
        is_vocs = found <= set(VOC_CLASSES) if found else any(re.search(r"20\d\d_\d{6}", p) for p in self._masks.paths)
        return VOC_CLASSES if self._roots and is_vocs else tuple(sorted(found))

    def _masks_of(self, split: OpenedSplit) -> MaskSet:
        if self._mask_set is None:
            options, has_palette = self._search.options, head(Path(self._masks.paths[0]))[25:26] == _PALETTE
            names = () if options.mapping else self._mask_classes(has_palette)
            colours = {} if has_palette else self._colours
            mapping = options.mapping or {key: names.index(name) for key, name in colours.items() if name in names}
            self._mask_set = MaskSet.of_files(
                {"all": self._masks.blobs},
                exif_rotate=split.source.exif_rotate,
                classes=class_names(options.segmentation_classes) or names or None,
                mapping=mapping or None,
                ignore=IGNORE if options.ignore is None else options.ignore,
                as_stored=has_palette and bool(names),
            )
        return self._mask_set

    def _mask_classes(self, has_palette: bool) -> tuple[str, ...]:
        """Nothing says how masks number classes of their own, so those get names only from a list or the user."""
        if self._listed:
            return self._listed
        is_vocs = has_palette and set(self._classes) == set(VOC_CLASSES)  # in whatever order the boxes have them
        names = VOC_CLASSES if is_vocs else self._search.classes or ()
        return ("background", *names) if names and not _BACKGROUND.fullmatch(names[0]) else names

    def _read_class_list(self) -> tuple[tuple[str, ...], dict[tuple[int, ...], str]]:
        """labelme's `class_names.txt`, or CVAT's `labelmap.txt`, whose lines are such as `cat:128,0,0::`."""
        selection, names = self._search.selection, ("labelmap.txt", "class_names.txt")
        files = [root.folder.path / name for root in self._roots for name in names if name in root.folder.others]
        selection.account.use(files[:1], "classes")
        try:
            lines = [line for file in files[:1] for line in lines_in(file, selection.text_encoding) if line[0] != "#"]
        except DataError as error:
            warn(f"{error} Until then it is not used.")
            return (), {}
        matches = (re.fullmatch(r"([^:]+):(\d{1,3}),(\d{1,3}),(\d{1,3}):.*", line) for line in lines)
        colours = {tuple(min(int(level), 255) for level in each.groups()[1:]): each[1] for each in matches if each}
        return tuple(line.partition(":")[0] for line in lines), colours


def _unknown(file: str, number: int, name: str) -> str:
    return f"Object {number} of {file} has the class {name!r:.80}. Correct it, or add it to classes=."
