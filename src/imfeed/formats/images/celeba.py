"""CelebA: its faces in a folder or a zip, with the official splits, and its annotations as columns."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers
from imfeed.data.annotations import Annotations
from imfeed.data.labels import LabelReader, RawLabels
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import SplitOpeners, check_decoding, encoded_splits
from imfeed.data.sources.file_blobs import BlobsOf, FileBlobs, FileGroup
from imfeed.formats.archives.archive_bytes import Archive
from imfeed.formats.archives.image_members import contents_of
from imfeed.formats.archives.members import MemberBlobs, encoded_name
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Openers, Selection
from imfeed.formats.images.celeba_tables import read_table, stems_of
from imfeed.formats.images.folder_layout import only_child
from imfeed.formats.lazy_columns import LazyColumns
from imfeed.formats.options import LabelKey, checked_keys, keys_in, label_type_for
from imfeed.io.storage.name_table import Names
from imfeed.io.text import UTF8

ATTRIBUTES = (
    *("5_o_Clock_Shadow", "Arched_Eyebrows", "Attractive", "Bags_Under_Eyes", "Bald", "Bangs", "Big_Lips", "Big_Nose"),
    *("Black_Hair", "Blond_Hair", "Blurry", "Brown_Hair", "Bushy_Eyebrows", "Chubby", "Double_Chin", "Eyeglasses"),
    *("Goatee", "Gray_Hair", "Heavy_Makeup", "High_Cheekbones", "Male", "Mouth_Slightly_Open", "Mustache"),
    *("Narrow_Eyes", "No_Beard", "Oval_Face", "Pale_Skin", "Pointy_Nose", "Receding_Hairline", "Rosy_Cheeks"),
    *("Sideburns", "Smiling", "Straight_Hair", "Wavy_Hair", "Wearing_Earrings", "Wearing_Hat", "Wearing_Lipstick"),
    *("Wearing_Necklace", "Wearing_Necktie", "Young"),
)
_POINTS = ("lefteye", "righteye", "nose", "leftmouth", "rightmouth")
_FIELDS = {
    "attributes": ATTRIBUTES,
    "identity": ("identity",),
    "landmarks": tuple(f"{point}_{axis}" for point in _POINTS for axis in "xy"),
    "bbox": ("x_1", "y_1", "width", "height"),
}
_PARTS = {part: (column, at) for column, parts in _FIELDS.items() for at, part in enumerate(parts)}
_COMMON = {"attributes": "list_attr_celeba", "identity": "identity_celeba"}
_ALIGNED = {**_COMMON, "landmarks": "list_landmarks_align_celeba"}
# The boxes are in the coordinates of the uncropped photos, and would be wrong for the aligned ones.
_UNCROPPED = {**_COMMON, "landmarks": "list_landmarks_celeba", "bbox": "list_bbox_celeba"}
_PARTITION = "list_eval_partition"
_TABLE_NAME = re.compile(rf"({'|'.join([_PARTITION, *_ALIGNED.values(), *_UNCROPPED.values()])})\.(txt|csv)")
_ZIP = "img_align_celeba.zip"
_SPLITS = ("train", "valid", "test")
_LAST_NUMBERS = (162_770, 182_637, 202_599)


def claims(path: Path, start: bytes) -> bool:
    return path.name.lower() == _ZIP or _TABLE_NAME.fullmatch(path.name.lower()) is not None


def open_splits(
    selection: Selection,
    *,
    label_key: LabelKey = None,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    channels: int | None = None,
    exif_rotate: bool = True,
) -> Openers:
    """`label_key` names a column, or some of its parts, such as `Smiling`. By default there are no labels."""
    label_key = checked_keys(None, label_key, "an annotation") or ("attributes" if label_type == "tags" else None)
    label_type = label_type_for(ATTRIBUTES if label_key == "attributes" else label_key, label_type)
    if label_key is None and (label_type or classes is not None):
        raise ValueError(f"Choose CelebA's labels with label_key=: {', '.join(_FIELDS)}, or attributes by name.")
    for key in keys_in(label_key):
        one_of("label_key", key, [*_PARTS, *(_FIELDS if isinstance(label_key, str) else ())])
    check_decoding(channels, exif_rotate)
    homes = sorted({_home_of(file) for file in selection.files})
    if len(homes) > 1:
        raise DataError(f"Both {homes[0]} and {homes[1]} hold CelebA. Open one of them.")
    listed = (folder for folder in selection.folder.walk() if folder.path == homes[0]) if selection.folder else ()
    home = next(iter(listed), None) or Folder(homes[0])
    near = [home, *(folder for name, folder in home.folders.items() if name.lower() in ("anno", "eval", "img"))]
    files = [folder.path / name for folder in near for name in folder.others]
    tables = {file.stem.lower(): file for file in files if _TABLE_NAME.fullmatch(file.name.lower())}
    faces = _faces(near, [file for file in files if file.name.lower() == _ZIP])
    splits = _splits(faces, tables, selection.text_encoding)
    if label_key is not None:
        splits = _labelled(splits, label_key, classes, label_type)
    return encoded_splits(splits, 3 if channels is None else channels, exif_rotate, selection.pixel_options)


def splits_of_bare_copy(folder: Folder, blobs_of: BlobsOf = FileBlobs) -> SplitOpeners:
    """The official splits of a folder that holds exactly CelebA's 202,599 numbered files. Nothing for any other."""
    while child := only_child(folder):
        folder = child
    if folder.images.count != _LAST_NUMBERS[-1]:
        return {}
    faces = _Faces(folder.path, folder.images.sorted_names(), blobs_of=blobs_of)
    complete = all(name.startswith(f"{number:06}.") for number, name in enumerate(faces.names, 1))
    return _splits(faces, {}) if complete else {}


@dataclass(frozen=True)
class _Faces:
    path: Path
    names: list[str]
    zip_rows: Integers | None = None
    blobs_of: BlobsOf = FileBlobs

    def blobs(self, chosen: Integers, split: str) -> Callable[[], Blobs]:
        names, subject = [self.names[at] for at in chosen.tolist()], f"{self.path.absolute()} ({split})"
        if self.zip_rows is None:
            return partial(self.blobs_of, [FileGroup.of(self.path, names)], subject)
        rows = self.zip_rows[chosen]
        return lambda: MemberBlobs([Archive(self.path)], Names.of(map(encoded_name, names)), rows, subject)


def _home_of(file: Path) -> Path:
    folder = file.parent if file.parent.name else file.parent.absolute()
    return folder.parent if folder.name.lower() in ("anno", "eval", "img") else folder


def _in_folder(folder: Folder) -> _Faces:
    return _Faces(folder.path, folder.images.sorted_names())


def _faces(near: list[Folder], zips: list[Path]) -> _Faces:
    """The aligned faces are preferred, unpacked or else zipped. Kaggle doubles their folder."""
    folders = [folder for parent in near for folder in parent.folders.values()]
    for wanted in ("img_align_celeba", "img_align_celeba_png", _ZIP, "img_celeba"):
        if wanted == _ZIP and zips:
            contents = contents_of(zips[0])
            return _Faces(zips[0], contents.names, contents.rows)
        named = (inner for folder in folders if folder.name.lower() == wanted for inner in folder.walk())
        if found := next((folder for folder in named if folder.images.count), None):
            return _in_folder(found)
    holders = [folder for folder in near[0].walk() if folder.images.count]
    if len(holders) != 1:
        raise DataError(
            f"{near[0].path} holds CelebA's annotations, but neither the folder img_align_celeba nor {_ZIP}. "
            'Put one of them there. To read other images without the annotations, pass format="images".'
        )
    return _in_folder(holders[0])


def _splits(faces: _Faces, tables: Mapping[str, Path], encoding: str = UTF8) -> SplitOpeners:
    if not faces.names:
        raise DataError(f"{faces.path} holds no images. Download or copy it again.")
    stems = stems_of(faces.names)
    parts = _partition(faces, stems, tables.get(_PARTITION), encoding)
    wanted = _UNCROPPED if faces.path.name.lower() == "img_celeba" else _ALIGNED
    files = {column: tables[name].absolute() for column, name in wanted.items() if name in tables}
    columns = LazyColumns(files, partial(_read_column, files, stems, encoding))  # a GAN never reads them
    chosen = {split: ids for number, split in enumerate(_SPLITS) if len(ids := np.flatnonzero(parts == number))}
    return {split: partial(_open, faces.blobs(ids, split), columns, ids) for split, ids in chosen.items()}


def _open(blobs: Callable[[], Blobs], columns: LazyColumns, ids: Integers) -> tuple[Blobs, Annotations]:
    return blobs(), Annotations(columns=LazyColumns(columns, partial(_rows_of, columns, ids)))


def _labelled(
    splits: SplitOpeners, label_key: str | Sequence[str], classes: Iterable[str] | None, label_type: str | None
) -> SplitOpeners:
    keys = _FIELDS.get(label_key, (label_key,)) if isinstance(label_key, str) else tuple(label_key)

    def raw_labels(blobs: Blobs, annotations: Annotations) -> RawLabels:
        if missing := [_PARTS[key][0] for key in keys if _PARTS[key][0] not in annotations.columns]:
            name = (_UNCROPPED | _ALIGNED)[missing[0]]
            raise DataError(f"CelebA's {missing[0]} need {name}.txt, and the images that it describes. Restore it.")
        values = np.column_stack(
            [annotations.columns[name].reshape(len(blobs), -1)[:, at] for name, at in map(_PARTS.__getitem__, keys)]
        )
        return RawLabels(values[:, 0] if keys == (label_key,) else values, blobs.describe, keys=keys)

    def open_split(split: str) -> tuple[Blobs, Annotations]:
        blobs, annotations = splits[split]()
        return blobs, replace(reader.read(raw_labels(blobs, annotations)), columns=annotations.columns)

    reader = LabelReader(classes, label_type, lambda: [partial(raw_labels, *each()) for each in splits.values()])
    return {split: partial(open_split, split) for split in splits}


def _partition(faces: _Faces, stems: Array, path: Path | None, encoding: str) -> Integers:
    """Each image's place in _SPLITS. Without the file, its number tells, since each official split is one range."""
    if path is None:
        numbers = [int(stem) if stem.isdigit() else 0 for stem in stems.tolist()]
        return np.searchsorted(_LAST_NUMBERS[:-1], numbers)
    table = read_table(path, encoding, ["partition"], allowed=(0, 1, 2))
    rows = table.rows_of(stems)
    if (rows < 0).any():
        raise DataError(
            f"{path} gives no split for {faces.names[int(rows.argmin())]} ({(rows < 0).sum():,} images in all). "
            f"If it is cut short, download it again. Otherwise move those images out of {faces.path}."
        )
    if len(stems) < len(table.stems):
        warn(f"{faces.path} holds only {len(stems):,} of the {len(table.stems):,} images that {path} lists.")
    return table.values[:, 0].take(rows)


def _read_column(files: Mapping[str, Path], stems: Array, encoding: str, name: str) -> Array:
    """For the images of all splits."""
    table = read_table(files[name], encoding, _FIELDS[name], allowed=(-1, 0, 1) if name == "attributes" else ())
    rows = table.rows_of(stems)
    if (rows < 0).any():
        missing = stems[rows.argmin()].decode()
        raise DataError(f"{table.path} has no row for the image {missing}. Download or copy it again.")
    values = table.values[rows]
    if name == "attributes":
        values = (values > 0).astype(np.uint8)
    return values[:, 0] if name == "identity" else values


def _rows_of(columns: LazyColumns, ids: Integers, name: str) -> Array:
    return columns[name][ids]
