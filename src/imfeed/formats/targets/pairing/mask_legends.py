"""Files that name the classes of masks, such as Roboflow's `_classes.csv`.

Supervisely's `classes.json` and `meta.json` are not used, since their colours need not be those of the masks.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from imfeed.core.errors import DataError, warn
from imfeed.core.number_text import number_in
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Selection
from imfeed.formats.tables.delimited import bad_line, cells_of, delimiter_of, lines_of, plain
from imfeed.io.storage.compressed import head
from imfeed.io.storage.mapped import FileBytes
from imfeed.io.text import check_decoded

_FILES = ("_classes.csv", "class_dict.csv", "label_class_dict.csv", "class_dict_seg.csv", "objectinfo150.txt")
_HEADERS = (("class", "pixelvalue"), ("name", "idx"), ("name", "r", "g", "b"))
"""The column of names, and then those of the stored value."""
_TOOL_FILES, _TOOL_CLASSES = ("classes.json", "meta.json"), re.compile(rb'(?s)"classes".*"title".*"color"')
"""Supervisely's."""
_MOST_VALUE = 65535

_Names = dict[tuple[int, ...], str]


class MaskLegend(NamedTuple):
    files: list[Path]
    classes: tuple[str, ...] | None = None
    mapping: Mapping[Any, int] | None = None


def legend_in(top: Folder, selection: Selection) -> MaskLegend:
    """The files of all splits must agree. `files` has those too that cannot be used, which are warned of."""
    settings = [folder.path / name for folder in top.walk() for name in _TOOL_FILES if name in folder.others]
    reason = "the colours that an annotation tool shows, which need not be those of the masks"
    selection.account.leave_out([path for path in settings if _TOOL_CLASSES.search(head(path, 4096))], reason)
    paths = [folder.path / name for folder in top.walk() for name in folder.others if name.lower() in _FILES]
    files, names = [], _Names()
    try:
        for path in paths:
            own = _read(path, selection.text_encoding)
            files += [path] * bool(own)
            for value, name in own.items():
                if names.setdefault(value, name) != name or len(value) != len(next(iter(names))):
                    raise DataError(f"{files[0]} and {path} give the values of the masks different names.")
    except DataError as error:
        selection.account.leave_out(paths, "it cannot be used, as a warning has told")
        warn(f"The classes of the masks have no names. {error} To name them yourself, pass segmentation_classes=.")
        return MaskLegend(paths)
    selection.account.use(files, "the classes of the masks")
    if not names:
        return MaskLegend([])
    if len(next(iter(names))) == 3:
        return MaskLegend(files, tuple(names.values()), {colour: at for at, colour in enumerate(names)})
    if names.keys() == {(0,), (255,)}:
        return MaskLegend(files, (names[0,], names[255,]), {0: 0, 255: 1})
    count = max((value for (value,) in names if value != 255), default=0) + 1
    return MaskLegend(files, tuple(names.get((value,), str(value)) for value in range(count)))


def _read(path: Path, encoding: str) -> _Names:
    """Empty if it has other columns, as a `_classes.csv` of tags has."""
    lines = list(lines_of(path, FileBytes(path).data, encoding))
    delimiter = delimiter_of([line for _, line in lines[:8]]) if lines else None
    rows = ((number, [cell.strip() for cell in cells_of(line, delimiter)]) for number, line in lines)
    for _, cells in rows:  # a title may come first
        header = list(map(plain, cells))
        if columns := next((each for each in _HEADERS if set(each) <= set(header)), None):
            break
    else:
        return {}
    names: _Names = {}
    most = 255 if "r" in columns else _MOST_VALUE
    for number, cells in rows:
        name, *texts = (cells[at] if (at := header.index(column)) < len(cells) else "" for column in columns)
        values = list(map(number_in, texts))
        if not (name and all(0 <= value <= most and value % 1 == 0 for value in values)):
            raise bad_line(path, number, f"does not have a name and a whole number under {', '.join(columns[1:])}")
        if any(cells[len(header) :]):
            raise bad_line(path, number, f"has {len(cells)} fields, but the header has {len(header)}")
        check_decoded(name, f"line {number} of {path}", encoding)
        if names.setdefault(tuple(map(int, values)), name) != name:
            raise bad_line(path, number, "names a value that has a name already")
    return {(0,): "unlabelled", **names} if "idx" in columns else names
