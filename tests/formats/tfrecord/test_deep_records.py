"""`bit_depth="native"` for records of raw bytes and of numbers, against the arrays that were written."""

import json
import pickle

import numpy as np
import pytest
from deep_values import KEPT, NATIVE, assert_holds, delivered, values_of

import imfeed

from tfrecords import write_records


def written(path, images, **features):
    write_records(path, [{"image": image, "label": at, **features} for at, image in enumerate(images)])
    return path


def raw(values):
    return [image.tobytes() for image in values]


@pytest.mark.parametrize("stored", ["uint8", "uint16", ">i2", "float16", "float32", "float64"])
@pytest.mark.parametrize("bands", [None, [4, 2], [1, 4, 0]])
def test_raw_bytes_of_any_type_and_layout(tmp_path, stored, bands):
    values = values_of(stored)
    expected, options = values[..., bands or slice(None)].astype(KEPT[stored]), {"dtype": stored, "bands": bands}
    for number, (images, features, said) in enumerate(
        [
            (values, {}, {"shape": (8, 9, 5)}),
            (values, {"height": 8, "width": 9}, {}),
            (values, {"shape": [8, 9, 5]}, {"layout": "NHWC"}),
            (values.transpose(0, 3, 1, 2), {"shape": [5, 8, 9]}, {"layout": "NCHW"}),
        ]
    ):
        path = written(tmp_path / f"{number}.tfrecords", raw(images), **features)
        data = imfeed.load(path, "train", **NATIVE, **options, **said)
        assert_holds(data, expected)
    assert_holds(pickle.loads(pickle.dumps(data)).cache(), expected)


@pytest.mark.parametrize(("stored", "encoding"), [("float32", "none"), ("int16", "none"), ("uint16", "bytes")])
def test_tfds_tensors_are_read_as_described(tmp_path, stored, encoding):
    values = values_of(stored)
    written(tmp_path / "tiles-train.tfrecord-00000-of-00001", raw(values) if encoding == "bytes" else values)
    tensor = {"shape": {"dimensions": ["8", "9", "5"]}, "dtype": stored, "encoding": encoding}
    (tmp_path / "features.json").write_text(json.dumps({"featuresDict": {"features": {"image": {"tensor": tensor}}}}))
    assert_holds(imfeed.load(tmp_path, "train", layout="NHWC", **NATIVE), values)
    with pytest.raises(imfeed.DataError, match="where the channels are"):
        imfeed.load(tmp_path, "train", **NATIVE)


def test_lists_of_integers_are_float32_unless_their_type_is_given(tmp_path):
    path = written(tmp_path / "a.tfrecords", values := values_of("uint16"))
    assert_holds(imfeed.load(path, "train", shape=(8, 9, 5), **NATIVE), values.astype("float32"))
    assert_holds(imfeed.load(path, "train", shape=(8, 9, 5), dtype="uint16", **NATIVE), values)
    with pytest.raises(imfeed.DataError, match=r"record 0 .*int16 cannot hold"):
        imfeed.load(path, "train", shape=(8, 9, 5), dtype="int16", **NATIVE)[0]


@pytest.mark.parametrize("as_cells", [raw, list])
def test_nan_is_refused_by_name_or_replaced_or_skipped(tmp_path, as_cells):
    values = values_of("float32")
    values[3, 1, 1, 1] = np.nan
    path, options = written(tmp_path / "a.tfrecords", as_cells(values)), {"shape": (8, 9, 5), "dtype": "f4", **NATIVE}
    with pytest.raises(imfeed.DataError, match=r"record 3 .*nan="):
        delivered(imfeed.load(path, "train", **options))
    assert_holds(imfeed.load(path, "train", nan=0, **options), np.nan_to_num(values))
    with pytest.warns(imfeed.DataWarning, match="record 3"):
        assert np.isfinite(delivered(imfeed.load(path, "train", on_error="skip", **options))).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, 'bit_depth="native" and dtype='),
        (NATIVE, "10 bytes for each pixel"),
        ({**NATIVE, "dtype": "float32"}, "do not fit"),
        ({**NATIVE, "dtype": "text"}, "dtype must be"),
        ({"dtype": "uint16"}, 'Add bit_depth="native"'),
    ],
)
def test_the_type_of_bytes_is_never_guessed(tmp_path, options, message):
    path = written(tmp_path / "a.tfrecords", raw(values_of("uint16")), height=8, width=9)
    with pytest.raises((imfeed.DataError, ValueError), match=message):
        imfeed.load(path, "train", **options)
