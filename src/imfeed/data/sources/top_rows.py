"""Decodes a JPEG only down to the last row that a crop shows.

Damage often comes to light only at the end of a file, though it spoils rows above. So a sample is decoded whole the
first time, and in part only while its bytes are still the ones that were found valid.
"""

import google_crc32c
import numpy as np

from imfeed.core.ndarrays import Bytes
from imfeed.io.decoding import jpeg
from imfeed.io.decoding.header import Encoded

_LEAST_BYTES = 8 << 10  # a smaller file saves less than the checking costs


class TopRows:
    def __init__(self, count: int, exif_rotate: bool) -> None:
        self._exif_rotate = exif_rotate
        self._valid = np.zeros(count, np.uint32)
        """The checksum of each sample that can be decoded in part, and otherwise 0."""

    def decode(self, sample: int, data: Encoded | Bytes, channels: int, rows: int | None) -> Bytes | None:
        """The image, with at least its first `rows` filled, or all. None leaves the file to the general decoder."""
        frame = jpeg.stoppable(data, channels, self._exif_rotate) if len(data) >= _LEAST_BYTES else None
        if frame is None:
            return None
        content = bytes(data)
        checksum = google_crc32c.value(content) or 1
        if rows is not None and self._valid[sample] == checksum:
            top = np.empty((frame.header.height, frame.header.width, channels), np.uint8)
            jpeg.decode_top(content, frame, rows, top)
            return top
        if (image := jpeg.decode_if_valid(content, frame, channels)) is not None:
            self._valid[sample] = checksum
        return image

    def __reduce__(self) -> tuple[object, ...]:
        return TopRows, (len(self._valid), self._exif_rotate)
