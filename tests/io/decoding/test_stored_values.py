import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from imfeed.io.decoding import ImageError, pillow
from imfeed.io.decoding.stored_values import decode_values

from support import noise, real

PALETTE = noise(256, 3, seed=1).tobytes()


def saved(image, kind="PNG", **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def indexed(values, palette=PALETTE):
    image = Image.fromarray(values)
    image.putpalette(palette)
    return image


@pytest.fixture
def without_pillow(monkeypatch):
    monkeypatch.delattr(pillow, "opened")


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_a_palette_png_gives_its_indices(bits, without_pillow):
    values = noise(37, 29) >> 8 - bits
    stored = decode_values(saved(indexed(values, PALETTE[: 3 << bits]), bits=bits, transparency=0))
    np.testing.assert_array_equal(stored.values, values, strict=True)
    assert stored.palette == PALETTE[: 3 << bits]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint16"])
def test_a_filtered_grey_png_gives_its_values(dtype, without_pillow):
    ramp = np.add.outer(np.arange(150) * 211, np.arange(201) * 97)
    values = ramp % 7 > 3 if dtype == "bool" else ramp.astype(dtype)
    np.testing.assert_array_equal(decode_values(saved(values)).values, values, strict=True)


@pytest.mark.parametrize("unusual", [[], [b"prIv"]])
@pytest.mark.parametrize("bits", [2, 4, 16])
def test_grey_of_other_depths_is_not_stretched(bits, unusual):
    values = (noise(11, 13).astype(np.uint16) * 251) >> 16 - bits
    rows = np.packbits((values[..., None] >> np.arange(bits)[::-1] & 1).reshape(11, -1), axis=1)
    filtered = np.hstack([np.full((11, 1), 2, np.uint8), np.diff(rows, axis=0, prepend=np.uint8(0))])
    chunks = [b"IHDR" + struct.pack(">IIB4x", 13, 11, bits), *unusual, b"IDAT" + zlib.compress(filtered), b"IEND"]
    data = b"".join(struct.pack(f">I{len(each)}sI", len(each) - 4, each, zlib.crc32(each)) for each in chunks)
    np.testing.assert_array_equal(decode_values(b"\x89PNG\r\n\x1a\n" + data).values, values)


@pytest.mark.parametrize("kind", ["BMP", "GIF", "TIFF"])
def test_other_formats_keep_indices_and_levels(kind):
    values = noise(9, 14) % 5 * 3
    stored = decode_values(saved(indexed(values), kind, optimize=False))
    assert (stored.values.tolist(), stored.palette[:45]) == (values.tolist(), PALETTE[:45])
    stored = decode_values(saved(values, kind))
    assert (stored.values.tolist(), stored.palette) == (values.tolist(), None)


def test_a_pgm_with_a_low_maximum_is_not_stretched():
    assert decode_values(b"P5 3 1 20\n\0\7\24").values.tolist() == [[0, 7, 20]]
    assert decode_values(b"P5 2 1 1000\n\0\7\3\xe7").values.tolist() == [[7, 999]]


@pytest.mark.parametrize("dtype", ["i1", "<u2", ">u2", "i2", "i4", "u4", "i8", "f4", "f8"])
def test_deep_tiff_and_npy(dtype):
    values = (noise(6, 7).astype(np.int64) * 16_000_001).astype(dtype)
    tiff = io.BytesIO(imagecodecs.tiff_encode(values.astype(dtype[-2:]), byteorder=">" if ">" in dtype else "<"))
    np.save(npy := io.BytesIO(), np.asfortranarray(values))
    for file in (tiff, npy):
        found = decode_values(file.getvalue()).values
        assert (found.tolist(), found.dtype.isnative) == (values.tolist(), True)
        with pytest.raises(ImageError, match=r"damaged|not a whole"):
            decode_values(file.getvalue()[:150])


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_exif_is_applied_on_request(kind, dtype):
    values, exif = noise(5, 8).astype(dtype), Image.Exif()
    exif[274] = 6
    data = saved(values, kind, exif=exif)
    np.testing.assert_array_equal(decode_values(data).values, np.rot90(values, -1))
    np.testing.assert_array_equal(decode_values(data, exif_rotate=False).values, values)


def test_equal_channels_are_grey_and_transparency_is_zero():
    grey, alpha = noise(6, 6), (noise(6, 6, seed=1) > 128) * np.uint8(255)
    np.testing.assert_array_equal(decode_values(saved(np.dstack([grey] * 3))).values, grey)
    colours = noise(6, 6, 3)
    np.testing.assert_array_equal(
        decode_values(saved(np.dstack([colours, alpha]))).values, colours * (alpha[..., None] > 0)
    )
    np.testing.assert_array_equal(decode_values(saved(np.dstack([colours * 0, alpha]))).values, alpha)


def test_no_damaged_png_gives_other_values():
    values = noise(12, 12) % 4
    data = saved(indexed(values, PALETTE[:12]))
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            try:
                np.testing.assert_array_equal(decode_values(damaged).values, values)
            except ImageError:
                continue


def test_converted_line_endings_are_named():
    with pytest.raises(ImageError, match="line endings"):
        decode_values(next(real("targets/broken-mask").rglob("*.png")).read_bytes())
