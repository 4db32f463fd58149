import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import everything, finish, lacking, noise, numbered, run_python, start_python
from tfrecords import example, flip_byte, frame, write_records

OUT = Path("out/a.tfrecords")


def annotated():
    np.savez(
        "a.npz",
        images=noise(5, 4, 6, 3),
        labels=[2, 0, -1, 1, 1],
        flags=noise(5, 3) > 99,
        weight=np.float32([0.5, 1, 2, 3, 4]),
    )
    return imfeed.load("a.npz", "train", classes=["ant", "bée", "cat", "dog"])


@pytest.mark.parametrize("encoding", ["raw", "png"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_lossless_encodings_come_back_exactly(encoding, channels):
    images = noise(7, 3, 5, channels)
    assert imfeed.pack(imfeed.from_arrays(images), OUT, encoding=encoding) == [OUT]
    found, labels = imfeed.load(OUT, "train").arrays()
    np.testing.assert_array_equal(found, images, strict=True)
    assert labels is None
    assert os.listdir("out") == [OUT.name]


def test_jpeg_follows_its_quality():
    images = np.broadcast_to(noise(2, 16, 16, 1), (2, 16, 16, 3))
    errors = []
    for quality in (100, 30):
        imfeed.pack(imfeed.from_arrays(images), OUT, encoding="jpeg", quality=quality, overwrite=True)
        errors.append(abs(imfeed.load(OUT, "train").arrays()[0].astype(int) - images).max())
    assert errors[0] <= 2 < 10 < errors[1]


def test_version_1_of_the_layout_is_fixed_byte_for_byte():
    images = noise(2, 2, 3, 1)
    imfeed.pack(imfeed.from_arrays(images, [0, 0], classes=["only"]), OUT)
    marks = {"imfeed/version": 1, "imfeed/encoding": b"raw"}
    first, second = ({"img": image.tobytes(), "shape": [2, 3, 1], "label": 0, **marks} for image in images)
    first |= {"imfeed/columns": b"{}", "imfeed/classes": b"only"}
    assert OUT.read_bytes() == frame(example(first)) + frame(example(second))


def test_a_later_layout_is_refused():
    write_records(OUT, [{"img": bytes(4), "shape": [2, 2, 1], "imfeed/version": 4}])
    with pytest.raises(imfeed.DataError, match=r"version 4 .* up to 3"):
        imfeed.load(OUT, "train")


def test_shards_keep_order_labels_classes_and_columns():
    dataset = annotated().subset([4, 2, 0, 1, 3])
    files = imfeed.pack(dataset, OUT, shards=2)
    assert [file.name for file in files] == ["a.tfrecords-00000-of-00002", "a.tfrecords-00001-of-00002"]
    packed = imfeed.load("./out", "train")
    np.testing.assert_array_equal(packed.arrays()[0], dataset.arrays()[0])
    assert (packed.labels.tolist(), packed.classes) == ([1, -1, 2, 0, 1], dataset.classes)
    assert set(packed.columns) == {"flags", "weight"}
    for name, column in dataset.columns.items():
        np.testing.assert_array_equal(packed.columns[name], column, strict=True)
    last = imfeed.load(files[1], "train")
    assert (len(last), last.classes) == (2, dataset.classes)


def test_a_column_that_records_cannot_hold_is_reported():
    np.savez("a.npz", images=noise(2, 5, 5), files=["a", "b"], weight=[0.1, 0.2])
    with pytest.warns(imfeed.DataWarning, match="column") as caught:
        imfeed.pack(imfeed.load("a.npz", "train"), OUT)
    assert "'files' holds no numbers" in str(caught[0].message)
    assert "'weight' is rounded" in str(caught[1].message)


def test_transforms_get_the_draws_of_a_loaders_first_epoch():
    dataset, transforms = numbered(9).subset([3, 3, 8, 0]), [T.RandomCrop(4, padding=1), T.RandomHorizontalFlip()]
    imfeed.pack(dataset, OUT, transforms=transforms, seed=5)
    expected = everything(imfeed.Loader(dataset, 2, transforms=transforms, seed=5, dtype="uint8"))
    np.testing.assert_array_equal(imfeed.load(OUT, "train").arrays()[0], expected)


@pytest.mark.parametrize("encoding", ["raw", "png"])
def test_images_may_differ_in_size(encoding):
    images = [noise(4, 6, 3), noise(7, 5, 3)]
    imfeed.pack(imfeed.from_sequence([(x, 0) for x in images]), OUT, transforms=[T.Pad(1)], encoding=encoding)
    for (found, _), image in zip(imfeed.load(OUT, "train"), images, strict=True):
        np.testing.assert_array_equal(found, np.pad(image, [(1, 1), (1, 1), (0, 0)]))


def test_nothing_is_overwritten_unasked_and_old_shards_go():
    imfeed.pack(numbered(6), OUT, shards=3)
    for shards in (1, 2, 3):
        with pytest.raises(FileExistsError, match="overwrite=True"):
            imfeed.pack(numbered(4), OUT, shards=shards)
    imfeed.pack(imfeed.load("./out", "train").take(5), OUT, overwrite=True)
    imfeed.pack(imfeed.load(OUT, "train").take(4), OUT, overwrite=True)
    assert os.listdir("out") == [OUT.name]
    np.testing.assert_array_equal(imfeed.load(OUT, "train").arrays()[0], numbered(6).arrays()[0][:4])


def test_a_bad_sample_leaves_the_old_file_or_is_left_out():
    images = noise(3, 6, 8, 3)
    source = Path("in_6x8.tfrecords")
    flip_byte(source, write_records(source, [{"img": image.tobytes()} for image in images])[1] + 99)
    imfeed.pack(numbered(2), OUT)
    before = OUT.read_bytes()
    with pytest.raises(imfeed.DataError, match="record 1"):
        imfeed.pack(imfeed.load(source, "train"), OUT, shards=2, overwrite=True)
    assert (os.listdir("out"), OUT.read_bytes()) == ([OUT.name], before)
    with pytest.warns(imfeed.DataWarning, match="record 1"):
        imfeed.pack(imfeed.load(source, "train", on_error="skip"), OUT, shards=3, overwrite=True)
    np.testing.assert_array_equal(imfeed.load("./out", "train").arrays()[0], images[[0, 2]])


def test_a_killed_run_shows_no_file_and_the_next_clears_up():
    code = """
        import os, numpy, imfeed
        os.fsync = lambda _: os._exit(9)
        imfeed.pack(imfeed.from_arrays(numpy.zeros((4, 5, 5), "u1")), "out/a.tfrecords", shards=2)
    """
    assert finish(start_python(code))[0] == 9
    assert [name[0] for name in os.listdir("out")] == ["."]
    imfeed.pack(numbered(2), OUT)
    assert os.listdir("out") == [OUT.name]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"encoding": "jpg"}, "Did you mean 'jpeg'"),
        ({"encoding": "jpeg"}, "fourth channel"),
        ({"transforms": [T.Normalize(0.5, 0.5)]}, "Leave Normalize out"),
        ({"transforms": [T.RandomCrop(9)]}, "sample 0: RandomCrop"),
        ({"shards": 3}, "2 samples cannot fill 3 shards"),
        ({"quality": 101}, r"1\.\.100"),
        ({"preset": "celeb"}, "Did you mean 'celeba'"),
        ({"path": "a.tfrecords.gz"}, "plain file"),
        ({"path": "a_64x64.tfrecords", "preset": "lsun", "size": 32}, "says otherwise"),
        ({"dataset": numbered(2).take(0)}, "empty"),
    ],
)
def test_bad_arguments_write_nothing(arguments, message):
    with pytest.raises(ValueError, match=message):
        imfeed.pack(**{"dataset": numbered(2, channels=4), "path": "a.tfrecords", **arguments})
    assert not os.listdir()


def test_tensorflow_reads_what_imfeed_packs_and_the_other_way_round():
    if not importlib.util.find_spec("tensorflow"):
        lacking("the package tensorflow")
    dataset = annotated()
    for encoding in ("raw", "png", "jpeg"):
        imfeed.pack(dataset, f"{encoding}.tfrecords", encoding=encoding, quality=100)
    code = """
        import numpy as np, tensorflow as tf
        from tensorflow.train import BytesList, Example, Feature, Features, FloatList, Int64List

        fixed = tf.io.FixedLenFeature
        wanted = {"img": fixed((), tf.string), "shape": fixed((3,), tf.int64), "label": fixed((), tf.int64)}
        found = {}
        decoders = {
            "jpeg": lambda x: tf.io.decode_jpeg(x, dct_method="INTEGER_ACCURATE"),
            "png": tf.io.decode_png,
            "raw": lambda x: tf.io.decode_raw(x, tf.uint8),
        }
        for encoding, decode in decoders.items():
            records = [tf.io.parse_single_example(x, wanted) for x in tf.data.TFRecordDataset(f"{encoding}.tfrecords")]
            found[encoding] = np.array([tf.reshape(decode(x["img"]), x["shape"]) for x in records])
        labels = [int(x["label"]) for x in records]
        np.savez("found.npz", labels=labels, **found)

        pixels = {
            "": lambda x: Feature(float_list=FloatList(value=x.ravel() / 255)),
            "GZIP": lambda x: Feature(bytes_list=BytesList(value=[tf.io.encode_png(x).numpy()])),
            "ZLIB": lambda x: Feature(bytes_list=BytesList(value=[x.tobytes()])),
        }
        for compression, feature in pixels.items():
            with tf.io.TFRecordWriter(f"by-tf{compression}_4x6.tfrecords", compression) as writer:
                for image, label in zip(found["raw"], labels):
                    features = {"image": feature(image), "label": Feature(int64_list=Int64List(value=[label]))}
                    writer.write(Example(features=Features(feature=features)).SerializeToString())
    """
    run_python(code, CUDA_VISIBLE_DEVICES="")
    images, labels = dataset.arrays()
    with np.load("found.npz") as found:
        np.testing.assert_array_equal([found["raw"], found["png"]], [images, images])
        assert abs(found["jpeg"].astype(int) - images).mean() < 3
        assert found["labels"].tolist() == labels.tolist()
    for compression in ("", "GZIP", "ZLIB"):
        np.testing.assert_equal(imfeed.load(f"by-tf{compression}_4x6.tfrecords", "train").arrays(), (images, labels))


def test_the_users_own_function_is_applied_with_the_draws_of_a_loader():
    data = numbered(5)
    transforms = [T.RandomCrop(5), T.Map(lambda image, rng: image[:4] ^ rng.integers(256, dtype=np.uint8)), T.Resize(3)]
    imfeed.pack(data, OUT, transforms=transforms)
    expected = everything(imfeed.Loader(data, 5, transforms=transforms, dtype="uint8"))
    assert np.array_equal(imfeed.load(OUT, "train").arrays()[0], expected)
    with pytest.raises(ValueError, match="Leave Normalize out"):
        imfeed.pack(data, "b.tfrecords", transforms=[*transforms, T.Normalize(0.5, 0.5)])


@pytest.mark.parametrize("transform", [T.Views([], []), T.MixUp(), T.CutMix()], ids=repr)
def test_transforms_that_give_no_single_image_and_label_are_refused(transform):
    with pytest.raises(ValueError, match=f"pack cannot apply {type(transform).__name__}"):
        imfeed.pack(numbered(2), OUT, transforms=[transform])


@pytest.mark.parametrize(
    ("label", "kind"),
    [
        (imfeed.fields.Tags([["a"], ["b"], ["c"], ["a"]]), "tags"),  # one-hot rows must not come back as classes
        (imfeed.fields.Tags(np.array([[1], [0], [0], [1]])), "tags"),
        (imfeed.fields.Tags([[99], [], [3, 4], [0]]), "tags"),
        (imfeed.fields.Value([0, 1, 2, 1]), "value"),
        (imfeed.fields.Value([[0.1], [-1e30], [2], [1]]), "value"),
        (imfeed.fields.Value(noise(4, 2, 3) / 7), "value"),
    ],
)
def test_tags_and_values_come_back_as_they_were(label, kind, tmp_path):
    dataset = imfeed.from_arrays(noise(4, 3, 3, 3)).with_fields(label=label, age=np.arange(4))
    packed = imfeed.load(imfeed.pack(dataset, tmp_path / "a.tfrecords", shards=2), "train")
    assert (packed.fields["label"].kind, packed.classes, list(packed.columns)) == (kind, dataset.classes, ["age"])
    np.testing.assert_array_equal(packed.labels, dataset.labels, strict=True)


def test_packed_tags_are_not_joined_with_other_labels(tmp_path):
    images = noise(2, 3, 3, 3)
    files = imfeed.pack(imfeed.from_arrays(images, [0, 1]), tmp_path / "a.tfrecords")
    files += imfeed.pack(
        imfeed.from_arrays(images).with_fields(label=imfeed.fields.Tags([0, 1])), tmp_path / "b.tfrecords"
    )
    with pytest.raises(imfeed.DataError, match="labels differ in type or shape"):
        imfeed.load(files, "train")
