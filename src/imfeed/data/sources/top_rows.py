"""Decodes a JPEG only down to the last row that a crop shows.

Damage often comes to light only at the end of a file, though it spoils rows above. So a sample is decoded whole the
first time, and in part only while its bytes are still the ones that were found valid.
"""

from collections.abc import Callable, Sequence

import google_crc32c
import numpy as np

from imfeed.core.ndarrays import Bytes, Integers
from imfeed.data.pixels import Pixels
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.source import Begun
from imfeed.io.decoding import jpeg
from imfeed.io.decoding.header import Encoded

_LEAST_BYTES = 8 << 10  # a smaller file saves less than the checking costs


class TopRows:
    def __init__(self, blobs: Blobs, exif_rotate: bool) -> None:
        self._blobs, self._exif_rotate = blobs, exif_rotate
        self._valid = np.zeros(len(blobs), np.uint32)
        """The checksum of each sample that can be decoded in part, and otherwise 0."""

    def begin(self, ids: Integers, channels: int, decode: Callable[[int, Encoded | Bytes], Bytes]) -> Begun:
        """`decode` takes a sample and its bytes, and gives the whole image or raises DataError."""
        images: list[Bytes] = []
        waiting: list[tuple[int, bytes, jpeg.FrameSegment]] = []
        for sample in ids.tolist():
            data = self._blobs.read(sample)
            frame = jpeg.stoppable(data, channels, self._exif_rotate) if len(data) >= _LEAST_BYTES else None
            if frame is None:
                images.append(decode(sample, data))
                continue
            content = bytes(data)
            checksum = google_crc32c.value(content) or 1
            if self._valid[sample] == checksum:
                waiting.append((len(images), content, frame))
                images.append(np.empty((frame.header.height, frame.header.width, channels), np.uint8))
            elif (image := jpeg.decode_if_valid(content, frame, channels)) is not None:
                self._valid[sample] = checksum
                images.append(image)
            else:
                images.append(decode(sample, content))

        def finish(rows: Sequence[int]) -> None:
            for slot, content, frame in waiting:
                jpeg.decode_top(content, frame, rows[slot], images[slot])

        return Begun(Pixels.of_images(images), finish)

    def __reduce__(self) -> tuple[object, ...]:
        return TopRows, (self._blobs, self._exif_rotate)
