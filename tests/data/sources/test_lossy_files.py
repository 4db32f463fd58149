import pickle
import struct
import zlib

import imagecodecs
import numpy as np
import pytest

import imfeed

from image_files import encoded
from support import noise, real, write


def ramp(top, channels=1):
    return np.linspace(0, top, 32 * 32 * channels).reshape(32, 32, channels).squeeze().astype(np.uint16)


def tiff(bands, *, photometric, extra=(), planar=False, compressed=False):
    """From B×H×W values."""
    count, height, width = bands.shape
    strips = [band.tobytes() for band in bands] if planar else [bands.transpose(1, 2, 0).tobytes()]
    strips = list(map(zlib.compress, strips)) if compressed else strips
    tags = {
        256: [width],
        257: [height],
        258: [8 * bands.itemsize] * count,
        259: [8 if compressed else 1],
        262: [photometric],
        273: [8 + sum(map(len, strips[:place])) for place in range(len(strips))],
        277: [count],
        279: list(map(len, strips)),
        284: [1 + planar],
        **({338: extra} if extra else {}),
        339: ["uif".index(bands.dtype.kind) + 1] * count,
    }
    body, table = b"".join(strips), struct.pack("<H", len(tags))
    for tag, values in tags.items():
        packed = struct.pack(f"<{len(values)}H", *values)
        if len(packed) > 4:
            body, packed = body + packed, struct.pack("<I", 8 + len(body))
        table += struct.pack("<HHI4s", tag, 3, len(values), packed)
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + table + bytes(4)


def folder_of(path, contents, **options):
    for number, content in enumerate(contents):
        write(path / f"{number}.tif", content)
    return imfeed.load(path, "train", **options)


@pytest.mark.parametrize(
    ("content", "levels"),
    [
        (encoded(ramp(4095), "TIFF"), 16),
        (encoded(ramp(1023)), 4),
        (encoded(ramp(16383)), 64),
        (encoded(ramp(200)), 1),
        (encoded(ramp(3000) + 30000), 12),
        (encoded(np.where(ramp(4095) > 4000, 65535, ramp(4095)).astype(np.uint16)), 17),
        (b"P5 32 32 65535\n" + ramp(4095).astype(">u2").tobytes(), 16),
        (bytes(imagecodecs.png_encode(ramp(4095, 3))), 16),
        (tiff(ramp(4095, 3).transpose(2, 0, 1), photometric=2), 16),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
@pytest.mark.parametrize("channels", [None, 3])
def test_sixteen_bits_with_few_levels_left_are_warned_of_once(tmp_path, content, levels, channels):
    data = folder_of(tmp_path, [content] * 5, channels=channels)
    with pytest.warns(imfeed.DataWarning, match=rf"0\.tif has 16 bits .* only {levels} of 256") as caught:
        images = next(iter(imfeed.Loader(data, 5, dtype="uint8")))[0]
    assert len(caught) == 1
    assert len(np.unique(images)) == len(np.unique(pickle.loads(pickle.dumps(data))[0][0])) == levels


@pytest.mark.parametrize(
    "contents",
    [
        [encoded(ramp(65535), "TIFF")],
        [encoded(ramp(1) * 65535)],
        [encoded(ramp(15).astype(np.uint8), "TIFF")],
        [b"P5 32 32 4095\n" + ramp(4095).astype(">u2").tobytes()],
        [bytes(imagecodecs.png_encode(ramp(65535, 3)))],
        [encoded(np.dstack([noise(8, 8, 3), np.tri(8, dtype=np.uint8) * 255]), "TIFF")],
        [encoded(ramp(300)), *[encoded(ramp(65535))] * 3],
    ],
)
def test_files_that_keep_their_contrast_are_quiet(tmp_path, contents):
    assert folder_of(tmp_path, contents)[len(contents) - 1][0].max() > 0


@pytest.mark.parametrize(
    ("count", "layout", "kept"),
    [
        (4, {"photometric": 2, "extra": [0]}, 3),
        (6, {"photometric": 2, "extra": [0] * 3}, 3),
    ],
)
def test_dropped_bands_are_warned_of(tmp_path, count, layout, kept):
    bands = noise(count, 4, 6)
    data = folder_of(tmp_path, [tiff(bands, **layout)] * 2)
    with pytest.warns(imfeed.DataWarning, match=rf"0\.tif has {count} bands, and all but the first.*bit_depth=.native"):
        np.testing.assert_array_equal(data[0][0], bands[:kept].transpose(1, 2, 0))


def test_dropped_planes_are_warned_of(tmp_path):
    bands = noise(9, 4, 6)
    content = tiff(bands, photometric=1, extra=[0] * 8, planar=True, compressed=True)
    with pytest.warns(imfeed.DataWarning, match="has 9 bands, and all but the first one are dropped"):
        np.testing.assert_array_equal(folder_of(tmp_path, [content])[0][0][..., 0], bands[0])


def test_a_fourth_band_that_is_taken_for_alpha_is_warned_of(tmp_path):
    bands = noise(4, 4, 6)
    with pytest.warns(imfeed.DataWarning, match="channels=4 keeps it"):
        folder_of(tmp_path, [tiff(bands, photometric=2)])[0]
    np.testing.assert_array_equal(imfeed.load(tmp_path, "train", channels=4)[0][0], bands.transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("count", "dtype", "numbers"),
    [(13, "u2", "16-bit integers"), (3, "i2", "16-bit signed integers"), (2, "f4", "32-bit floats")],
)
@pytest.mark.parametrize("planar", [False, True])
def test_a_valid_tiff_of_other_bands_is_not_called_damaged(tmp_path, caplog, count, dtype, numbers, planar):
    content = tiff(noise(count, 4, 6).astype(dtype), photometric=1, extra=[0] * (count - 1), planar=planar)
    with pytest.raises(imfeed.DataError, match=f"{count} bands of {numbers}, which has no 8-bit reading"):
        folder_of(tmp_path, [content], bit_depth=8)[0]
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.parametrize("files", ["microscopy-16bit/img*", "depth-16bit/*.png"])
def test_real_deep_images_are_warned_of(files):
    with pytest.warns(imfeed.DataWarning, match='uses little of their range.*bit_depth="native"'):
        imfeed.load(real("targets") / files, "train")[0]
