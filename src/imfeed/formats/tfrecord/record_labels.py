"""Labels and columns, out of the index. Records that were corrupt when it was built have no say in them."""

import re
from collections.abc import Sequence

import numpy as np

from imfeed.core.errors import warn
from imfeed.core.ndarrays import Array, Flags, Integers
from imfeed.data.annotations import NO_LABEL, Annotations
from imfeed.formats.tfrecord.records import Found, Records
from imfeed.runtime.kernels import codes

_BINARY = re.compile(r"[\x00-\x08]")


@np.errstate(invalid="ignore", over="ignore")  # labels that are no numbers are refused below
def annotations_of(records: Records, classes: Sequence[str] | None) -> Annotations:
    key, names = records.schema.label, None if classes is None else tuple(classes)
    if records.skip_errors and records.damaged.any() and (key or records.schema.columns):
        warn(
            f"{int(records.damaged.sum()):,} corrupt records have no label and no columns. "
            f"The first is {records.describe(int(records.damaged.argmax()))}."
        )
    columns = {
        name: _column(records.found(name), records.parsed, dtype, shape)
        for name, (dtype, shape) in records.schema.columns.items()
        if _is_regular(records.found(name), records.parsed)
    }
    if key is None:
        return Annotations(None, names, columns)
    found = records.found(key)
    if has_named_labels(records):
        if any(map(_BINARY.search, set(label_names(records).values()))):
            warn(
                f"{records.paths[0]} has raw bytes of an unknown type under {key!r}, and neither numbers nor class "
                "names, so it is read without labels. Write them as an int64 list, or pass another label_key=."
            )
            return Annotations(None, None, columns)
        return Annotations(_numbered(records, names or ()), names, columns)
    values = _numbers(found)
    given = records.parsed & (found.counts > 0)
    if (odd := given & ((found.counts != values.shape[1]) | (found.kinds == codes.BYTES_LIST))).any():
        raise records.error(int(odd.argmax()), f"its {key!r} is unlike the first record's. Pass another label_key=.")
    if values.shape[1] > 1:
        if not (np.isin(values[given], (0, 1)).all() and (values[given].sum(axis=1) == 1).all()):
            return Annotations(None, names, {**columns, "targets": values * given[:, np.newaxis]})
        values = values.argmax(axis=1, keepdims=True)
    labels = np.where(given, values[:, 0], NO_LABEL)
    limit = 2**53 if names is None else len(names)
    if (wrong := ~((labels >= NO_LABEL) & (labels < limit) & (labels == np.floor(labels)))).any():
        allowed = "whole numbers from 0" if names is None else f"on 0..{limit - 1} for {limit} classes"
        raise records.error(
            int(wrong.argmax()),
            f"its {key!r} is {labels[wrong][0]}, but labels must be {allowed}, or -1 for none. "
            "Pass another label_key=, or the right classes=.",
        )
    return Annotations(labels.astype(np.int64), names, columns)


def has_named_labels(records: Records) -> bool:
    kinds = records.found(records.schema.label).kinds if records.schema.label else np.empty(0)
    return bool((kinds == codes.BYTES_LIST).sum() > (kinds > codes.BYTES_LIST).sum())


def label_names(records: Records) -> dict[int, str]:
    """The label of each record that has one string for it."""
    if not records.schema.label:
        return {}
    found = records.found(records.schema.label)
    named = np.flatnonzero(records.parsed & (found.kinds == codes.BYTES_LIST) & (found.counts == 1)).tolist()
    return {record: records.bytes_of(record, found).tobytes().decode(errors="backslashreplace") for record in named}


def _numbered(records: Records, classes: Sequence[str]) -> Integers:
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.full(len(records), NO_LABEL, np.int64)
    for record, name in label_names(records).items():
        if name not in numbers:
            raise records.error(record, f"its label {name[:80]!r} is not among the classes. Pass the right classes=.")
        labels[record] = numbers[name]
    counts = records.found(records.schema.label or "").counts
    if (odd := records.parsed & (counts > 0) & (labels == NO_LABEL)).any():
        raise records.error(int(odd.argmax()), "its label is not one class name. Pass another label_key=.")
    return labels


def _numbers(found: Found) -> Array:
    floats = (found.kinds == codes.FLOAT_LIST)[:, np.newaxis]
    if not floats.any():
        return found.values
    as_floats = found.values.astype(np.uint32).view(np.float32)
    return np.where(floats, as_floats, found.values.astype(np.float32))


def _is_regular(found: Found, parsed: Flags) -> bool:
    return bool(((found.kinds > codes.BYTES_LIST) & (found.counts == found.values.shape[1]))[parsed].all())


def _column(found: Found, parsed: Flags, dtype: str, shape: tuple[int, ...]) -> Array:
    return np.where(parsed[:, np.newaxis], _numbers(found), 0).astype(dtype).reshape(-1, *shape)
