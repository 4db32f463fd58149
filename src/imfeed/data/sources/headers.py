"""The sizes and greyness of encoded images. Headers are read only until a question is settled, and only once."""

from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers, in_parts, spread
from imfeed.core.progress import progress
from imfeed.data.sources.blobs import Blobs
from imfeed.io.decoding import ImageError, header_within, native_decoding, read_header
from imfeed.io.storage.cache import Entry, Origin, cached, existing

_UNREAD, _UNREADABLE, _GREY, _COLOUR, _TURNED = 0, 1, 2, 4, 8
_PROBES = 16
_PART = 256


class Headers:
    """Images whose header cannot be read have no say in any answer. They fail when they are decoded."""

    def __init__(self, blobs: Blobs, *, is_native: bool = False) -> None:
        self._blobs, self._is_native = blobs, is_native
        self._rows = np.zeros((len(blobs), 3), np.int32)  # height, width, flags
        self._origin: Origin | None = None

    def has_colour(self) -> bool:
        return self._any(np.arange(len(self._blobs)), lambda rows: bool((rows[:, 2] & _COLOUR).any()))

    def has_grey(self) -> bool:
        return self._any(np.arange(len(self._blobs)), lambda rows: bool((rows[:, 2] & _GREY).any()))

    def sizes(self, ids: Integers, exif_rotate: bool) -> Integers:
        """The height and width of each. Both are 0 where the header cannot be read."""
        self._any(ids, lambda _: False)
        rows = self._rows[ids]
        turned = (rows[:, 2:] & _TURNED != 0) & exif_rotate
        return np.where(turned, rows[:, 1::-1], rows[:, :2]).astype(np.int64)

    def _any(self, ids: Integers, settles: Callable[[Array], bool]) -> bool:
        """Show the samples' rows to `settles`, the cheapest to get first, until it says yes."""
        if len(self._unread(ids)):
            self._blobs.check_unchanged()
        self._read(ids[spread(len(ids), _PROBES)])
        if settles(self._rows[ids]):
            return True
        if not len(self._unread(ids)):
            return False
        subject, version = self._blobs.origin()
        origin = Origin(subject + ", read natively" * self._is_native, version)
        if self._origin not in (None, origin):  # what was read before the data changed must not be kept
            self._rows[:] = _UNREAD
        self._origin = origin
        if entry := existing("headers", *origin):
            kept = _rows_of(entry)
            np.copyto(self._rows, kept, where=kept[:, 2:] != _UNREAD)
            if settles(self._rows[ids]):
                return True
        unread = self._unread(ids)
        if not len(unread):
            return False
        with progress("Reading image headers", len(unread)) as advance:
            for part in in_parts(unread, _PART):
                self._read(part)
                advance(len(part))
                if settled := settles(self._rows[part]):
                    break
        self._keep(origin)
        return settled

    def _unread(self, ids: Integers) -> Integers:
        unread: Integers = ids[self._rows[ids, 2] == _UNREAD]
        return unread

    def _read(self, ids: Integers) -> None:
        """On one thread: the work is nearly all Python's, so more would only fight for its lock."""
        read = native_decoding.read_header if self._is_native else read_header
        for sample in self._unread(ids).tolist():
            try:
                header = header_within(self._blobs.start(sample)) or read(self._blobs.read(sample))
            except (ImageError, DataError):
                self._rows[sample] = 0, 0, _UNREADABLE
            else:
                flags = (_GREY if header.grey else _COLOUR) | _TURNED * (header.orientation > 4)
                self._rows[sample] = header.height, header.width, flags

    def _keep(self, origin: Origin) -> None:
        def write(file: BinaryIO) -> None:
            file.write(self._rows.tobytes())

        def knows_as_much(entry: Entry) -> bool:
            return bool(_rows_of(entry)[self._rows[:, 2] != _UNREAD, 2].all())

        with suppress(OSError):  # the cache only saves time here
            cached("headers", *origin, write, suffices=knows_as_much)


def _rows_of(entry: Entry) -> Array:
    return entry.content.view(np.int32).reshape(-1, 3)
