"""tf.train.Example, the message in each record, to and from plain values. The index has a faster reader of its own."""

from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from imfeed.core.ndarrays import Array, Bytes, Integers
from imfeed.runtime.kernels.codes import BYTES_LIST, FLOAT_LIST, INT64_LIST

Feature: TypeAlias = list[bytes] | Array
"""A list of byte strings, or an array of float32 or of int64."""

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_LOOSE_WIRE = {BYTES_LIST: _SIZED, FLOAT_LIST: _FIXED32, INT64_LIST: _VARINT}


def parse(payload: Bytes, wanted: Collection[str] | None = None) -> dict[str, Feature]:
    """Raises ValueError for anything but an Example."""
    features: dict[str, Feature] = {}
    for block in _contents(memoryview(payload.data), 1):
        for entry in _contents(block, 1):
            keys, values = _contents(entry, 1), _contents(entry, 2)
            key = str(keys[-1], "utf-8") if keys else ""
            if wanted is None or key in wanted:
                features[key] = _feature(values[-1]) if values else []
    return features


def _feature(message: memoryview) -> Feature:
    kind, pieces = BYTES_LIST, list[memoryview]()
    for number, wire, content in _fields(message):
        if wire == _SIZED and number in _LOOSE_WIRE:
            kind, pieces = number, pieces if number == kind else []
            wires = (_SIZED, _LOOSE_WIRE[kind])
            pieces += [piece for field, form, piece in _fields(content) if field == 1 and form in wires]
    if kind == BYTES_LIST:
        return list(map(bytes, pieces))
    joined = b"".join(pieces)
    return np.frombuffer(joined, "<f4") if kind == FLOAT_LIST else _varints(np.frombuffer(joined, np.uint8))


def _varints(data: Bytes) -> Integers:
    if not len(data):
        return np.empty(0, np.int64)
    if data[-1] >= 0x80:
        raise ValueError("a number is cut short")
    ends = np.flatnonzero(data < 0x80) + 1
    sizes = np.diff(ends, prepend=0)
    shifts = 7 * (np.arange(len(data)) - np.repeat(ends - sizes, sizes))
    return np.bitwise_or.reduceat((data & 0x7F).astype(np.int64) << shifts, ends - sizes)


def _contents(message: memoryview, wanted: int) -> list[memoryview]:
    return [content for number, wire, content in _fields(message) if (number, wire) == (wanted, _SIZED)]


def _fields(message: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    at = 0
    while at < len(message):
        tag, start = _varint(message, at)
        wire = tag & 7
        if wire == _SIZED:
            size, start = _varint(message, start)
            at = start + size
        elif wire == _VARINT:
            at = _varint(message, start)[1]
        elif wire in (_FIXED32, _FIXED64):
            at = start + (4 if wire == _FIXED32 else 8)
        else:
            raise ValueError("a field is of an unknown type")
        if at > len(message):
            raise ValueError("a field is cut short")
        yield tag >> 3, wire, message[start:at]


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("a number is cut short")


def serialize(features: Mapping[str, Feature]) -> bytes:
    entries = (_sized(1, _sized(1, key.encode()) + _sized(2, _list_of(values))) for key, values in features.items())
    return _sized(1, b"".join(entries))


def _list_of(values: Feature) -> bytes:
    if isinstance(values, list):
        return _sized(BYTES_LIST, b"".join(_sized(1, value) for value in values))
    if values.dtype.kind == "f":
        return _sized(FLOAT_LIST, _sized(1, values.astype("<f4").tobytes()))
    return _sized(INT64_LIST, _sized(1, b"".join(map(_as_varint, values.astype(np.int64).ravel().tolist()))))


def _sized(number: int, content: bytes) -> bytes:
    return b"".join((_as_varint(number << 3 | _SIZED), _as_varint(len(content)), content))


def _as_varint(value: int) -> bytes:
    value &= 2**64 - 1
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(encoded) + bytes([value])
