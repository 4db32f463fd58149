"""The frame around each record: a length, its CRC, the payload, and the payload's CRC."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from imfeed.core.ndarrays import Bytes, Flags, Integers, address_of
from imfeed.formats.format import refusal
from imfeed.io.storage.compressed import ZlibStream, head, unpacked
from imfeed.io.storage.mapped import FileBytes, Store
from imfeed.runtime import native

HEADER_BYTES, FRAME_BYTES = 12, 16


def _masked_crc(content: bytes | Bytes) -> bytes:
    import google_crc32c

    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return b"".join((length, _masked_crc(length), payload, _masked_crc(payload)))


def length_in(start: bytes) -> int | None:
    """The length of the record that begins with these bytes, or None if none does."""
    return int.from_bytes(start[:8], "little") if _masked_crc(start[:8]) == start[8:HEADER_BYTES] else None


def are_valid(data: Bytes, offsets: Integers, lengths: Integers) -> Flags:
    """Whether each record's payload matches its CRC."""
    starts = offsets + HEADER_BYTES
    if not native.has_crc_instruction():
        spans = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        return np.array([_masked_crc(data[start:end]) == data[end : end + 4].tobytes() for start, end in spans], bool)
    # The library keeps the GIL, even while it waits for the disk. That makes it the bottleneck of a first epoch.
    addresses, sizes, valid = address_of(data) + starts, np.ascontiguousarray(lengths), np.empty(len(starts), bool)
    native.kernel("checksums")(address_of(addresses), address_of(sizes), len(valid), address_of(valid))
    return valid


def valid_payloads(data: Bytes, most: int) -> Iterator[Bytes]:
    """The payloads that match their CRC among the first `most` records."""
    at = 0
    for _ in range(most):
        length = length_in(data[at : at + HEADER_BYTES].tobytes())
        if length is None or at + length + FRAME_BYTES > len(data):
            return
        if are_valid(data, np.array([at]), np.array([length]))[0]:
            yield data[at + HEADER_BYTES : at + HEADER_BYTES + length]
        at += length + FRAME_BYTES


def breakage(data: Bytes, at: int) -> str:
    """Why no whole record starts at this offset."""
    left, length = len(data) - at, length_in(data[at : at + HEADER_BYTES].tobytes())
    if length is None and left >= HEADER_BYTES:
        return f"its length fails its CRC check, so the file's last {left:,} bytes cannot be read"
    needed = "" if length is None else f" of {length + FRAME_BYTES:,}"
    return f"the file is truncated: it ends after {left:,}{needed} bytes of this record"


def _raw_start(path: Path) -> bytes:
    return head(path, HEADER_BYTES, lambda file: file)


def _holds_zlib_records(path: Path, start: bytes) -> bool:
    is_zlib = len(start) >= 2 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return is_zlib and length_in(head(path, HEADER_BYTES, ZlibStream)) is not None


def begins_with_record(path: Path, start: bytes) -> bool:
    """`start` is what `head` gave: nothing for a plain file that merely begins like gzip, and zlib as it is."""
    return length_in(start or _raw_start(path)) is not None or _holds_zlib_records(path, start)


def open_file(path: Path) -> tuple[Store, Bytes]:
    """The file's records, unpacked. The length's CRC is asked first, since a length can look like gzip or zlib."""
    start = _raw_start(path)
    if length_in(start) is not None:
        store = FileBytes(path)
        return store, store.data
    zlib = _holds_zlib_records(path, start) or start.startswith(b"\x78\x9c")
    unpacked_store, data = unpacked(path, codec=ZlibStream if zlib else None)
    if len(data) and length_in(data[:HEADER_BYTES].tobytes()) is None:
        raise refusal(
            path,
            "a TFRecord file, plain or packed with gzip or zlib: the length of record 0 at offset 0 fails its CRC "
            "check. Download or copy it again",
        )
    return unpacked_store, data
