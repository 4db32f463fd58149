"""Labels and columns, out of the index. Records that were corrupt when it was built have no say in them."""

import re

import numpy as np

from imfeed.core.errors import warn
from imfeed.core.ndarrays import Array, Flags
from imfeed.data.labels import RawLabels
from imfeed.formats.tfrecord.records import Found, Records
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


def class_labels(records: Records, key: str) -> RawLabels | None:
    """One name for each record, or as many numbers as the first has."""
    found = records.found(key)
    given, is_text = records.parsed & (found.counts > 0), found.kinds == codes.BYTES_LIST
    if is_text.sum() > (found.kinds > codes.BYTES_LIST).sum():
        odd = given & ~(is_text & (found.counts == 1))
        values = np.full(len(records), None, object)
        for record in np.flatnonzero(given & ~odd).tolist():
            values[record] = records.bytes_of(record, found).tobytes().decode(errors="backslashreplace")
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
