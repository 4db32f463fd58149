"""What the stored numbers of deep pixels mean."""

from typing import NamedTuple

DEFAULT_WHITES = {"uint8": 255.0, "uint16": 65535.0, "int16": 32767.0, "float32": 1.0}
"""The types that pixels are kept in."""


class BitDepth(NamedTuple):
    """Pixels are deep unless they are uint8, with white at 255 and 1, 3 or 4 channels."""

    dtype: str
    white: float
    """The stored level that counts as 1."""
