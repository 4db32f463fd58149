"""Walks the records of a TFRecord file, and finds chosen features in each without reading the bulk of their data.

The file is untrusted: every read stays below an `end` that has itself been checked against the file's size.
"""

from imfeed.runtime.kernels.checksums import little_endian, matches_its_crc
from imfeed.runtime.kernels.codes import (
    BYTES_LIST,
    FEATURE_COUNT,
    FEATURE_KIND,
    FEATURE_SIZE,
    FEATURE_START,
    FEATURE_WORDS,
    FLOAT_LIST,
    INT64_LIST,
    RECORD_IS_EXAMPLE,
    RECORD_LENGTH,
    RECORD_OFFSET,
)
from imfeed.runtime.kernels.memory import helper, int64_at, uint8_at, widened

_FIRST, _SECOND = 0x0A, 0x12  # the tags of fields 1 and 2 with a length


@helper
def _varint(at: int, end: int) -> tuple[int, int]:
    """The value and the address after it, which is beyond `end` if the value is not whole."""
    value = 0
    for index in range(min(end - at, 10)):
        byte = widened(uint8_at(at)[index])
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    return value, end + 1


@helper
def _field(at: int, end: int) -> tuple[int, int, int]:
    """The tag, and where the content starts and stops. It stops beyond `end` if the field is not whole."""
    tag, start = _varint(at, end)
    wire, stop = tag & 7, end + 1
    if wire == 0:
        stop = _varint(start, end)[1]
    elif wire == 1 or wire == 5:
        stop = start + (8 if wire == 1 else 4)
    elif wire == 2:
        size, start = _varint(start, end)
        if 0 <= size <= end - start:
            stop = start + size
    return tag, start, stop


@helper
def _index_values(kind: int, start: int, stop: int, slot: int, width: int) -> bool:
    """Count one piece of a list, and keep those of its numbers that there is room for. Floats are kept as bits."""
    found = int64_at(slot)
    count = found[FEATURE_COUNT]
    if kind == BYTES_LIST:
        count += 1
    elif kind == FLOAT_LIST:
        if (stop - start) & 3:
            return False
        for index in range(min((stop - start) >> 2, width - count)):
            found[FEATURE_WORDS + count + index] = little_endian(start + 4 * index, widened(4))
        count += (stop - start) >> 2
    else:
        while start < stop:
            value, start = _varint(start, stop)
            if count < width:
                found[FEATURE_WORDS + count] = value
            count += 1
    found[FEATURE_COUNT] = count
    return start <= stop


@helper
def _index_feature(data: int, at: int, end: int, slot: int, width: int) -> bool:
    found = int64_at(slot)
    found[FEATURE_KIND] = 0  # of two entries with one key, the last counts
    found[FEATURE_COUNT] = 0
    while at < end:
        tag, inner, at = _field(at, end)
        kind = tag >> 3
        if at > end:
            return False
        if tag & 7 != 2 or not BYTES_LIST <= kind <= INT64_LIST:
            continue
        if kind != found[FEATURE_KIND]:
            found[FEATURE_KIND], found[FEATURE_COUNT] = kind, 0
        while inner < at:
            tag, start, inner = _field(inner, at)
            if inner > at:
                return False
            if tag == _FIRST or (tag == 0x0D and kind == FLOAT_LIST) or (tag == 0x08 and kind == INT64_LIST):
                if not found[FEATURE_COUNT]:
                    found[FEATURE_START], found[FEATURE_SIZE] = start - data, inner - start
                if not _index_values(kind, start, inner, slot, width):
                    return False
    return True


@helper
def _same(first: int, second: int, size: int) -> bool:
    difference = 0
    for index in range(size):
        difference |= uint8_at(first)[index] ^ uint8_at(second)[index]
    return difference == 0


@helper
def _index_entry(data: int, at: int, end: int, keys: int, key_count: int, row: int) -> bool:
    name, name_size, feature, feature_end = at, 0, at, at
    while at < end:
        tag, start, at = _field(at, end)
        if at > end:
            return False
        if tag == _FIRST:
            name, name_size = start, at - start
        elif tag == _SECOND:
            feature, feature_end = start, at
    for index in range(key_count):
        key = int64_at(keys + 32 * index)
        if key[1] == name_size and _same(key[0], name, name_size):
            return _index_feature(data, feature, feature_end, row + 8 * key[2], key[3])
    return True


@helper
def _index_example(data: int, at: int, end: int, keys: int, key_count: int, row: int) -> bool:
    while at < end:
        tag, inner, at = _field(at, end)
        if at > end:
            return False
        while tag == _FIRST and inner < at:
            inner_tag, start, inner = _field(inner, at)
            if inner > at or (inner_tag == _FIRST and not _index_entry(data, start, inner, keys, key_count, row)):
                return False
    return True


def scan_records(data: int, size: int, at: int, keys: int, key_count: int, rows: int, row_bytes: int, most: int) -> int:
    """Fill up to `most` zeroed rows from the record at offset `at` on. Return how many whole records there were.

    `keys` has four int64 for each key: its name's address and size, its place in a row, and its room for numbers.
    """
    for count in range(most):
        if size - at < 16:
            return count
        length = little_endian(data + at, widened(8))
        if not 0 <= length <= size - at - 16 or not matches_its_crc(data + at, widened(8)):
            return count
        row, payload = rows + count * row_bytes, data + at + 12
        int64_at(row)[RECORD_OFFSET], int64_at(row)[RECORD_LENGTH] = at, length
        int64_at(row)[RECORD_IS_EXAMPLE] = _index_example(data, payload, payload + length, keys, key_count, row)
        at += length + 16
    return most
