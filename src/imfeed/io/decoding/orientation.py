"""Reads and applies the EXIF orientation, which says how the stored pixels are rotated or mirrored."""

import struct

import numpy as np

from imfeed.core.ndarrays import Bytes
from imfeed.io.decoding.header import Encoded

TAG = 0x0112


def orientation_in(exif: Encoded) -> int:
    """The orientation from 1 to 8, or 1 if it is absent or damaged. Pillow's EXIF reader is slow and warns."""
    block = exif[6:] if exif[:4] == b"Exif" else exif
    order = "<" if block[:2] == b"II" else ">"
    try:
        (table,) = struct.unpack_from(order + "I", block, 4)
        (count,) = struct.unpack_from(order + "H", block, table)
        for at in range(table + 2, table + 2 + 12 * count, 12):
            tag, kind, _, short = struct.unpack_from(order + "HHIH", block, at)
            if tag == TAG:
                value: int = struct.unpack_from(order + "I", block, at + 8)[0] if kind == 4 else short
                return value if 1 <= value <= 8 else 1
    except struct.error:
        pass
    return 1


def upright(image: Bytes, orientation: int) -> Bytes:
    if orientation == 1:
        return image
    turned = image.swapaxes(0, 1) if orientation > 4 else image
    rows, columns = (-1 if orientation in (3, 4, 7, 8) else 1), (-1 if orientation in (2, 3, 6, 7) else 1)
    # Moving whole pixels is several times as fast as moving their bytes.
    return np.ascontiguousarray(turned.view(f"V{image.shape[2]}")[::rows, ::columns]).view(np.uint8)


def as_stored(image: Bytes, orientation: int) -> Bytes:
    """The inverse of `upright`."""
    return upright(image, {6: 8, 8: 6}.get(orientation, orientation))
