"""A table whose columns have types, which tell where its images are."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.formats.options import keys_in
from imfeed.formats.tables import table
from imfeed.formats.tables.delimited import plain
from imfeed.formats.tables.locating import Locator
from imfeed.formats.tables.pixel_columns import counted_pixel_columns, pixel_columns
from imfeed.formats.tables.pixel_strings import values_in
from imfeed.formats.tables.table import IMAGE_NAMES, Options, Table, column_named
from imfeed.formats.tables.target_names import kind_named
from imfeed.io.decoding import kind_of


def check_distinct(path: Path, names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        raise DataError(f"{path} has two columns named {max(names, key=names.count)!r}. Rename one.")


class TypedTable(Table):
    """The kinds are `number`, `text`, `bytes`, `image`, `list` (of numbers), `names` (of text), `objects`, `other`."""

    def __init__(self, path: Path, kinds: Mapping[str, str], options: Options) -> None:
        self.path, self._kinds, self._options = path, kinds, options
        self._home = path.parent if options.selection.files else options.selection.root
        self._sides: tuple[int, ...] | None = None
        self._keys = self._image_columns()
        self._values_in_a_string = self._values_in(self._keys[0]) if kinds[self._keys[0]] == "text" else 0
        taken = set(self._keys)
        rest = [name for name in kinds if name not in taken and not table.is_row_index(name)]
        self.names = [name for name in rest if kinds[name] in ("number", "text")]
        self.lists = [name for name in rest if kinds[name] in ("list", "names")]
        self.binary = [name for name in rest if kinds[name] == "bytes"]
        # Bytes may be anything, such as a class name under `label`.
        self.image_columns = [name for name in rest if kinds[name] == "image"]
        self.image_columns += [name for name in self.binary if self._holds_a_file(name)]
        self.object_columns = [name for name in rest if kinds[name] == "objects"]

    @property
    def home(self) -> Path:
        return self._home

    def first_texts(self, name: str) -> list[str]:
        return [self._first_text(name)] if self._kinds[name] == "text" else []

    def _values_in(self, name: str) -> int:
        return values_in(self._first_text(name), is_native=self._options.is_native)

    def _holds_a_file(self, name: str) -> bool:
        start = self._first_bytes(name)[:32]
        return bool(kind_of(start)) or (start.startswith(b"\x93NUMPY") and kind_named(name) != "image")

    @abstractmethod
    def _first_bytes(self, name: str) -> bytes:
        """The first cell of a column of bytes that is not a gap."""

    @abstractmethod
    def _column_of_paths(self, names: list[str]) -> str | None:
        """Which of these columns of text names the image files."""

    @abstractmethod
    def _first_text(self, name: str) -> str:
        """The first cell of a column of text."""

    def _image_columns(self) -> list[str]:
        def of_kind(*kinds: str) -> list[str]:
            return [name for name, kind in self._kinds.items() if kind in kinds]

        if (key := self._options.image_key) is not None:
            if (found := column_named([key], usable := of_kind("image", "bytes", "list", "text"))) is None:
                raise table.no_such_column(self.path, "image_key", key, usable)
            return [found]
        plain_ones = ([name for name in of_kind(kind) if kind_named(name) == "image"] for kind in ("image", "bytes"))
        names = next(filter(None, plain_ones), [])
        if not names and of_kind("image", "bytes"):  # these are all masks or depth, so the images may lie in files
            path = self._column_of_paths(of_kind("text"))
            is_there = (
                path
                and plain(path) in IMAGE_NAMES
                and Locator(self._home, searches=False).finds(self._first_text(path))
            )
            names = [path] if path and is_there else of_kind("image") or of_kind("bytes")
        if names:
            if (found := names[0] if len(names) == 1 else column_named(IMAGE_NAMES, names)) is None:
                raise DataError(f"{self.path} has several columns of images. {table.listed(names)} Pass image_key=.")
            return [found]
        if found := column_named(IMAGE_NAMES, of_kind("list")):
            return [found]
        names = [name for name in of_kind("number") if name not in keys_in(self._options.label_key)]
        pixels = pixel_columns(names)
        strings = [name for name in of_kind("text") if plain(name) in IMAGE_NAMES and self._values_in(name)]
        found = None if pixels and pixels.is_certain else self._column_of_paths(of_kind("text"))
        if found and (not strings or Locator(self._home).finds(self._first_text(found))):
            return [found]
        if strings and pixels is None:
            return strings[:1]
        if pixels is None and (found := column_named(["x"], of_kind("list"))):
            return [found]
        if not (pixels and pixels.is_settled):
            pixels = counted_pixel_columns(names, range(len(names)), self._options) or pixels
        if pixels is None:
            every = table.listed(list(self._kinds))
            raise DataError(
                f"{self.path} has no column of images, nor one for each pixel. {every} Pass image_key=. If its numbers "
                "are the pixels, pass shape=(H, W, C), and label_key= for the label."
            )
        if pixels.gap:
            raise DataError(f"{self.path} {pixels.gap}, or holds no numbers in it. Write it again.")
        self._sides = pixels.sides
        return [names[place] for place in pixels.places]
