"""What a table provides, whichever kind of file it is in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from imfeed.core.arguments import flag, one_of, suggestion
from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers
from imfeed.data.labels import LabelReader, TextPolicy
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import check_decoding
from imfeed.formats.arrays.stored_arrays import Part
from imfeed.formats.format import Openers, Selection
from imfeed.formats.options import LabelKey, checked_keys, checked_shape, label_type_for
from imfeed.formats.tables.delimited import plain
from imfeed.formats.tables.object_cells import ObjectRows, read_objects
from imfeed.formats.tables.table_objects import checked_box_format

IMAGE_NAMES = (
    *("image", "img", "filepath", "filepaths", "path", "imagepath", "imgpath", "filename", "file", "fname"),
    *("imagename", "imgname", "imagefile", "images", "picture", "photo", "jpg", "png", "pixels"),
    *("imageid", "imgid", "id", "idcode", "name"),
)
LABEL_NAMES = (
    *("label", "labels", "finelabel", "class", "target", "category"),
    *("classname", "labelname", "classid", "labelid", "categoryid", "classlabel", "species", "breed", "diagnosis"),
)


class NoImages(DataError):
    """The table holds no pixels, and no image that it may name is near it."""


@dataclass(frozen=True)
class Options:
    image_key: str | None
    label_key: LabelKey
    shape: tuple[int, ...] | None
    layout: str | None
    classes: tuple[str, ...] | None
    label_type: str | None
    quantize: bool
    channels: int | None
    exif_rotate: bool
    selection: Selection
    box_format: str | None = None

    @property
    def is_native(self) -> bool:
        return self.selection.pixel_options.is_native


def checked_options(
    selection: Selection,
    *,
    image_key: str | None = None,
    label_key: LabelKey = None,
    shape: Sequence[int] | None = None,
    layout: str | None = None,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    quantize: bool = False,
    channels: int | None = None,
    exif_rotate: bool = True,
    box_format: str | None = None,
) -> Options:
    """The options of every kind of table."""
    check_decoding(channels, exif_rotate)
    keys = checked_keys(image_key, label_key, "a column")
    sides = None if shape is None else checked_shape(shape, any_channels=selection.pixel_options.is_native)
    selection.pixel_options.check_quantize(quantize)
    if layout is not None:
        one_of("layout", layout, ("NHW", "NHWC", "NCHW"))
    labels, rounds = LabelReader(classes, label_type_for(keys, label_type)), flag("quantize", quantize)
    return Options(
        image_key,
        keys,
        sides,
        layout,
        labels.classes,
        labels.label_type,
        rounds,
        channels,
        exif_rotate,
        selection,
        checked_box_format(box_format),
    )


def with_table_options(open_splits: Callable[[Options], Openers]) -> Callable[..., Openers]:
    """Gives a format's `open_splits` the arguments of `checked_options`, which `load` reads from its signature."""

    @wraps(checked_options)
    def opened(selection: Selection, **options: Any) -> Openers:
        return open_splits(checked_options(selection, **options))

    return opened


class Table(ABC):
    """One file. Making it reads little more than the names of its columns."""

    path: Path
    names: Sequence[str]
    """The columns that hold one number or text in each row, apart from those of the images."""
    lists: Sequence[str] = ()
    """The columns that hold a list in each row. They are read only as labels."""
    binary: Sequence[str] = ()
    """The columns of bytes, apart from that of the images. They are not read."""
    image_columns: Sequence[str] = ()
    """The further columns that hold image files or pixels."""
    object_columns: Sequence[str] = ()
    """The columns whose cells hold boxes, in dicts or in lists of dicts."""
    classes: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    """The class names that the file gives for a column."""
    is_text = False
    """Whether the file leaves open if a cell is a number or a name."""
    is_quick = True
    """Whether a column can be read without the images."""
    policy = TextPolicy(is_table=True)

    @abstractmethod
    def column(self, name: str) -> Array:
        """Numbers, with NaN for gaps, or else an object array of strings, or of lists with None for gaps."""

    def texts(self, name: str) -> list[str]:
        """A column as text, with nothing for a gap."""
        values = self.column(name).tolist()
        return [each if isinstance(each, str) else f"{each:.15g}".replace("nan", "") for each in values]

    @abstractmethod
    def images(self, split: str, rows: Integers | None) -> Blobs | Part:
        """The image files or the pixels of these rows. None stands for all rows."""

    @property
    def home(self) -> Path:
        """Where the names of files start from."""
        return self.path.parent

    def files_in(self, name: str, rows: Integers | None) -> tuple[Blobs, dict[int, str]]:
        """These rows of one of the `image_columns`, and the problems of those that are empty, by place."""
        raise NotImplementedError

    def first_texts(self, name: str) -> list[str]:
        """The first few cells of a column that may name files."""
        return []

    def cells(self, name: str) -> Iterable[Any]:
        """A column as Python's own values."""
        return self.texts(name)

    def objects(self, name: str) -> ObjectRows:
        return read_objects(self.cells(name))

    def object_classes(self, name: str) -> tuple[str, ...]:
        """The class names that the file gives for a column of objects."""
        return ()

    def undecoded(self, name: str) -> str | None:
        """Where a column first has bytes that are not text in the file's encoding, if it has any."""
        return None

    def where(self, row: int) -> str:
        return f"record {row} of {self.path}"


class Share(NamedTuple):
    """One table's part of a split."""

    table: Table
    rows: Integers | None = None
    split_column: str | None = None

    def column(self, name: str) -> Array:
        return self.table.column(name)[slice(None) if self.rows is None else self.rows]


def column_named(wanted: Iterable[str], names: Iterable[str]) -> str | None:
    """The first of the wanted columns that is there, whatever its case and punctuation."""
    exact = list(names)
    loose = {plain(name): name for name in reversed(exact)}
    found = (name if name in exact else loose.get(plain(name) or "?") for name in wanted)
    return next((name for name in found if name is not None), None)


def no_such_column(path: Path, option: str, key: str, names: Sequence[str]) -> DataError:
    return DataError(f"{path} has no column to serve as {option}={key!r}. {listed(names)}{suggestion(key, names)}")


def listed(names: Sequence[str]) -> str:
    return f"It has {', '.join(map(repr, names[:12])) or 'none'}{', ...' * (len(names) > 12)}."


def is_row_index(name: str) -> bool:
    """What pandas and R write beside the data."""
    return not plain(name) or name.startswith(("Unnamed: ", "__index_level_")) or name == "index"
