"""Parses a COCO file into flat arrays. A bad annotation is a fault of its image, and not of the whole file."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array
from imfeed.data.spatial.box_formats import to_corners
from imfeed.formats.format import diagnose
from imfeed.formats.targets.coco.coco_shapes import box_around
from imfeed.io.storage.mapped import FileBytes
from imfeed.io.text import UTF8, decoded

_Id: TypeAlias = int | float | str
_Side: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=1 << 24)]
_NO_SHAPE = (b"", b"null", b"[]", b"[[]]", b"{}", b'""')


class _ImageEntry(msgspec.Struct, gc=False):
    id: _Id
    file_name: str = ""
    coco_url: str | None = None  # LVIS has no file_name
    height: _Side | None = None
    width: _Side | None = None


class _AnnotationEntry(msgspec.Struct, gc=False):
    image_id: _Id
    id: _Id | None = None
    category_id: int | None = None
    bbox: tuple[float, ...] | None = None
    iscrowd: bool | float | None = None
    segmentation: msgspec.Raw = msgspec.Raw()  # most of the file, and parsed only when a mask is drawn
    keypoints: tuple[float, ...] | None = None
    caption: str | None = None
    score: Any = None
    segments_info: msgspec.Raw = msgspec.Raw()


class _Owner(msgspec.Struct):
    image_id: _Id


class _CategoryEntry(msgspec.Struct):
    id: int
    name: str | int | None = None
    supercategory: Any = None
    keypoints: list[str | int] | None = None


class _Document(msgspec.Struct):
    images: list[_ImageEntry]
    annotations: list[msgspec.Raw] | None = None
    categories: list[_CategoryEntry] | None = None


def parsed(path: Path, encoding: str, with_shapes: bool) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays and the metadata that `CocoFile` describes."""
    data = FileBytes(path).data
    try:
        if encoding == UTF8:
            with suppress(msgspec.DecodeError, UnicodeError):
                return _Parser(data.data, with_shapes).result()
        if accident := not data[:1].tobytes().strip(b"<v") and diagnose(data[:256].tobytes(), len(data)):
            raise DataError(f"{path} {accident}")
        # Python's own parser takes NaN, which Python writes, and tells the line of a fault.
        content = msgspec.json.encode(json.loads(decoded(data.tobytes(), path, encoding)))
        return _Parser(content, with_shapes).result()
    except msgspec.ValidationError as error:
        raise DataError(f"{path} does not follow the COCO format: {error}. Correct it, or export it again.") from None
    except (ValueError, RecursionError, OverflowError, msgspec.DecodeError) as error:
        raise DataError(f"{path} is cut short or is not JSON: {error}. Download or export it again.") from None


class _Parser:
    def __init__(self, content: bytes | memoryview, with_shapes: bool) -> None:
        self._document = msgspec.json.decode(content, type=_Document, strict=False)
        self._with_shapes = with_shapes
        self._faults: dict[int, str] = {}
        self._strays: list[int] = []
        ids = [each.id for each in self._document.images]
        self._rows: dict[_Id, int] = {str(each): row for row, each in enumerate(ids)}  # "7" and 7 are one id
        self._rows |= {each: row for row, each in enumerate(ids)}
        counts = Counter(map(str, ids))
        for row in (row for row, each in enumerate(ids) if counts[str(each)] > 1):
            self._faults[row] = f"its id {ids[row]!r} is also that of another image"

    def result(self) -> tuple[dict[str, Array], dict[str, Any]]:
        images, (rows, entries) = self._document.images, self._annotations()
        is_object = np.array([bool(each.bbox or each.keypoints or _has_shape(each)) for each in entries], bool)
        is_caption = np.array([each.caption is not None for each in entries], bool) & ~is_object
        is_empty = self._document.annotations == [] or (bool(self._faults) and not entries)
        has_objects = bool(is_object.any() or (is_empty and self._document.categories))
        for at in np.flatnonzero(~is_object & ~is_caption).tolist() if has_objects else ():
            self._fault(rows[at], entries[at], "has no bbox")
        objects, captions = (
            np.flatnonzero(each)[rows[each].argsort(kind="stable")] for each in (is_object, is_caption)
        )
        chosen = [entries[at] for at in objects.tolist()]
        categories = self._categories(chosen)
        arrays = {
            **_texts("names", (_name_of(each).encode() for each in images)),
            **_texts("captions", ((entries[at].caption or "").strip().encode() for at in captions.tolist())),
            "image_ids": _id_array([each.id for each in images]),
            "sizes": np.array([(each.height or 0, each.width or 0) for each in images], np.int64).reshape(-1, 2),
            "starts": rows[objects].searchsorted(np.arange(len(images) + 1)),
            "caption_starts": rows[captions].searchsorted(np.arange(len(images) + 1)),
            **self._objects(chosen, rows[objects], categories),
        }
        uses = np.bincount(arrays["labels"] + 1, minlength=len(categories) + 1)[1:].tolist()
        return arrays, {
            "categories": [
                (each.id, _class_name(each), str(each.supercategory), list(map(str, each.keypoints or ())), count)
                for each, count in zip(categories, uses, strict=True)
            ],
            "faults": sorted(self._faults.items()),
            "strays": [len(self._strays), *self._strays[:1]],
            "has_objects": has_objects,
            "has_shapes": any(map(_has_shape, chosen)),
            "has_scores": any(isinstance(each.score, float) and 0 < each.score < 1 for each in chosen),
            "is_panoptic": any(len(each.segments_info) for each in entries[:1]),
        }

    def _annotations(self) -> tuple[Array, list[_AnnotationEntry]]:
        """Those that are well formed and belong to an image, with the row of each one's image."""
        decode, row_of = msgspec.json.Decoder(_AnnotationEntry, strict=False).decode, self._rows.get
        rows, entries = [], []
        for number, raw in enumerate(self._document.annotations or ()):
            try:
                entry = decode(raw)
                owner = entry.image_id
            except msgspec.ValidationError as error:
                entry, owner, fault = None, None, f"annotations[{number}] is malformed ({error})"
                with suppress(msgspec.ValidationError):
                    owner = msgspec.json.decode(raw, type=_Owner).image_id
            if owner is None or ((row := row_of(owner)) is None and (row := row_of(str(owner))) is None):
                self._strays.append(number)
            elif entry is None:
                self._faults.setdefault(row, fault)
            else:
                rows.append(row)
                entries.append(entry)
        return np.array(rows, np.int64), entries

    def _categories(self, objects: Sequence[_AnnotationEntry]) -> list[_CategoryEntry]:
        """In the order of their ids. A file without any has a class for each number that it uses."""
        listed = self._document.categories
        listed = listed or [_CategoryEntry(id) for id in {each.category_id for each in objects} if id is not None]
        by_id: dict[int, _CategoryEntry] = {}
        for each in listed:
            if by_id.setdefault(each.id, each).name != each.name:
                raise msgspec.ValidationError(f"{by_id[each.id].name!r} and {each.name!r} have the same id, {each.id}")
        return [by_id[id] for id in sorted(by_id)]

    def _objects(self, objects: list[_AnnotationEntry], rows: Array, classes: list[_CategoryEntry]) -> dict[str, Array]:
        places: dict[int | None, int] = {each.id: place for place, each in enumerate(classes)}
        labels = np.array([places.get(each.category_id, -1) for each in objects], np.int64)
        for at in np.flatnonzero(labels < 0).tolist():
            self._fault(rows[at], objects[at], f"has the category_id {objects[at].category_id}, which is no category's")
        for at in [at for at, each in enumerate(objects) if len(each.bbox or ()) != 4]:
            objects[at].bbox = self._derived_box(objects[at], rows[at])
        boxes = np.fromiter((each.bbox for each in objects), np.dtype((np.float64, 4)), len(objects))
        arrays = {
            "boxes": to_corners(boxes, "xywh"),
            "labels": labels,
            "iscrowd": np.array([bool(each.iscrowd) for each in objects], np.int64),
            "object_ids": _id_array([each.id for each in objects]),
            "keypoints": self._keypoints(objects, rows, [len(each.keypoints or ()) for each in classes], labels),
        }
        if self._with_shapes:
            arrays |= _texts("shapes", (each.segmentation if _has_shape(each) else b"" for each in objects))
        return arrays

    def _derived_box(self, entry: _AnnotationEntry, row: int) -> tuple[float, ...]:
        """Some tools write only the outline, or only the keypoints."""
        try:
            if entry.bbox:
                raise ValueError(f"has a bbox of {len(entry.bbox)} numbers, and not x, y, width and height")
            if _has_shape(entry):
                return box_around(bytes(entry.segmentation))
            points = entry.keypoints or ()
            labelled = [(x, y) for x, y, seen in zip(points[::3], points[1::3], points[2::3], strict=False) if seen > 0]
            if not labelled:
                raise ValueError("has no bbox")
            low, high = np.min(labelled, axis=0), np.max(labelled, axis=0)
            return (*low, *(high - low + 1))
        except ValueError as error:
            self._fault(row, entry, str(error))
            return 0, 0, 0, 0

    def _keypoints(self, objects: list[_AnnotationEntry], rows: Array, named: list[int], labels: Array) -> Array:
        """K×J×3, where J is that of the class with the most."""
        having = []
        for at in (at for at, each in enumerate(objects) if each.keypoints):
            count, wanted = len(objects[at].keypoints or ()), 3 * named[labels[at]] if labels[at] >= 0 else 0
            if count % 3 or wanted not in (0, count):
                self._fault(rows[at], objects[at], f"has {count} numbers as keypoints, not {wanted or '3 for each'}")
            else:
                having.append((at, objects[at].keypoints or ()))
        most = max([0, *(3 * count for count in named), *(len(own) for _, own in having)])
        points = np.zeros((len(objects), most), np.float32)
        with np.errstate(over="ignore"):
            for at, own in having:
                points[at, : len(own)] = own
        for at in np.flatnonzero(~np.isfinite(points).all(axis=1)).tolist():
            self._fault(rows[at], objects[at], "has a keypoint that is no number")
            points[at] = 0
        triples = points.reshape(len(objects), most // 3, 3)
        triples[..., :2] += np.float32(0.5) * (triples[..., 2:] > 0)  # from a pixel's index to its centre
        return triples

    def _fault(self, row: int, entry: _AnnotationEntry, fault: str) -> None:
        which = "an annotation" if entry.id is None else f"the annotation {entry.id!r}"
        self._faults.setdefault(int(row), f"{which} {fault}")


def _has_shape(entry: _AnnotationEntry) -> bool:
    text = entry.segmentation
    return len(text) > 64 or b"".join(bytes(text).split()) not in _NO_SHAPE


def _name_of(image: _ImageEntry) -> str:
    return image.file_name.strip() or (image.coco_url or "").rpartition("/")[2]


def _class_name(category: _CategoryEntry) -> str:
    return str(category.id if category.name is None else category.name).strip()


def _id_array(ids: Sequence[_Id | None]) -> Array:
    """Whole numbers where all are, and else text."""
    if all(type(each) is int or (type(each) is float and each.is_integer()) for each in ids):
        with suppress(OverflowError):
            return np.array(ids, np.int64)
    return np.array(list(map(str, ids)), str)


def _texts(name: str, texts: Iterable[bytes | msgspec.Raw]) -> dict[str, Array]:
    every = list(texts)
    bounds = np.append(0, np.cumsum(np.fromiter(map(len, every), np.int64, len(every))))
    return {name: np.frombuffer(b"".join(every), np.uint8), f"{name}_bounds": bounds}
