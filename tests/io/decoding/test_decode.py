import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from imfeed.io.decoding import MAX_PIXELS, ImageError, decode, header_within, read_header

from image_files import by_pillow, encoded, half_a_jpeg
from support import noise, real


def exif(orientation):
    block = Image.Exif()
    block[0x0112] = orientation
    return block


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM"])
@pytest.mark.parametrize(("channels", "mode"), [(1, "L"), (3, "RGB"), (4, "RGBA")])
@pytest.mark.parametrize("shape", [(17, 23), (17, 23, 3)])
def test_pixels_equal_pillows(kind, channels, mode, shape):
    data = encoded(noise(*shape), kind)
    image = decode(data, channels)
    np.testing.assert_array_equal(image, by_pillow(data, mode), strict=True)
    assert image.flags.c_contiguous
    assert read_header(data)[:2] == (17, 23)
    assert read_header(data).grey == (len(shape) == 2 and kind != "WEBP") or kind == "GIF"


@pytest.mark.parametrize("wrap", [bytearray, memoryview, lambda data: np.frombuffer(data, np.uint8)])
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_any_buffer_serves(wrap, kind):
    data = encoded(noise(8, 8, 3), kind)
    np.testing.assert_array_equal(decode(wrap(data), 3), by_pillow(data))


def test_cmyk_red_is_red():
    data = encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG")
    np.testing.assert_allclose(decode(data, 3), np.broadcast_to([255, 0, 0], (8, 8, 3)), atol=1)


def test_a_cmyk_jpeg_with_pixels_missing_is_refused():
    data = encoded(Image.frombytes("CMYK", (64, 64), noise(64, 64, 4).tobytes()), "JPEG")
    with pytest.raises(ImageError, match="truncated JPEG"):
        decode(data[: len(data) // 2] + b"\xff\xd9", 3)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_not_clipped(kind):
    values = np.array([[0, 256, 32768, 65535]], np.uint16)
    data = b"P5 4 1 65535\n" + values.astype(">u2").tobytes() if kind == "PPM" else encoded(values, kind)
    assert decode(data, 1).ravel().tolist() == [0, 1, 128, 255]
    assert decode(data, 3)[0, :, 2].tolist() == [0, 1, 128, 255]


def test_transparency_lies_over_white_unless_alpha_is_kept():
    pixels = np.array([[[200, 0, 0, 0], [200, 0, 0, 128], [200, 0, 0, 255]]], np.uint8)
    np.testing.assert_array_equal(decode(encoded(pixels), 4), pixels)
    assert decode(encoded(pixels), 3).tolist() == [[[255, 255, 255], [227, 127, 127], [200, 0, 0]]]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_upright_unless_switched_off(kind, orientation):
    pixels = noise(2, 4, 3)
    data, stored = encoded(pixels, kind, exif=exif(orientation)), by_pillow(encoded(pixels, kind))
    marked = Image.fromarray(stored)
    marked.getexif()[0x0112] = orientation
    expected = np.asarray(ImageOps.exif_transpose(marked))
    assert expected.shape[:2] == ((4, 2) if orientation > 4 else (2, 4)) == read_header(data).size()
    np.testing.assert_array_equal(decode(data, 3), expected)
    np.testing.assert_array_equal(decode(data, 3, exif_rotate=False), stored)
    assert read_header(data).size(exif_rotate=False) == (2, 4)


@pytest.mark.parametrize("block", [b"Exif\0\0", b"Exif\0\0II*\0\xff\xff\xff\x7f", exif(9).tobytes()])
def test_damaged_exif_is_ignored(block):
    pixels = noise(2, 4, 3)
    np.testing.assert_array_equal(decode(encoded(pixels, "JPEG", exif=block), 3), by_pillow(encoded(pixels, "JPEG")))


def test_stray_bytes_between_segments_are_harmless():
    data = encoded(noise(16, 16, 3), "JPEG")
    np.testing.assert_array_equal(decode(data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1) + b"tail", 3), by_pillow(data))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_a_truncated_jpeg_is_refused_even_where_pillow_would_fill_it_in(monkeypatch, ending, channels):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(ImageError, match="truncated JPEG"):
        decode(half_a_jpeg() + ending, channels)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"\0\0\0\x18ftypisom", "video"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "not a JPEG"),
        (b"\xff\xd8\xff", "truncated JPEG"),
        (encoded(noise(32, 32, 3))[:-40], "ends too early"),
        (encoded(noise(32, 32, 3), "WEBP")[:-40], "truncated WebP"),
        (encoded(noise(32, 32, 3), "BMP")[:-40], "truncated BMP"),
        (encoded(np.ones((2, 2), np.float32), "TIFF"), "floats"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, cause):
    with pytest.raises(ImageError, match=cause):
        decode(data, 3)


def test_the_pixel_limit_is_applied_to_the_header():
    png, jpeg = bytearray(encoded(noise(8, 8))), bytearray(encoded(noise(8, 8), "JPEG"))
    struct.pack_into(">II", png, 16, 60_000, 60_000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60_000, 60_000)
    for data in (png, jpeg):
        with pytest.raises(ImageError, match=f"60,000×60,000 pixels, which is above the limit of {MAX_PIXELS:,}"):
            decode(data, 3)


def test_a_header_beyond_the_start_is_not_guessed():
    data = encoded(noise(4, 6, 3), "JPEG", icc_profile=bytes(5000))
    assert header_within(data[:1000]) is None
    assert header_within(data[:6000])[:2] == (4, 6)


def over_white(rgba):
    alpha = rgba[..., 3:] / 255
    return np.rint(rgba[..., :3] * alpha + 255 * (1 - alpha))


def png_by_the_book(data):
    """RGBA pixels straight from the specification, with none of Pillow's code."""
    chunks, at = {}, 8
    while at < len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        chunks[name] = chunks.get(name, b"") + data[at + 8 : at + 8 + length]
        at += length + 12
    width, height, depth, kind, _, _, interlaced = struct.unpack(">IIBBBBB", chunks[b"IHDR"])
    planes = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[kind]
    stream, step = io.BytesIO(zlib.decompress(chunks[b"IDAT"])), max(planes * depth // 8, 1)
    values = np.zeros((height, width, planes), int)
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    for top, left, down, across in adam7 if interlaced else [(0, 0, 1, 1)]:
        part = values[top::down, left::across]
        size = (part.shape[1] * planes * depth + 7) // 8
        above = [0] * (step + size)
        for row in part if size else ():
            method, line = stream.read(1)[0], [0] * step
            for x, byte in enumerate(stream.read(size)):
                a, b, c = line[x], above[x + step], above[x]
                paeth = min((a, b, c), key=lambda near, guess=a + b - c: abs(guess - near)) if method == 4 else 0
                line.append((byte + (0, a, b, (a + b) // 2, paeth)[method]) % 256)
            bits = np.unpackbits(np.array(line[step:], np.uint8))[: row.size * depth].reshape(*row.shape, depth)
            row[:], above = bits @ (1 << np.arange(depth)[::-1]), line
    clear = chunks.get(b"tRNS", b"")
    if kind == 3:
        alphas = np.frombuffer(clear.ljust(256, b"\xff"), np.uint8)
        return np.dstack([np.frombuffer(chunks[b"PLTE"], np.uint8).reshape(-1, 3)[values[..., 0]], alphas[values]])
    levels = values >> 8 if depth == 16 else values * 255 // (2**depth - 1)
    opaque = (values != np.frombuffer(clear, ">u2")).any(axis=2) if clear else np.ones((height, width))
    colours = levels[..., :3] if planes > 2 else levels[..., :1].repeat(3, axis=2)
    return np.dstack([colours, levels[..., -1] if planes % 2 == 0 else 255 * opaque])


def test_pngsuite_decodes_by_the_book_and_its_corrupt_files_are_refused():
    files = sorted(real("images/pngsuite").glob("*.png"))
    assert len(files) > 170
    for file in files:
        data = file.read_bytes()
        if file.name.startswith("x"):
            with pytest.raises(ImageError):
                decode(data, 3)
            continue
        expected = png_by_the_book(data)
        np.testing.assert_array_equal(decode(data, 4), expected, file.name)
        np.testing.assert_allclose(decode(data, 3), over_white(expected), atol=1, err_msg=file.name)
        assert read_header(data).grey == (data[25] in (0, 4)), file.name


def test_real_jpeg_and_webp_files_match_pillow_and_their_references():
    compared = 0
    for file in sorted([*real("images/jpeg").iterdir(), *real("images/webp").iterdir()]):
        image = decode(file.read_bytes(), 3)
        np.testing.assert_allclose(image, over_white(by_pillow(file.read_bytes(), "RGBA")), atol=1, err_msg=file.name)
        reference = file.with_name(file.stem.removesuffix(".lossless") + ".png")
        if reference.exists() and reference != file:
            # Go's decoder, which made the JPEG references, fills in colour and missing scans in another way.
            distance = np.abs(image - over_white(by_pillow(reference.read_bytes(), "RGBA"))).mean()
            assert distance <= (0 if file.suffix == ".webp" else 5), file.name
            compared += 1
    assert compared == 11


def test_real_exif_photos_show_one_scene():
    first, *others = (decode(file.read_bytes(), 3)[::8, ::8] for file in sorted(real("images/exif").iterdir()))
    assert len(others) == 4
    for other in others:
        assert np.abs(other.astype(int) - first).mean() < 4


def test_a_deep_tiff_whose_zero_is_white_is_not_a_negative():
    data = encoded(np.array([[0, 256, 32768, 65535]], np.uint16), "TIFF", tiffinfo={262: 0})
    assert decode(data, 1).ravel().tolist() == [255, 254, 127, 0]
