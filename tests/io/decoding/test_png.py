import io
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from imfeed.io.decoding import ImageError, decode, header_within, pillow, png, read_header

from image_files import by_pillow, encoded, scenery
from support import noise, real


def chunks_of(data):
    chunks, at = [], 8
    while at < len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        chunks.append((name, data[at + 8 : at + 8 + length]))
        at += length + 12
    return chunks


def file_of(chunks):
    parts = (struct.pack(">I", len(body)) + name + body + zlib.crc32(name + body).to_bytes(4) for name, body in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def takes_the_fast_path(data):
    header = png.plain_header(data)
    return header is not None and header.height * header.width < 10**6 and png.decode(data, header) is not None


def outcome(function, *arguments):
    try:
        result = function(*arguments)
    except ImageError as error:
        return str(error)
    return (result.shape, result.tobytes()) if isinstance(result, np.ndarray) else result


def assert_as_pillow(data, channels):
    assert outcome(read_header, data) == outcome(pillow.read_header, data, "PNG")
    assert outcome(decode, data, channels) == outcome(pillow.decode, data, "PNG", channels, True)


TURNED = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"
METADATA = [
    (b"gAMA", bytes(4)),
    (b"cHRM", bytes(32)),
    (b"sRGB", b"\0"),
    (b"pHYs", bytes(9)),
    (b"tIME", bytes(7)),
    (b"iCCP", b"name\0\0" + zlib.compress(b"profile")),
    (b"tEXt", b"Title\0text"),
    (b"zTXt", b"Title\0\0" + zlib.compress(b"text")),
    (b"iTXt", b"Title\0\0\0\0\0text"),
]
MEANINGFUL = [
    (b"eXIf", TURNED),
    (b"tEXt", b"exif\0" + TURNED),
    (b"tRNS", bytes(6)),
    (b"PLTE", bytes(6)),
    (b"acTL", struct.pack(">II", 1, 0)),
    (b"IDAT", b""),
    (b"IEND", b""),
    (b"abCd", b"private"),
]


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("shape", [(1, 1), (1, 7, 3), (9, 1, 4), (33, 17), (200, 150, 3), (130, 140, 4)])
def test_ordinary_files_take_the_fast_path_to_pillows_pixels(shape, channels):
    header, *rest = chunks_of(encoded(noise(*shape)))
    for data in (file_of([header, *rest]), file_of([header, *METADATA, *rest[:-1], *METADATA, rest[-1]])):
        assert takes_the_fast_path(data)
        assert_as_pillow(data, channels)
        assert decode(data, channels).flags.c_contiguous


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_pngsuite_gives_the_same_on_both_paths(channels):
    files = [file.read_bytes() for file in sorted(real("images/pngsuite").glob("*.png"))]
    files = [data for data in files if data.startswith(b"\x89PNG\r\n\x1a\n")]
    assert sum(map(takes_the_fast_path, files)) > 25
    for data in files:
        assert_as_pillow(data, channels)


def test_an_animation_gives_its_first_frame():
    first, second = (Image.fromarray(noise(6, 5, 3, seed=seed)) for seed in range(2))
    np.testing.assert_array_equal(decode(encoded(first, save_all=True, append_images=[second]), 3), first)


def test_the_header_needs_only_the_bytes_before_the_pixels():
    data = encoded(noise(40, 30, 3), dpi=(72, 72))
    pixels_at = data.index(b"IDAT") + 4
    assert header_within(data[:pixels_at]) == (40, 30, False, 1)
    assert [header_within(data[:size]) for size in range(pixels_at)] == [None] * pixels_at


@pytest.mark.parametrize("mode", ["RGB", "P", "1"])
@pytest.mark.parametrize("after_pixels", [False, True])
@pytest.mark.parametrize(("name", "start"), [(b"iCCP", b"p\0\0"), (b"zTXt", b"k\0\0"), (b"iTXt", b"k\0\1\0\0\0")])
def test_metadata_may_have_any_size(name, start, after_pixels, mode):
    plain = encoded(Image.fromarray(noise(6, 5, 3)).convert(mode))
    chunks = chunks_of(plain)
    chunks.insert(-1 if after_pixels else 1, (name, start + zlib.compress(b"x" * 2 * PngImagePlugin.MAX_TEXT_CHUNK)))
    with pytest.raises(ValueError, match="too large"):
        Image.open(io.BytesIO(file_of(chunks))).load()
    np.testing.assert_array_equal(decode(file_of(chunks), 3), by_pillow(plain))
    assert read_header(file_of(chunks))[:2] == (6, 5)


def mutated(data, rng):
    at = rng.randrange(len(data) + 1)
    changed = bytes([data[at] ^ 1 << rng.randrange(8)]) if at < len(data) else b""
    middle = rng.choice([changed, changed, changed, b"", rng.randbytes(1), rng.randbytes(3)])
    return data[:at] + middle + (data[at + 1 :] if rng.random() < 0.9 else b"")


def damaged_file(rng):
    """Damage to the file as it lies, to a chunk under a right checksum, or to the rows before compression."""
    image = scenery(1, rng.choice([1, 2, 5, 16, 24, 96]), rng.choice([1, 3, 4]), rng.randrange(99))[0]
    header, (_, stream), end = chunks_of(encoded(image[..., 0] if image.shape[2] == 1 else image))
    place = rng.choice(["file", "chunk", "rows", "nowhere"])
    if place == "rows":
        stream = zlib.compress(mutated(zlib.decompress(stream), rng), rng.randrange(10))
    cut = rng.randrange(len(stream))
    chunks = [header, (b"IDAT", stream[:cut]), (b"IDAT", stream[cut:]), end]
    if rng.random() < 0.5:
        chunks[1:3] = [(b"IDAT", stream)]
    for extra in rng.choices(METADATA * 3 + MEANINGFUL, k=rng.randrange(3)):
        chunks.insert(rng.randrange(1, len(chunks)), extra)
    if place == "chunk":
        at = rng.randrange(len(chunks))
        chunks[at] = chunks[at][0], mutated(chunks[at][1], rng)
    data = file_of(chunks)
    return data[:8] + mutated(data[8:], rng) if place == "file" else data


@pytest.mark.filterwarnings("ignore:Invalid APNG")
def test_damaged_files_give_pillows_pixels_or_pillows_error():
    rng = random.Random(0)
    files = [damaged_file(rng) for _ in range(1500)]
    assert 200 < sum(map(takes_the_fast_path, files)) < 1000
    for data in files:
        assert_as_pillow(data, rng.choice([1, 3, 4]))
