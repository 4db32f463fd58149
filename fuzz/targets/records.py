"""TFRecord files: their framing and side files, and the messages behind valid CRCs."""

import gzip
import json
import zlib
from functools import partial

import numpy as np

import imfeed
from fuzz.targets.arrays import npy, with_header_lengths
from fuzz.trials import SEPARATOR, Case, load_and_read, read_folder
from imfeed.formats.tfrecord.framing import valid_payloads

from image_files import encoded
from support import noise
from tfrecords import example, frame

_IMAGE = noise(4, 5, 3)
_RAW = {"image": _IMAGE.tobytes(), "shape": _IMAGE.shape}


def framed(content):
    return b"".join(map(frame, content.split(SEPARATOR)))


def messages(features, packed=True):
    return SEPARATOR.join([example(features, packed)] * 3)


def tfrecord_cases(_):
    plain, labelled = framed(messages(_RAW)), framed(messages(_RAW | {"label": 1}))
    for content in (plain, labelled, gzip.compress(labelled, mtime=0), zlib.compress(labelled)):
        yield Case({"a.tfrecord": content})
    yield Case({"a-00001-of-00002": labelled, "a-00000-of-00002": labelled}, read_folder)
    yield Case({"a-rxx.labels": npy(np.eye(3, dtype="f4")), "a-r02.tfrecords": plain}, read_folder, with_header_lengths)
    shard = {"a-train.tfrecord-00000-of-00001": framed(messages({"image": encoded(_IMAGE), "label": 1}))}
    features = {"label": {"classLabel": {"numClasses": "2"}}, "image": {"image": {"shape": {"dimensions": [4, 5, 3]}}}}
    for name, content in {
        "dataset_info.json": {"splits": [{"name": "train", "shardLengths": ["3"]}]},
        "features.json": {"featuresDict": {"features": features}},
    }.items():
        yield Case({name: json.dumps(content).encode()} | shard, read_folder)


def protobuf_cases(folder):
    grey = _IMAGE[:2, :2, 0]
    for features, packed in (
        (_RAW | {"label": 1, "weight": 0.5, "box": [1, 2, 3, 4]}, True),
        ({"image_raw": _IMAGE.tobytes(), "height": 4, "width": 5, "depth": 3, "label": b"cat"}, True),
        ({"data": _IMAGE.tobytes(), "shape": (3, 4, 5), "labels": [0.0, 1.0]}, False),
        ({"image": grey / 255, "shape": grey.shape, "label": 2.0}, True),
        ({"image": grey / 255, "shape": grey.shape}, False),
        ({"image": grey, "shape": grey.shape}, True),
        ({"image/encoded": encoded(grey), "image/class/label": 1}, True),
    ):
        yield Case({"a.tfrecord": messages(features, packed)}, pack=framed)
    ragged = SEPARATOR.join(example(_RAW | {"label": tags}) for tags in ([2], [0, 3], [1, 2, 4]))
    yield Case({"a.tfrecord": ragged}, partial(load_and_read, label_type="tags"), framed)
    yield Case({"a_4x5.tfrecords": messages({"img": _IMAGE.tobytes()})}, pack=framed)


def tfds_features_cases(_):
    deep = noise(4, 5, 2).astype(np.uint16)
    for pixels, tensor in (
        (deep.tobytes(), {"shape": {"dimensions": ["4", "5", "2"]}, "dtype": "uint16", "encoding": "bytes"}),
        (_IMAGE / 255, {"shape": {"dimensions": ["4", "5", "3"]}, "dtype": "float32", "encoding": "none"}),
    ):
        features = {"image": {"tensor": tensor}, "label": {"classLabel": {"numClasses": "2"}}}
        described = {"features.json": json.dumps({"featuresDict": {"features": features}}).encode()}
        shard = {"a-train.tfrecord-00000-of-00001": framed(messages({"image": pixels, "label": 1}))}
        yield Case(
            described | shard,
            lambda path, on_error: load_and_read(path.parent, on_error, bit_depth="native", layout="NHWC"),
        )


def packed_cases(folder):
    np.savez(folder / "a.npz", x=noise(2, 2, 2, 3), y=[0, 1], classes=["a", "b"], age=np.ones((2, 2), "i2"))
    datasets = [imfeed.load(folder / "a.npz", "train", label_type=kind) for kind in (None, "tags", "value")]
    deep = [noise(2, 2, 2, 2).astype(dtype) for dtype in ("uint16", "int16", "float32")]
    for dataset in (*datasets, *(imfeed.from_arrays(each, [0, 1], bit_depth="native", layout="NHWC") for each in deep)):
        imfeed.pack(dataset, folder / "packed.tfrecord", overwrite=True)
        data = np.fromfile(folder / "packed.tfrecord", np.uint8)
        yield Case({"a.tfrecord": SEPARATOR.join(map(bytes, valid_payloads(data, 2)))}, pack=framed)
