"""Runs the JPEG kernel on many files at once. Python spends no time on any single one."""

import threading

import numpy as np

from imfeed.core.ndarrays import Bytes, Integers, address_of, allocate
from imfeed.io.decoding.header import MAX_PIXELS
from imfeed.runtime import native
from imfeed.runtime.kernels import jpeg_layout as layout

_MOST_KEPT_SCRATCH = 64 << 20
_thread = threading.local()


class JpegBoxes:
    """Making it reads the headers of some files in memory. `decode` then gives the pixels of those that it can.

    Args:
        spans: For each file, its address and its size.
        boxes: For each, the upright top, left, bottom and right that are wanted, and the factor to reduce by.
    """

    def __init__(self, spans: Integers, boxes: Integers | None, channels: int, exif_rotate: bool) -> None:
        self.rows = np.zeros((len(spans), layout.ROW_WORDS), np.int64)
        self.rows[:, : layout.TOP] = spans
        self.rows[:, layout.TOP : layout.HEIGHT] = (0, 0, 0, 0, 1) if boxes is None else boxes
        self._buffers = np.zeros(6, np.int64)
        if not hasattr(_thread, "work"):
            memory = allocate(layout.WORKSPACE_BYTES + 64)
            _thread.memory, _thread.work = memory, address_of(memory) + 63 & -64
            memory[_thread.work - address_of(memory) :][: layout.WORKSPACE_BYTES] = layout.fresh_workspace()
            _thread.scratch = allocate(0)
        addresses = address_of(self.rows), _thread.work, address_of(self._buffers)
        self._arguments = (len(spans), *addresses, channels, exif_rotate, MAX_PIXELS)
        self.decodable = native.kernel("jpeg_decoder")(layout.MEASURE, *self._arguments)
        """How many of the files seem to be of a kind that the kernel decodes."""

    @property
    def sizes(self) -> Integers:
        """The upright height and width of each JPEG or PNG, decodable or not, and 0 for other files."""
        return self.rows[:, layout.HEIGHT : layout.STATUS]

    @property
    def index_spans(self) -> Integers:
        """Each file's offset and size in the buffer of indexes. A file for the library has the size 0."""
        return self.rows[:, layout.INDEX_AT : layout.ADDRESS]

    @property
    def statuses(self) -> Integers:
        return self.rows[:, layout.STATUS]

    def blank_indexes(self) -> Bytes:
        indexes = allocate(int(self._buffers[layout.INDEXES + 1]))
        indexes[:] = 0
        return indexes

    def decode(self, indexes: Bytes) -> Bytes:
        """Returns the memory of the pixels. Each index is used if it is its file's, and is otherwise built in place."""
        output, scratch = allocate(int(self._buffers[layout.OUTPUT + 1])), _thread.scratch
        if len(scratch) < (needed := int(self._buffers[layout.SCRATCH + 1])):
            scratch = allocate(needed)
            if needed <= _MOST_KEPT_SCRATCH:
                _thread.scratch = scratch
        self._buffers[:] = [number for each in (output, scratch, indexes) for number in (address_of(each), len(each))]
        native.kernel("jpeg_decoder")(layout.DECODE, *self._arguments)
        return output
