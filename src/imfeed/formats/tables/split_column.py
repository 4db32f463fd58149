"""A column that says which split each row belongs to."""

import unicodedata

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Integers
from imfeed.data.split_names import split_in, split_of_folder
from imfeed.formats.options import LabelKey, keys_in
from imfeed.formats.tables.delimited import plain
from imfeed.formats.tables.table import Table, column_named

_FLAGS = {
    "isvalid": ("train", "valid"),
    "isval": ("train", "valid"),
    "istest": ("train", "test"),
    "istrain": ("test", "train"),
    "istrainingimage": ("test", "train"),
}
_TRUTH = {"0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}
SPLIT_NAMES = ("split", "partition", "set", "subset", "dataset", "usage", "phase", *_FLAGS)


def rows_by_split(table: Table, label_key: LabelKey) -> tuple[str, dict[str, Integers]] | None:
    """The column's name and each split's rows, if the table has such a column."""
    for wanted in SPLIT_NAMES:
        name = column_named([wanted], table.names)
        if name is None or plain(name) in map(plain, keys_in(label_key)):
            continue
        cells = list(map(str, table.column(name).tolist()))
        meanings = {cell: _meaning(wanted, cell) for cell in dict.fromkeys(cells)}
        if not any(split_in(split) for split in meanings.values()):
            if wanted in ("split", "partition") and len(meanings) > 1:
                warn(
                    f"The column {name!r} of {table.path} holds {', '.join(list(meanings)[:4])}, and not train, valid "
                    f"or test, so all rows are read as one split. Part them with subset and columns[{name!r}]."
                )
            continue
        if blanks := [cell for cell, split in meanings.items() if not split]:
            raise DataError(
                f"The {name!r} in {table.where(cells.index(blanks[0]))} is {blanks[0]!r}, which is no split. Fix it."
            )
        splits = np.array([meanings[cell] for cell in cells], object)
        return name, {split: np.flatnonzero(splits == split) for split in dict.fromkeys(meanings.values())}
    return None


def _meaning(column: str, cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).strip()
    if column in _FLAGS:
        truth = _TRUTH.get(text.lower().removesuffix(".0"))
        return "" if truth is None else _FLAGS[column][truth]
    # `test1` and `test2` stay two splits.
    return (None if any(map(str.isdigit, text)) else split_of_folder(text.lower())) or text
