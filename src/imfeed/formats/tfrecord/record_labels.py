"""Labels and columns, out of the index. Records that were corrupt when it was built have no say in them."""

import re
from typing import Any

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Flags
from imfeed.data.labels import RawLabels, object_array
from imfeed.formats.format import errors_from
from imfeed.formats.tfrecord.records import Found, Records
from imfeed.io.text import UTF8, decoded
from imfeed.runtime.kernels import codes

_BINARY = re.compile(r"[\x00-\x08]")


def columns_of(records: Records) -> dict[str, Array]:
    if records.skip_errors and records.damaged.any() and (records.schema.label or records.schema.columns):
        warn(
            f"{int(records.damaged.sum()):,} corrupt records have no label and no columns. "
            f"The first is {records.describe(int(records.damaged.argmax()))}."
        )
    return {
        name: _column(records.found(name), records.parsed, dtype, shape)
        for name, (dtype, shape) in records.schema.columns.items()
        if _is_regular(records.found(name), records.parsed)
    }


def class_labels(records: Records, key: str, encoding: str) -> RawLabels | None:
    """One name for each record, or as many numbers as the first has."""
    found = records.found(key)
    given, is_text = records.parsed & (found.counts > 0), found.kinds == codes.BYTES_LIST
    if is_text.sum() > (found.kinds > codes.BYTES_LIST).sum():
        odd = given & ~(is_text & (found.counts == 1))
        values = np.full(len(records), None, object)
        for record in np.flatnonzero(given & ~odd).tolist():
            values[record] = _text(records.bytes_of(record, found).tobytes(), records, record, encoding)
        if any(map(_BINARY.search, set(values) - {None})):
            warn(
                f"{records.paths[0]} has raw bytes of an unknown type under {key!r}, and neither numbers nor class "
                "names, so it is read without labels. Write them as an int64 list, or pass another label_key=."
            )
            return None
    else:
        odd = given & (is_text | (found.counts != found.values.shape[1]))
        values = np.where(given[:, np.newaxis], _numbers(found), 0)
    if odd.any():
        raise records.error(int(odd.argmax()), f"its {key!r} is unlike the first record's. Pass another label_key=.")
    return RawLabels(values, records.describe, keys=(key,), gaps=~given)


def label_lists(records: Records, key: str, encoding: str = UTF8) -> RawLabels:
    """Whatever each record holds under a key, for tags and values. A list of one item stands for that item."""
    if key in records.schema.widths and _is_regular(found := records.found(key), records.parsed):
        rows = np.where(records.parsed[:, np.newaxis], _numbers(found), np.nan)
        values = rows[:, 0] if rows.shape[1] == 1 else object_array(rows)
        return RawLabels(values, records.describe, keys=(key,), gaps=~records.parsed)
    values, gaps = np.full(len(records), None, object), np.ones(len(records), bool)
    for record in np.flatnonzero(records.parsed).tolist():  # the index has room for no more than the first holds
        with errors_from(records.describe(record)):
            items: Any = records.features(record, [key]).get(key)
        if items is not None:
            if encoding != UTF8 and len(items) and isinstance(items[0], bytes):
                items = [_text(item, records, record, encoding) for item in items]
            values[record], gaps[record] = items[0] if len(items) == 1 else items, False
    return RawLabels(values, records.describe, keys=(key,), gaps=gaps)


def packed_labels(records: Records, label_type: str, shape: tuple[int, ...]) -> RawLabels:
    found = records.found("label")
    given = records.parsed & (found.kinds > codes.BYTES_LIST) & (found.counts == found.values.shape[1])
    rows = np.where(given[:, np.newaxis], _numbers(found), np.nan).reshape(-1, *shape)
    return RawLabels(rows, records.describe, records.schema.classes, gaps=~given, label_type=label_type)


def label_rows(records: Records, keys: tuple[str, ...]) -> RawLabels:
    """One number from each of several features."""
    columns = [label_lists(records, key) for key in keys]
    gaps = np.array([column.gaps for column in columns])
    if gaps.all(axis=1).any():
        raise DataError(f"{records.paths[0]} has no feature {keys[gaps.all(axis=1).argmax()]!r} for label_key=.")
    rows = np.stack([column.values for column in columns], axis=1)
    return RawLabels(rows, records.describe, keys=keys, gaps=np.logical_and.reduce(gaps))


def _text(content: bytes, records: Records, record: int, encoding: str) -> str:
    """Without an encoding, bytes that are not UTF-8 are shown as escapes."""
    if encoding == UTF8:
        return content.decode(errors="backslashreplace")
    return decoded(content, f"the label of {records.describe(record)}", encoding)


def _numbers(found: Found) -> Array:
    floats = (found.kinds == codes.FLOAT_LIST)[:, np.newaxis]
    if not floats.any():
        return found.values
    as_floats = found.values.astype(np.uint32).view(np.float32)
    return np.where(floats, as_floats, found.values.astype(np.float32))


def _is_regular(found: Found, parsed: Flags) -> bool:
    return bool(((found.kinds > codes.BYTES_LIST) & (found.counts == found.values.shape[1]))[parsed].all())


@np.errstate(invalid="ignore", over="ignore")
def _column(found: Found, parsed: Flags, dtype: str, shape: tuple[int, ...]) -> Array:
    return np.where(parsed[:, np.newaxis], _numbers(found), 0).astype(dtype).reshape(-1, *shape)
