"""Reads the rows of a text list, a JSON Lines file or a CSV that names images."""

import itertools
import json
import re
from array import array
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Bytes
from imfeed.core.number_text import is_number
from imfeed.data.labels import TextPolicy, object_array
from imfeed.data.split_names import split_of_folder
from imfeed.formats.tables import table
from imfeed.formats.tables.delimited import bad_line, delimiter_of, lines_of
from imfeed.formats.tables.image_list import Finds, ImageList, NamedImages
from imfeed.formats.tables.object_cells import holds_objects
from imfeed.formats.tables.table import IMAGE_NAMES, NoImages, Options, column_named
from imfeed.io.file_names import IMAGE_SUFFIXES, has_image_suffix, suffix_of
from imfeed.io.storage.compressed import unpacked

SUFFIXES = ("csv", "tsv", "jsonl", "txt")

_FIRST_LINES = 64
_PATH = re.compile(rf"(.*?\.(?:{'|'.join(sorted(IMAGE_SUFFIXES))}))(?:\s+(.*))?", re.IGNORECASE)
_ONLY_NUMBERS = re.compile(r"[\d\s,;.eE+-]*")
_WIDEST_LIST = 256


def read_list(path: Path, options: Options, finds: Finds) -> NamedImages:
    """Raises NoImages if the first rows name none."""
    data = unpacked(path)[1]
    lines = (line.strip() for _, line in lines_of(path, data, options.selection.text_encoding))
    first = list(itertools.islice((line for line in lines if not line.startswith("#")), _FIRST_LINES))
    if suffix_of(path.name) == "jsonl":
        return JsonLines(path, data, options, finds)
    delimiter = delimiter_of(first) if first else None
    if not first or (first[-1].count(delimiter or " ") > _WIDEST_LIST and _ONLY_NUMBERS.fullmatch(first[-1])):
        raise NoImages(f"{path} names no images.")
    if suffix_of(path.name) == "txt" and _starts_with_paths(first, delimiter, finds):
        rows = _text_list(path, data, options, finds, is_bare=_most([finds(_base(line)) for line in first]))
    else:
        rows = ImageList(path, data, delimiter, options, finds)
    _name_the_label(rows)
    return rows


def _most(flags: list[bool]) -> bool:
    return 2 * sum(flags) >= len(flags)


def _base(line: str) -> str:
    """The name at the end of a line that is a single path, or else nothing."""
    is_single = not any(mark in re.sub(r"[^/\\]*$", "", line) for mark in "\t,;|") and _parts(line)[0] == line
    return line if is_single or (" " in line and not _PATH.fullmatch(line)) else ""


def _parts(line: str) -> tuple[str, str]:
    """The path, which may hold spaces if it has a suffix, and the rest of the line."""
    if match := _PATH.fullmatch(line):
        return match[1], match[2] or ""
    name, *rest = line.split(None, 1)
    return name, "".join(rest)


def _starts_with_paths(lines: list[str], delimiter: str | None, finds: Finds) -> bool:
    """Whether spaces alone part the path at the start of each line from whatever follows it."""
    if '"' in lines[-1] or (delimiter == "\t" and "\t" in lines[-1]):
        return False
    name = _parts(lines[-1])[0]
    if " " in name and is_number(name.split()[0]) and finds(name.split(None, 1)[1]):  # a number comes first
        return False
    return not re.search("[,;|]", name) or finds(_base(name))


def _text_list(path: Path, data: Bytes, options: Options, finds: Finds, *, is_bare: bool) -> NamedImages:
    files, rests, numbers = list[str](), list[str](), array("q")
    shared: dict[str, str] = {}
    for number, line in lines_of(path, data, options.selection.text_encoding):
        if (line := line.strip()) and not line.startswith("#"):
            name, rest = (line, "") if is_bare else _parts(line)
            files.append(name)
            rests.append(shared.setdefault(rest, rest))
            numbers.append(number)
            if len(files) == _FIRST_LINES and not _names_images(files, finds):
                break
    if not _names_images(files[:_FIRST_LINES], finds):
        raise NoImages(f"{path} names no images in {path.absolute().parent} or the folders near it.")
    header: list[str] = []
    has_suffixes = _most(list(map(has_image_suffix, files[:_FIRST_LINES])))
    while len(files) > 1 and not has_image_suffix(files[0]):  # a title, a count or a header
        if not has_suffixes and (finds(files[0]) or not column_named(IMAGE_NAMES, files[:1])):
            break
        header = rests[0].split()
        del files[0], rests[0], numbers[0]
    rows = NamedImages(path, files, _cells(path, rests, header, numbers), numbers, options)
    rows.has_header = rows.names == header
    return rows


def _names_images(names: list[str], finds: Finds) -> bool:
    return any(map(has_image_suffix, names)) or any(map(finds, names))


def _cells(path: Path, rests: list[str], header: list[str], numbers: "array[int]") -> dict[str, list[str]]:
    """What follows the paths: a column for each word if all lines have as many, or else one, as a name with spaces."""
    words = {rest: rest.split() for rest in set(rests) if rest}
    widths = set(map(len, words.values()))
    if not words:
        return {}
    columns = list(zip(*words.values(), strict=False))
    are_columns = len(header) == len(columns) or any(all(map(_is_a_column_of_its_own, each)) for each in columns)
    if len(widths) == 1 and len(columns) > 1 and are_columns:
        if "" in rests:
            raise bad_line(path, numbers[rests.index("")], f"has 1 field, but other lines have {len(columns) + 1}")
        cells = [[words[rest][at] for rest in rests] for at in range(len(columns))]
    else:
        cells = [rests]
    if len(header) == len(cells):
        return dict(zip(header, cells, strict=True))
    are_splits = [all(map(split_of_folder, set(each))) for each in cells] if len(cells) > 1 else [False]
    return {"split" if are_splits[at] else f"column_{at + 2}": each for at, each in enumerate(cells)}


def _is_a_column_of_its_own(word: str) -> bool:
    return is_number(word) or has_image_suffix(word) or split_of_folder(word) is not None


def _name_the_label(rows: NamedImages) -> None:
    """Without a header, the label is the only other column, or a name before numbers such as those of a box."""
    first, *others = [name for name in rows.names if name != "split"] or [""]
    if rows.has_header or first not in ("label", "column_2"):
        return
    cells = rows.texts(first)
    distinct = set(cells)
    if any(map(has_image_suffix, cells[:_FIRST_LINES])):
        rows.rename(first, "second_file")
    elif len(cells) > 8 and len(distinct) == len(cells) and all(cell == str(at) for at, cell in enumerate(cells, 1)):
        rows.rename(first, "line_number")
    elif 2 * len(distinct) > len(cells) and _most([cell.count(" ") > 2 for cell in cells[:_FIRST_LINES]]):
        rows.rename(first, "caption")
    elif "-1" in distinct and "1" in distinct and distinct <= {"-1", "0", "1"}:  # VOC has such a list for each class
        rows.rename(first, "presence")
    elif not others or (
        not any(map(is_number, distinct)) and (len(others) > 1 or _decides(cells, rows.texts(others[0])))
    ):
        rows.rename(first, "label")


def _decides(names: list[str], numbers: list[str]) -> bool:
    """`cat 3` is a name and its number, but `Boeing 707` beside `Boeing 737` may be a name with a space."""
    return len(set(zip(names, numbers, strict=True))) == len(set(names))


class JsonLines(NamedImages):
    """An object in each line. Values that are objects themselves are left out, unless they hold boxes."""

    is_text = False
    policy = TextPolicy(is_table=True, warns_of_gaps=True)

    def __init__(self, path: Path, data: Bytes, options: Options, finds: Finds) -> None:
        numbers, key = array("q"), None
        self._values: dict[str, list[Any]] = {}
        for number, line in lines_of(path, data, options.selection.text_encoding):
            row = _object_in(path, number, line)
            key = key or _image_key(path, row, options.image_key, finds)
            if not isinstance(row.get(key), str | int):
                raise bad_line(path, number, f"has no file name under {key!r}")
            for name in row:
                if name not in self._values:
                    self._values[name] = [None] * len(numbers)
            for name, values in self._values.items():
                values.append(row.get(name))
            numbers.append(number)
        if key is None:
            raise DataError(f"{path} has no rows. Export or download it again.")
        self.object_columns = [name for name, values in self._values.items() if _are_objects(values)]
        self._objects = {name: self._values.pop(name) for name in self.object_columns}
        nested = [name for name, values in self._values.items() if dict in map(type, values)]
        for name in nested:
            self._values[name] = [None if isinstance(value, dict) else value for value in self._values[name]]
        if nested:
            warn(
                f"{path} has JSON objects under {', '.join(map(repr, sorted(nested)))}, which are left out. "
                "To use them, read them yourself and add them with dataset.with_fields(...)."
            )
        super().__init__(path, list(map(str, self._values.pop(key))), {}, numbers, options)
        self._types = {name: set(map(type, values)) - {type(None)} for name, values in self._values.items()}
        self.names = [name for name, types in self._types.items() if types and list not in types]
        self.lists = [name for name, types in self._types.items() if list in types]

    def rename(self, name: str, new: str) -> None:
        super().rename(name, new)
        self._values[new], self._types[new] = self._values[name], self._types[name]

    def cells(self, name: str) -> list[Any]:
        return self._objects[name]

    def column(self, name: str) -> Array:
        values, types = self._values[name], self._types[name]
        if list in types:
            return object_array(values)
        if types <= {int, bool} and None not in values and max(map(abs, values)) < 2**63:
            return np.array(values, np.bool_ if types == {bool} else np.int64)
        if types <= {int, bool, float} and all(abs(value) < 2**53 for value in values if type(value) is int):
            return np.array(values, np.float64)
        return object_array(self.texts(name))

    def texts(self, name: str) -> list[str]:
        return ["" if value is None else str(value) for value in self._values[name]]


def _are_objects(values: list[Any]) -> bool:
    first = next(filter(None, values), None)
    return isinstance(first, dict | list) and holds_objects(first)


def _object_in(path: Path, number: int, line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise bad_line(path, number, f"is not JSON ({getattr(error, 'msg', error)})") from None
    if not isinstance(row, dict):
        raise bad_line(path, number, "is not a JSON object")
    return row


def _image_key(path: Path, row: dict[str, Any], wanted: str | None, finds: Finds) -> str:
    if wanted is not None:
        if (found := column_named([wanted], row)) is None:
            raise table.no_such_column(path, "image_key", wanted, list(row))
        return found
    texts = [name for name, value in row.items() if isinstance(value, str)]
    names = [name for name in texts if has_image_suffix(row[name])] or [name for name in texts if finds(row[name])]
    if not names:
        raise NoImages(f"{path} has no key that names images. {table.listed(list(row))} Pass image_key=.")
    return column_named(["file_name", "image_file_name", *IMAGE_NAMES], names) or names[0]
