"""QMNIST's labels: IDX rows of eight numbers, of which the first is the digit."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from imfeed.formats.arrays.stored_arrays import Part

CLASSES = tuple("0123456789")
_COLUMNS = ("nist_series", "writer", "writer_index", "nist_class", "nist_index", "duplicate")


def is_its_file(path: Path) -> bool:
    return path.name.startswith(("qmnist-", "xnist-"))


def is_all_of_nist(path: Path) -> bool:
    return path.name.startswith("xnist-")


def with_columns(part: Part) -> Part:
    """`targets` has the whole rows, as it does for any other IDX file of rows."""
    if part.labels is None or part.labels.shape[1:] != (8,):
        return part
    columns = {name: part.labels[:, column].astype(np.int64) for column, name in enumerate(_COLUMNS, 1)}
    return replace(part, labels=part.labels[:, 0], columns={**columns, "targets": part.labels.astype(np.int32)})
