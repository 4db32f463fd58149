import io
import itertools
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from imfeed.io.decoding import ImageError, native_decoding

from image_files import by_pillow, encoded
from support import extra, noise
from tiffs import tiff_of, values, written


def decoded(data, **options):
    with native_decoding.opened(data) as image:
        pixels = native_decoding.decode(image, **options)
    assert pixels.shape == (*image.header.size(**options), image.format.bands)
    return pixels


def assert_decodes(data, expected, **options):
    np.testing.assert_array_equal(decoded(data, **options), expected, strict=True)


def with_tag(data, name, value):
    with extra("tifffile").TiffFile(content := io.BytesIO(data)) as tiff:
        tiff.pages.first.tags[name].overwrite(value)
    return content.getvalue()


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
@pytest.mark.parametrize("bands", [1, 2, 3, 4, 13])
def test_tiffs_of_every_layout(dtype, bands):
    image = values(20, 35, bands, dtype)
    codecs = [{}, {"compression": "lzw", "predictor": True}, {"compression": "zstd"}, {"rowsperstrip": 3}]
    for planar, tile, order, big, codec in itertools.product((0, 1), (None, (16, 16)), "<>", (False, True), codecs):
        assert_decodes(tiff_of(image, planar=planar, tile=tile, byteorder=order, bigtiff=big, **codec), image)


def test_lossy_compression_gives_the_pixels_of_tifffile():
    data = written(noise(32, 32, 3), photometric="rgb", compression="jpeg")
    assert_decodes(data, extra("tifffile").imread(io.BytesIO(data)))


@pytest.mark.parametrize(
    ("stored", "kept"), [("int8", "int16"), ("float16", "float32"), ("float64", "float32"), ("int32", "float32")]
)
def test_other_types_become_one_that_is_kept(stored, kept):
    image = values(4, 5, 2, "int8").astype(stored)
    assert_decodes(tiff_of(image), image.astype(kept))


@pytest.mark.parametrize("value", [2**24 + 1, 2**32 - 1])
def test_integers_that_floats_would_round_are_refused(value):
    with pytest.raises(ImageError, match=f"{value}, which float32 cannot hold exactly"):
        decoded(tiff_of(np.array([[[3], [value]]], np.uint32)))


@pytest.mark.parametrize(
    ("axes", "options"),
    [("CYX", {"imagej": True}), ("CYX", {"ome": True}), ("CYX", {}), ("YXC", {}), ("CYX", {"truncate": True})],
)
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_pages_are_channels_where_the_file_says_so(axes, options, dtype):
    image = values(6, 7, 5, dtype)
    stored = image if axes == "YXC" else np.moveaxis(image, 2, 0)
    assert_decodes(written(stored, metadata={"axes": axes}, **options), image)


@pytest.mark.parametrize(
    "options", [{"metadata": {"axes": "TYX"}}, {"metadata": None}, {"imagej": True, "metadata": {"axes": "ZYX"}}]
)
def test_other_stacks_are_refused(options):
    with pytest.raises(ImageError, match=r"stack of shape \(5, 6, 7\).*does not say that its pages are channels"):
        decoded(written(values(5, 6, 7), **options))


@pytest.mark.parametrize("axis", [0, 2])
def test_a_short_end_of_a_bare_shape_holds_the_bands(axis):
    image = values(16, 17, 13)
    assert_decodes(written(np.moveaxis(image, 2, axis)), image)


@pytest.mark.parametrize("shape", [(8, 8, 20), (40, 50, 60), (9, 5, 9)])
def test_other_bare_shapes_are_refused(shape):
    with pytest.raises(ImageError, match="does not say that its pages are channels"):
        decoded(written(values(*shape)))


def test_tifffile_logs_only_for_its_own_callers(caplog):
    image = values(6, 7, 1)
    data = written(image[..., 0], extratags=[(42113, "s", 0, "none", True)])  # a mark for missing data
    assert_decodes(data, image)
    assert not caplog.records
    extra("tifffile").imread(io.BytesIO(data))
    assert "GDAL_NODATA" in caplog.text


@pytest.mark.parametrize("subifds", [None, 1])
def test_overviews_are_ignored(subifds):
    image, layout = values(32, 32, 5), {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}
    with extra("tifffile").TiffWriter(content := io.BytesIO()) as writer:
        writer.write(image, tile=(16, 16), subifds=subifds, **layout)
        writer.write(image[::2, ::2], tile=(16, 16), subfiletype=1, **layout)
    assert_decodes(content.getvalue(), image)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(orientation):
    image, grey = values(4, 6, 5), Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6))
    grey.getexif()[0x0112] = orientation
    data = tiff_of(image, planar=True, extratags=[(274, "H", 1, orientation)])
    assert_decodes(data, image.reshape(24, 5)[np.asarray(ImageOps.exif_transpose(grey))])
    assert_decodes(data, image, exif_rotate=False)


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_png(bands, dtype):
    image = values(9, 11, bands, dtype)
    assert_decodes(bytes(imagecodecs.png_encode(image.squeeze())), image)


def test_a_transparent_grey_is_no_band():
    image = values(9, 11, 1)
    assert_decodes(encoded(image[..., 0], transparency=int(image[0, 0, 0]), exif=Image.Exif()), image)


@pytest.mark.parametrize(("binary", "text", "bands"), [(b"P5", b"P2", 1), (b"P6", b"P3", 3)])
@pytest.mark.parametrize("top", [4095, 65535])
def test_pgm_and_ppm_are_not_stretched(binary, text, bands, top):
    image, header = values(3, 4, bands) & top, b"\n# a comment\n4 3 %d\n" % top
    assert_decodes(binary + header + image.astype(">u2").tobytes(), image)
    assert_decodes(text + header + b" ".join(b"%d" % value for value in image.flat), image)


@pytest.mark.parametrize(("mode", "kind"), [("P", "TIFF"), ("CMYK", "TIFF"), ("P", "GIF"), ("RGB", "JPEG")])
def test_colours_that_are_no_bands_become_rgb(mode, kind):
    extra("tifffile")
    data = encoded(Image.fromarray(noise(8, 8, 3)).convert(mode), kind)
    assert_decodes(data, by_pillow(data))


def test_a_cut_file_is_never_filled_in():
    image = values(20, 20, 3)
    files = [tiff_of(image), tiff_of(image, tile=(16, 16), compression="zlib"), tiff_of(image, planar=True)]
    files += [bytes(imagecodecs.png_encode(image)), b"P6 20 20 65535\n" + image.tobytes()]
    for data, share in itertools.product(files, (0.01, 0.1, 0.5, 0.95)):
        with pytest.raises(ImageError, match="damaged or truncated"):
            decoded(data[: int(len(data) * share)])


def test_missing_tiles_are_not_filled_in():
    with pytest.raises(ImageError, match="are missing"):
        decoded(with_tag(tiff_of(values(16, 16, 5), tile=(16, 16), compression="zlib"), "ImageLength", 32))


def test_bombs_are_refused_on_their_header():
    tiled = tiff_of(values(16, 16, 13), tile=(16, 16), compression="zlib")
    png = bytearray(imagecodecs.png_encode(values(2, 2, 3)))
    png[16:24] = struct.pack(">II", 20000, 20000)
    png[29:33] = struct.pack(">I", imagecodecs.deflate_crc32(bytes(png[12:29])))
    for data in (
        with_tag(tiled, "ImageLength", 10_000_000),
        with_tag(tiled, "ImageLength", 3_000_000),
        with_tag(tiled, "TileLength", 10_000_000),
        bytes(png),
        b"P5 20000 20000 65535\n",
    ):
        with pytest.raises(ImageError, match="above the limit"):
            native_decoding.read_header(data)


def test_a_bomb_inside_a_strip_is_refused():
    data = bytearray(written(noise(16, 16), compression="jpeg"))
    frame = data.index(b"\xff\xc0\x00\x0b")
    data[frame + 5 : frame + 9] = struct.pack(">HH", 20000, 20000)
    with pytest.raises(ImageError, match="above the limit"):
        decoded(bytes(data))
