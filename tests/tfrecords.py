"""Writes TFRecord files byte by byte from the format's definition, sharing no code with imfeed."""

import struct

import numpy as np


def _crc_table():
    table = np.arange(256)
    for _ in range(8):
        table = table >> 1 ^ (table & 1) * 0x82F63B78
    return table.tolist()


_TABLE = _crc_table()


def masked_crc(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc = _TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def frame(payload):
    length = struct.pack("<Q", len(payload))
    return length + masked_crc(length) + payload + masked_crc(payload)


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def field(number, content):
    return varint(number * 8 + 2) + varint(len(content)) + content


def feature(value, packed=True):
    items = value if isinstance(value, list) else [value]
    if items and all(isinstance(item, bytes | str) for item in items):
        return field(1, b"".join(field(1, item if isinstance(item, bytes) else item.encode()) for item in items))
    values = np.ravel(value)
    if values.dtype.kind == "f":
        number, tag, items = 2, b"\x0d", [struct.pack("<f", item) for item in values]
    else:
        number, tag, items = 3, b"\x08", [varint(int(item)) for item in values]
    return field(number, field(1, b"".join(items)) if packed else b"".join(tag + item for item in items))


def example(features, packed=True):
    entries = (field(1, key.encode()) + field(2, feature(value, packed)) for key, value in features.items())
    return field(1, b"".join(field(1, entry) for entry in entries))


def write_records(path, examples, packed=True):
    """Each example is a dict of features, or its bytes. Returns the offset of each record."""
    frames = [frame(each if isinstance(each, bytes) else example(each, packed)) for each in examples]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(frames))
    return np.cumsum([0, *map(len, frames)])[:-1].tolist()


def flip_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)
