"""Packing 16-bit, float and many-band images."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import noise
from tfrecords import example, frame, write_records

OUT = Path("a.tfrecords")


def values_of(dtype, channels):
    """Floats have any bits, but for those of NaN and infinity."""
    return np.nan_to_num(noise(5, 3, 4, channels * np.dtype(dtype).itemsize).view(dtype))


def deep(values, labels=None, **options):
    return imfeed.from_arrays(values, labels, bit_depth="native", **{"layout": "NHWC"} | options)


@pytest.mark.parametrize(
    ("dtype", "channels", "white"),
    [
        ("uint16", 13, 1e4),
        ("uint16", 1, None),
        ("int16", 2, 1),
        ("float32", 3, 1.1),
        ("uint8", 300, None),
        ("uint8", 3, 9),
    ],
)
def test_pixels_and_white_come_back_exactly_without_options(dtype, channels, white):
    values = values_of(dtype, channels)
    data = deep(values.transpose(0, 3, 1, 2).copy(), [0, 1, 1, 0, 1], classes=["a", "b"], white=white, layout="NCHW")
    imfeed.pack(data, "out/a.tfrecords", shards=2)
    packed = imfeed.load("./out", "train")
    for each in (packed, pickle.loads(pickle.dumps(packed)), packed.cache()):
        np.testing.assert_array_equal(each.arrays()[0], values, strict=True)
        assert (each.stats(), each.labels.tolist(), each.classes) == (data.stats(), [0, 1, 1, 0, 1], ["a", "b"])


def test_version_3_of_the_layout_is_fixed_byte_for_byte():
    values = values_of("int16", 2)[:1]
    imfeed.pack(deep(values, white=0.1), OUT)
    features = {"img": values.astype("<i2").tobytes(), "shape": [3, 4, 2], "imfeed/version": 3}
    features |= {"imfeed/encoding": b"raw", "imfeed/dtype": b"int16", "imfeed/white": b"0.1", "imfeed/columns": b"{}"}
    assert OUT.read_bytes() == frame(example(features))


def test_tags_and_varying_sizes_are_kept():
    values, tags = values_of("uint16", 5), noise(5, 3) > 99
    parts = [deep(values[:2], tags[:2], label_type="tags"), deep(values[2:, :2], tags[2:], label_type="tags")]
    imfeed.pack(imfeed.concat(parts), OUT)
    packed = imfeed.load(OUT, "train")
    np.testing.assert_array_equal(packed.labels, tags)
    np.testing.assert_array_equal(packed[1][0], values[1], strict=True)
    np.testing.assert_array_equal(packed[4][0], values[4, :2], strict=True)


@pytest.mark.parametrize("bit_depth", [None, "native"])
def test_bands_and_white_can_be_chosen_when_reading(bit_depth):
    values = values_of("uint16", 6)
    imfeed.pack(deep(values, white=100), OUT)
    packed = imfeed.load(OUT, "train", bands=[5, 0, 1], white=400, bit_depth=bit_depth)
    np.testing.assert_allclose(imfeed.Loader(packed, 5).batch(0, 0).image, values[..., [5, 0, 1]] / 400, rtol=1e-6)


@pytest.mark.parametrize("option", [{"bit_depth": 8}, {"quantize": True}, {"channels": 3}, {"layout": "NCHW"}])
def test_another_reading_is_refused(option):
    imfeed.pack(deep(values_of("uint16", 6)), OUT)
    with pytest.raises(imfeed.DataError, match=rf"a\.tfrecords.*{next(iter(option))}="):
        imfeed.load(OUT, "train", **option)


@pytest.mark.parametrize(("dtype", "white"), [("int16", 100), ("uint16", 200), ("uint8", None)])
def test_files_of_another_type_or_white_are_not_joined(dtype, white):
    imfeed.pack(deep(values_of("uint16", 3), white=100), OUT)
    imfeed.pack(deep(values_of(dtype, 3), white=white), "b.tfrecords")
    with pytest.raises(imfeed.DataError, match="differ in type or in white"):
        imfeed.load([OUT, "b.tfrecords"], "train")


@pytest.mark.parametrize(("dtype", "white"), [(b"object", b"1"), (b"uint16", b"0"), (b"uint16", b"nan"), (b"int16", 1)])
def test_marks_that_pack_did_not_write_are_refused(dtype, white):
    marks = {"imfeed/version": 3, "imfeed/encoding": b"raw", "imfeed/dtype": dtype, "imfeed/white": white}
    write_records(OUT, [{"img": bytes(8), "shape": [2, 2, 1], **marks}])
    with pytest.raises(imfeed.DataError, match="that imfeed did not write"):
        imfeed.load(OUT, "train")


@pytest.mark.parametrize("option", [{"encoding": "png"}, {"size": 2}, {"transforms": [T.CenterCrop(2)]}])
def test_what_would_change_deep_pixels_is_refused(option):
    with pytest.raises(ValueError, match=f"Deep pixels are packed.*{next(iter(option))}"):
        imfeed.pack(deep(values_of("uint16", 1)), OUT, **option)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("transform", [T.Standardize(), T.Compose([T.IntensityWindow(0, 9)]), T.GaussianNoise()])
def test_pack_refuses_transforms_that_give_floats(transform):
    with pytest.raises(ValueError, match=r"(Standardize|IntensityWindow|GaussianNoise) gives floats"):
        imfeed.pack(imfeed.from_arrays(noise(2, 8, 8, 3)), "a.tfrecords", transforms=[transform])
    assert not list(Path().iterdir())


def test_a_shrunk_cache_is_packed():
    values = values_of("uint16", 5)[:, :1, :1]
    imfeed.pack(deep(values.repeat(8, 1).repeat(8, 2)).cache(max_side=4), OUT)
    np.testing.assert_array_equal(imfeed.load(OUT, "train").arrays()[0], values.repeat(4, 1).repeat(4, 2), strict=True)
