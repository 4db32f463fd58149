"""The fields that the chosen COCO files give to one split.

An image that no file lists is not known to be empty, so it is a bad annotation, and its captions are empty. A bad
annotation spoils only its own image, and only for a loader that needs the objects or masks.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers
from imfeed.data.columns import ComputedColumn, DrawnTexts, StoredColumn
from imfeed.data.field import Field
from imfeed.data.segments import Segments
from imfeed.data.sources.source import Source
from imfeed.data.spatial.map_columns import MapColumn
from imfeed.data.spatial.object_columns import ObjectColumn
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.account import Account
from imfeed.formats.targets.coco.coco_choice import CocoChoice, MatchedFile
from imfeed.formats.targets.coco.coco_classes import CocoClasses, flip_pairs_of, keypoint_names
from imfeed.formats.targets.coco.coco_file import CocoFile
from imfeed.formats.targets.coco.coco_masks import ClassMasks, bad_entry, instance_masks
from imfeed.formats.targets.coco.coco_shapes import mask_library
from imfeed.formats.targets.target_options import TargetOptions
from imfeed.io.storage.cache import Origin
from imfeed.io.storage.derived import kept_arrays


@dataclass(frozen=True)
class _Routes:
    """Which file serves each sample of a split."""

    listings: list[MatchedFile]
    places: Integers
    """Among the listings, or -1."""
    rows: Integers

    @classmethod
    def of(cls, listings: Sequence[MatchedFile], split: str, images: Integers) -> "_Routes":
        serving: list[MatchedFile] = []
        places, rows = np.full(len(images), -1), np.zeros(len(images), np.int64)
        for listing in sorted(listings, key=lambda each: each.split != split):
            own = listing.rows_of(images)
            if (is_new := (own >= 0) & (places < 0)).any():
                places[is_new], rows[is_new] = len(serving), own[is_new]
                serving.append(listing)
        return cls(serving, places, rows)

    @property
    def unlisted(self) -> Integers:
        return np.flatnonzero(self.places < 0)

    @property
    def file_names(self) -> str:
        return ", ".join(each.file.path.name for each in self.listings)


class CocoFields:
    def __init__(self, choice: CocoChoice, options: TargetOptions, classes: Sequence[str] | None, account: Account):
        self._choice, self._options, self._account = choice, options, account
        files = [each.file for each in choice.objects]
        self._classes = CocoClasses(files, classes)
        self._draws = options.instance_masks or options.class_masks
        if self._draws and not any(file.has_shapes for file in files):
            option = "instance_masks" if options.instance_masks else "class_masks"
            raise DataError(f"{choice.used[0].file.path} has no polygons or RLE to draw. Leave out {option}=True.")
        if self._draws:
            mask_library()
        self.names = ["image_id", *["objects"] * bool(files), *["segmentation"] * options.class_masks]
        self.names += ["caption", "captions"] * bool(choice.captions)

    def of(self, split: str, source: Source, images: Integers) -> dict[str, Field | SpatialField]:
        """`images` has the number of each sample's image, as the listings have them."""
        choice = self._choice
        every, objects, captions = (
            _Routes.of(own, split, images) for own in (choice.used, choice.objects, choice.captions)
        )
        parts: list[tuple[_Routes, Mapping[str, Field | SpatialField]]] = []
        if objects.listings:
            parts.append((objects, self._spatial_fields(objects, source)))
        if captions.listings:
            texts = partial(_captions, [each.file for each in captions.listings], captions.places, captions.rows)
            columns = {"caption": DrawnTexts(len(images), texts), "captions": ComputedColumn(len(images), texts)}
            parts.append((captions, {name: Field.of(column, "text") for name, column in columns.items()}))
        if every.listings:
            parts.append((every, {"image_id": Field.of(StoredColumn(len(images), {"": _image_ids(every)}, ""))}))
        for routes, fields in parts:
            for name in fields:
                self._account.field_from(name, routes.file_names, split=split)
        if lacking := next((routes for routes, _ in parts if len(routes.unlisted)), None):
            count = f"({len(lacking.unlisted):,} in all)"
            warn(_not_listed(lacking, f"{source.describe(int(lacking.unlisted[0]))} {count}"))
        for listing in dict.fromkeys(objects.listings + captions.listings):
            _warn_of_losses(listing.file)
        return {name: field for _, fields in parts for name, field in fields.items()}

    def _spatial_fields(self, routes: _Routes, source: Source) -> dict[str, SpatialField]:
        """There is a column for each file, in that file's order. Images that none lists get rows after the last."""
        unlisted, last = routes.unlisted, routes.listings[-1]
        starts = np.cumsum([0, *(len(each.file) for each in routes.listings)])
        rows = starts[routes.places] + routes.rows
        rows[unlisted] = starts[-1] + np.arange(len(unlisted))
        objects, masks = [], []
        for place, listing in enumerate(routes.listings):
            added = [_not_listed(routes, source.describe(at)) for at in unlisted.tolist()] if listing is last else []
            objects.append(column := self._column(listing, added))
            if self._options.class_masks:
                sizes = np.array(column.declared_sizes)
                samples = np.flatnonzero(routes.places == place)
                if len(unsized := samples[~sizes[routes.rows[samples]].all(axis=1)]):
                    sizes[routes.rows[unsized]] = source.sizes(unsized)
                drawing = ClassMasks(listing.file, column.table.arrays["labels"], sizes, len(self._classes.names))
                masks.append(MapColumn.of(drawing, problems=column.problems))
        names = {keypoint_names(self._choice.keypoints.get(each, [each])[0].file) for each in routes.listings}
        keypoints, classes = names.pop() if len(names) == 1 else None, self._classes.names
        ids, pairs = self._classes.ids(routes.listings[0].file), flip_pairs_of(keypoints) if keypoints else None
        found = SpatialField(
            "objects", Segments(objects), classes, ids, keypoints=keypoints, flip_pairs=pairs, rows=rows
        )
        if not masks:
            return {"objects": found}
        drawn = SpatialField(
            "segmentation", Segments(masks), ("background", *classes), ignore=drawing.ignore, rows=rows
        )
        return {"objects": found, "segmentation": drawn}

    def _column(self, listing: MatchedFile, added: list[str]) -> ObjectColumn:
        """`added` has the problem of each further row."""
        file, labels = listing.file, self._classes.labels(listing.file)
        arrays = {"boxes": file.arrays["boxes"], "labels": labels, "iscrowd": file.arrays["iscrowd"]}
        problems = self._problems(listing, labels) | dict(enumerate(added, len(file)))
        labels.clip(min=0, out=labels)
        if file.has_keypoints:
            arrays["keypoints"] = file.arrays["keypoints"]
        elif listing in self._choice.keypoints:
            other, places = self._choice.keypoints[listing]
            arrays["keypoints"] = _spread_keypoints(file, other.file, places)
            rows = listing.rows_of(other.images)
            faults = ((row, fault) for row, fault in other.file.faults.items() if rows[row] >= 0)
            problems |= {int(rows[row]): bad_entry(other.file, row, fault) for row, fault in faults}
        table = ObjectTable(np.pad(file.arrays["starts"], (0, len(added)), "edge"), arrays)
        sizes = np.pad(file.arrays["sizes"], ((0, len(added)), (0, 0)))
        draw: Callable[..., Array] | None = partial(instance_masks, file) if self._options.instance_masks else None
        return ObjectColumn(table, file.describe, problems, declared_sizes=sizes, draw_masks=draw)

    def _problems(self, listing: MatchedFile, labels: Integers) -> dict[int, str]:
        file, faults = listing.file, {}

        def rows_with(is_bad: Array) -> dict[int, int]:
            objects = np.flatnonzero(is_bad)
            return dict(zip((file.arrays["starts"].searchsorted(objects, "right") - 1).tolist(), objects, strict=True))

        if self._draws:
            for row, at in rows_with(np.diff(file.texts("shapes").bounds) == 0).items():
                faults[row] = f"the annotation {file.arrays['object_ids'][at]} has no segmentation to draw"
        is_repeated = np.bincount(listing.found, minlength=1)[listing.images.clip(min=0)] > 1
        faults |= dict.fromkeys(np.flatnonzero(is_repeated).tolist(), "another entry names the same image")
        problems = {row: bad_entry(file, row, fault) for row, fault in (faults | file.faults).items()}
        for row, at in rows_with((labels < 0) & (file.arrays["labels"] >= 0)).items():
            name = file.categories[file.arrays["labels"][at]].name
            problems[row] = f"{file.describe(row)} has an object of the class {name!r}. Add that to classes=."
        return problems


def _not_listed(routes: _Routes, image: str) -> str:
    path = str(routes.listings[0].file.path)
    return (
        f"{routes.file_names} does not list {image}, so what it shows is unknown. "
        f"For only the images that are listed, load {path!r}."
    )


def _warn_of_losses(file: CocoFile) -> None:
    if count := file.strays[0]:
        warn(
            f"{file.path} has annotations that belong to none of its images, and they are left out: "
            f"annotations[{file.strays[1]}] ({count:,} in all). Correct their image_id, or remove them."
        )
    if file.faults and not file.has_objects:  # captions have no way to fail later
        warn(bad_entry(file, *next(iter(file.faults.items()))))


def _spread_keypoints(whole: CocoFile, part: CocoFile, places: Integers) -> Array:
    def make() -> tuple[dict[str, Array], dict[str, object]]:
        points = np.zeros((whole.object_count, *part.arrays["keypoints"].shape[1:]), np.float32)
        points[places] = part.arrays["keypoints"]
        return {"": points}, {}

    origin = Origin(f"{whole.origin.subject} with {part.path.name}", (whole.origin, part.origin))
    return kept_arrays("coco-keypoints", origin, make)[0][""]


def _image_ids(routes: _Routes) -> Array:
    """They are int64, or text unless all are whole numbers. An image that is not listed gets -1, or empty text."""
    parts = [each.file.arrays["image_ids"] for each in routes.listings]
    are_numbers = all(each.dtype.kind == "i" for each in parts)
    ids = np.full(len(routes.rows), -1, np.int64) if are_numbers else np.full(len(routes.rows), "", object)
    for place, own in enumerate(parts):
        chosen = routes.places == place
        ids[chosen] = own[routes.rows[chosen]].astype(np.int64 if are_numbers else str)
    return ids


def _captions(files: Sequence[CocoFile], places: Integers, rows: Integers, ids: Integers) -> Array:
    each = zip(places[ids].tolist(), rows[ids].tolist(), strict=True)
    return np.fromiter((files[place].captions(row) if place >= 0 else [] for place, row in each), object, len(ids))
