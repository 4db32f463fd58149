"""Items that are dicts: which entry is the image, which the label, and which are further fields.

The image is `image`, `img`, or the only entry that looks like one. Entries with text, or with a few numbers of one
shape, become fields. Labels that are names make every item be read once at the start.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from imfeed.core.errors import warn
from imfeed.core.ndarrays import Array, to_numpy

_LABEL_KEYS = ("label", "labels", "fine_label", "class", "target")
_MOST_VALUES = 4096  # a field's values stay in memory once they have been read


class DictRows:
    """The keys, and the dtype and shape of each further field, as some rows show them."""

    def __init__(self, rows: Sequence[Mapping[Any, Any]], label_type: str | None) -> None:
        first = rows[0]
        images = [key for key in ("image", "img") if key in first][:1] or [
            key for key in first if _is_image(first[key])
        ]
        if len(images) != 1:
            raise ValueError(f"Its keys are {list(first)}, and which is the image cannot be told. Name it 'image'.")
        self.image_key = images[0]
        keys = list(dict.fromkeys(key for row in rows for key in row if key != self.image_key))
        self.label_key = next((key for key in (*_LABEL_KEYS, label_type) if key and key in keys), None)
        if label_type and self.label_key is None:
            raise ValueError(f"Its keys are {list(first)}, and none is a label, as label_type says. Name one 'label'.")
        others = [key for key in keys if key != self.label_key]
        forms = {key: _form([row.get(key) for row in rows]) for key in others}
        self.forms = {key: form for key, form in forms.items() if form is not None and isinstance(key, str)}
        """An array without rows for each further field."""
        if left_out := [key for key in others if key not in self.forms]:
            warn(
                f"The items' entries {left_out} are left out. A field holds text, or up to {_MOST_VALUES:,} numbers in "
                "the same shape for each item."
            )

    def value(self, key: str, entry: Any) -> Any:
        """An entry in its field's form."""
        form, found = self.forms[key], _form([entry])
        if found is not None and found.shape == form.shape and (found.dtype == object) == (form.dtype == object):
            if form.dtype == object:
                return str(os.fspath(entry))
            value = to_numpy(entry)
            if form.dtype.kind == "f" or (value.astype(form.dtype) == value).all():
                return value.astype(form.dtype)
        wanted = "text" if form.dtype == object else f"{form.dtype} of shape {form.shape[1:]}"
        raise ValueError(f"Its {key!r} is {entry!r:.80}, but other items have {wanted}.")


def _is_image(entry: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return bool(pillow and isinstance(entry, pillow.Image)) or getattr(entry, "ndim", 0) in (2, 3)


def _form(entries: list[Any]) -> Array | None:
    if all(isinstance(entry, str | os.PathLike) for entry in entries):
        return np.empty(0, object)
    with suppress(ValueError, TypeError):
        values = np.stack([to_numpy(entry) for entry in entries])
        if values.dtype.kind in "buif" and values[0].size <= _MOST_VALUES:
            return np.empty((0, *values.shape[1:]), values.dtype)
    return None
