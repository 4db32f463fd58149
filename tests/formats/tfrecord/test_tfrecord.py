import gzip
import io
import json
import os
import pickle
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed.formats.tfrecord import example as messages
from imfeed.formats.tfrecord import record_index
from imfeed.formats.tfrecord.framing import are_valid
from imfeed.io.storage.cache import cache_folder
from imfeed.runtime import native

from support import assert_matches_expected, everything, noise, real, run_python
from tfrecords import example, feature, field, flip_byte, frame, masked_crc, write_records

FILE = Path("faces_6x8.tfrecords")


def raw(path=FILE, count=3, labelled=False, seed=0):
    images = noise(count, 6, 8, 3, seed=seed)
    records = [({"label": i} if labelled else {}) | {"img": image.tobytes()} for i, image in enumerate(images)]
    return images, write_records(Path(path), records)


def encoded(image, format="PNG"):
    file = io.BytesIO()
    Image.fromarray(image).save(file, format)
    return file.getvalue()


def assert_holds(dataset, images, labels=None):
    found, found_labels = dataset.arrays()
    np.testing.assert_array_equal(found, images, strict=True)
    assert (None if found_labels is None else found_labels.tolist()) == labels


@pytest.mark.parametrize(
    "name",
    ["celeba_64x64.tfrecords", "celeba-gzip_64x64.tfrecords", "dog_train.tfrecords", "cifar10-png", "tfds-mnist"],
)
def test_real_files_match_an_independent_reader(name):
    assert_matches_expected(f"tfrecord/{name}")


def test_real_folders_give_splits_and_class_names():
    cifar = imfeed.load(real("tfrecord/cifar10-png"))
    assert list(cifar) == ["train", "test"]
    assert cifar["test"].classes[:2] == ["airplane", "automobile"]
    mnist = imfeed.load(real("tfrecord/tfds-mnist"))
    assert mnist["test"].classes == list("0123456789")
    with pytest.raises(FileNotFoundError, match="lists a train split, but none of its shards"):
        mnist["train"]


def test_a_real_file_without_images_is_refused_with_what_it_holds():
    with pytest.raises(imfeed.DataError, match=r"no-images\.tfrecord\.gz holds no images.*fare.*image_key="):
        imfeed.load(real("broken/no-images.tfrecord.gz"), "train")


def test_the_test_writer_matches_published_vectors():
    assert masked_crc(b"123456789") == (0xC78AB0E5).to_bytes(4, "little")
    expected = "1200000000000000 241f6425 0a10 0a0e 0a03 696d67 1207 0a05 0a03 010203 c9c940c0"
    assert frame(example({"img": b"\1\2\3"})) == bytes.fromhex(expected)


@pytest.mark.parametrize(
    ("message", "values"),
    [
        ("0a0e 0a0c 0a0179 1207 1a05 0a03 03ac02", [3, 300]),
        ("0a0e 0a0c 0a0179 1207 1a05 0803 08ac02", [3, 300]),
        ("0a0f 0a0d 1208 1a06 0803 0a02ac02 0a0179", [3, 300]),
        ("0a15 0a13 0a0179 120e 1a0c 0a0a ffffffffffffffffff01", [-1]),
        ("0a13 0a11 0a0179 120c 120a 0a08 0000803f 00000040", [1, 2]),
        ("0a13 0a11 0a0179 120c 120a 0d0000803f 0d00000040", [1, 2]),
    ],
)
def test_lists_are_read_packed_unpacked_and_mixed(message, values):
    payload = bytes.fromhex(message)
    assert messages.parse(np.frombuffer(payload, np.uint8))["y"].tolist() == values
    unknown_fields = b"\x10\x05" + b"\x19" + bytes(8) + field(7, b"later")
    write_records(FILE, [payload + unknown_fields + example({"img": bytes(48), "label": 2})])
    assert imfeed.load(FILE, "train").columns["y"].ravel().tolist() == values


def test_shards_get_one_full_shuffle_on_both_paths_of_the_loader():
    images = np.concatenate([raw(f"set/a_6x8.tfrecords-0000{i}-of-00003", 20, seed=i)[0] for i in range(3)])
    dataset = imfeed.load("set", "train")
    loader = imfeed.Loader(dataset, 16, shuffle=True, dtype="uint8", fields=("image", "id"))
    for ready in (False, True):
        assert dataset._reader.is_ready(np.arange(60)) == ready
        pixels, ids = map(np.concatenate, zip(*loader, strict=True))
        assert sorted(ids) == list(range(60))
        assert set(ids[:16] // 20) == {0, 1, 2}
        np.testing.assert_array_equal(pixels, images[ids])


def test_names_give_splits_but_a_list_is_one_split():
    train, test = raw("d/train_6x8.tfrecords")[0], raw("d/test_6x8.tfrecords", seed=1)[0]
    assert_holds(imfeed.load("d/*.tfrecords", "train"), train)
    assert_holds(imfeed.load("d", "test"), test)
    assert_holds(imfeed.load(["d/test_6x8.tfrecords", "d/train_6x8.tfrecords"], "train"), np.concatenate([test, train]))


def test_a_folder_of_different_data_sets_is_not_joined():
    raw("d/celeba_6x8.tfrecords"), raw("d/lsun_6x8.tfrecords")
    with pytest.raises(imfeed.DataError, match="different data sets"):
        imfeed.load("d", "train")


def test_a_missing_shard_is_reported_and_an_empty_one_is_valid():
    images, _ = raw("d/a_6x8.tfrecords-00000-of-00003")
    Path("d/a_6x8.tfrecords-00002-of-00003").touch()
    with pytest.raises(imfeed.DataError, match="00001-of-00003 is missing: only 2 of 3"):
        imfeed.load("d", "train")
    assert_holds(imfeed.load("d/a_*", "train"), images)
    with pytest.raises(imfeed.DataError, match="is empty"):
        imfeed.load("d/a_6x8.tfrecords-00002-of-00003", "train")


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress, lambda content: zlib.compress(content, 1)])
def test_compression_is_found_by_content(compress):
    images, _ = raw()
    packed = compress(FILE.read_bytes())
    Path("plain_6x8").write_bytes(packed)
    assert_holds(imfeed.load("./plain_6x8", "train"), images)
    FILE.write_bytes(packed[:-20])
    with pytest.raises(imfeed.DataError, match=f"{FILE} ends too early"):
        imfeed.load(FILE, "train")


@pytest.mark.parametrize("length", [0x088B1F, 0x9C78])
def test_a_length_that_looks_like_compression_is_not_taken_for_it(length):
    images = noise(1, 6, 8, 3)
    payload = example({"img": images.tobytes()})
    write_records(Path("a_6x8"), [payload + field(9, bytes(length - len(payload) - 4))])
    assert Path("a_6x8").read_bytes()[:8] == length.to_bytes(8, "little")
    assert_holds(imfeed.load("./a_6x8", "train"), images)


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("record", [0, 1, 2])
def test_a_flipped_byte_names_file_record_and_offset(labelled, record):
    images, offsets = raw(labelled=labelled)
    flip_byte(FILE, offsets[record] + 100)
    dataset = imfeed.load(FILE, "train")
    np.testing.assert_array_equal(dataset[record - 1][0], images[record - 1])
    for attempt in (lambda: dataset[record], lambda: list(imfeed.Loader(dataset, 3)), dataset.stats):
        with pytest.raises(imfeed.DataError, match=f"{FILE}, record {record} at offset {offsets[record]}: .*CRC"):
            attempt()


def test_no_flipped_byte_goes_unnoticed():
    _, offsets = raw(labelled=True)
    valid = FILE.read_bytes()
    for offset in [*range(offsets[1], offsets[1] + 52), *range(offsets[2] - 5, offsets[2])]:
        FILE.write_bytes(valid)
        flip_byte(FILE, offset)
        with pytest.raises(imfeed.DataError, match=f"record 1 at offset {offsets[1]}: .*CRC"):
            imfeed.load(FILE, "train").labels  # noqa: B018


def test_skipping_leaves_a_corrupt_record_without_a_label():
    _, offsets = raw(labelled=True)
    flip_byte(FILE, FILE.read_bytes().index(b"label", offsets[1]) + 11)
    with pytest.warns(imfeed.DataWarning, match="1 corrupt records have no label.*record 1 at"):
        assert imfeed.load(FILE, "train", on_error="skip").labels.tolist() == [0, -1, 2]


def test_rot_after_indexing_is_caught_on_delivery(monkeypatch):
    monkeypatch.setattr(record_index, "file_version", lambda _: 0)
    _, offsets = raw(labelled=True)
    imfeed.load(FILE, "train")
    flip_byte(FILE, offsets[2] + 100)
    with pytest.raises(imfeed.DataError, match=r"record 2 at .*CRC"):
        list(imfeed.Loader(imfeed.load(FILE, "train"), 3))


@pytest.mark.parametrize("kept", [5, 14, 100, -1])
def test_a_cut_tail_is_an_error_unless_skipped(kept):
    images, offsets = raw()
    FILE.write_bytes(FILE.read_bytes()[: offsets[2] + kept if kept > 0 else kept])
    problem = f"{FILE}, record 2 at offset {offsets[2]}: the file is truncated"
    with pytest.raises(imfeed.DataError, match=problem):
        imfeed.load(FILE, "train")
    with pytest.warns(imfeed.DataWarning, match=problem):
        assert_holds(imfeed.load(FILE, "train", on_error="skip"), images[:2])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<!DOCTYPE html><html>", "is an HTML page"),
        (bytes(range(50)), "is not a TFRecord file"),
        (frame(b"\xff plain text"), "not tf.train.Example"),
        (frame(bytes(99))[:50], "record 0 at offset 0: the file is truncated"),
        (b"\xff" * 8 + masked_crc(b"\xff" * 8) + bytes(9), "record 0 at offset 0: the file is truncated"),
    ],
)
def test_other_content_is_refused_with_its_cause(content, cause):
    FILE.write_bytes(content)
    with pytest.raises(imfeed.DataError, match=cause):
        imfeed.load(FILE, "train")


def test_malformed_messages_with_good_crcs_give_their_own_bytes_or_an_error():
    rng = np.random.default_rng(0)
    valid = example({"shape": [2, 2, 1], "img": b"abcd", "note": [0.5, 2.0]})
    payloads = [valid]
    for _ in range(1500):
        mutant = bytearray(valid[: rng.choice([len(valid), rng.integers(1, len(valid))], p=[0.9, 0.1])])
        mutant[rng.integers(len(mutant))] = rng.choice([rng.integers(256), 0xFF, 0x0A, 0])
        payloads.append(bytes(mutant))
    write_records(FILE, payloads)
    dataset, outcomes = imfeed.load(FILE, "train", on_error="skip"), set()
    for position, payload in enumerate(payloads):
        try:
            pixels = dataset[position][0].tobytes()
        except imfeed.DataError:
            outcomes.add("refused")
        else:
            assert len(pixels) == 4
            assert field(1, pixels) in payload
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


def test_a_shape_is_needed_and_must_fit():
    images, _ = raw("a.tfrecords")
    with pytest.raises(imfeed.DataError, match=r"144 raw bytes, and neither.*shape=\(12, 12, 1\)"):
        imfeed.load("a.tfrecords", "train")
    with pytest.raises(imfeed.DataError, match="144 raw bytes, and these do not fit 6×6×3, which takes 108"):
        imfeed.load("a.tfrecords", "train", shape=(6, 6, 3))
    with pytest.raises(ValueError, match="shape must be"):
        imfeed.load("a.tfrecords", shape=(3, 6, 8))
    assert_holds(imfeed.load("a.tfrecords", "train", shape=(6, 8)), images)


def test_a_records_own_shape_beats_the_name_and_refuses_a_swap():
    images = noise(2, 8, 6, 3)
    sides = {"height": 8, "width": 6, "depth": 3}
    write_records(FILE, [{"image_raw": image.tobytes(), **sides, "label": 4} for image in images])
    assert_holds(imfeed.load(FILE, "train"), images, [4, 4])
    with pytest.raises(imfeed.DataError, match=re.escape("are 8×6×3, which is not shape=(6, 8, 3)")):
        imfeed.load(FILE, "train", shape=(6, 8, 3))


def test_raw_records_may_differ_in_size():
    images = [noise(5, 7, 3), noise(9, 5, 3)]
    write_records(FILE, [{"img": image.tobytes(), "shape": image.shape} for image in images])
    dataset = imfeed.load(FILE, "train")
    assert (dataset.shape, dataset.take(1).shape) == (None, (5, 7, 3))
    loader = imfeed.Loader(dataset, 2, transforms=[imfeed.transforms.CenterCrop(5)], dtype="uint8")
    for _ in range(2):
        np.testing.assert_array_equal(everything(loader), [images[0][:, 1:6], images[1][2:7]])


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ({"img": bytes(143)}, "do not fit"),
        ({"img": bytes(48)}, "has 1 channels"),
        ({"x": 1}, "does not hold one image"),
    ],
)
def test_an_odd_record_is_named(odd, cause):
    offsets = write_records(FILE, [{"img": bytes(144)}, odd])
    with pytest.raises(imfeed.DataError, match=f"record 1 at offset {offsets[1]}: .*{cause}"):
        imfeed.load(FILE, "train")
    with pytest.raises(imfeed.DataError, match="record 1 at"):
        imfeed.load(FILE, "train", on_error="skip")._reader.read(np.array([1]))


def test_float_bytes_are_not_taken_for_rgba():
    write_records(FILE, [{"img": (noise(6, 8) / 255).astype("<f4").tobytes()}])
    with pytest.raises(imfeed.DataError, match="look like float32"):
        imfeed.load(FILE, "train")


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("convert", [lambda image: image / 255, lambda image: image * 1.0, lambda image: image])
def test_lists_of_numbers_are_pixels_on_one_scale(convert, packed):
    images = noise(40, 6, 8, 1)
    images[:30] %= 2  # on 0..255, these alone would look like images on 0..1
    write_records(FILE, [{"image": convert(image), "label": 1.0} for image in images], packed)
    assert_holds(pickle.loads(pickle.dumps(imfeed.load(FILE, "train"))), images, [1] * 40)


def test_inexact_floats_need_quantize():
    values = np.random.default_rng(0).random((2, 6, 8, 3), np.float32)
    write_records(FILE, [{"image": image} for image in values])
    with pytest.raises(imfeed.DataError, match=r"record 0 at offset 0: .*quantize=True"):
        imfeed.load(FILE, "train")
    assert_holds(imfeed.load(FILE, "train", quantize=True), np.rint(values * 255).astype(np.uint8))


def test_progan_files_are_resolutions_not_shards():
    sizes = {level: noise(3, 2**level, 2**level, 3) for level in (2, 3)}
    for level, images in sizes.items():
        planes = images.transpose(0, 3, 1, 2)
        write_records(Path(f"p/p-r0{level}.tfrecords"), [{"shape": x.shape, "data": x.tobytes()} for x in planes])
    with open("p/p-rxx.labels", "wb") as file:
        np.save(file, np.eye(4, dtype=np.float32)[[3, 0, 1]])
    assert_holds(imfeed.load("p", "train"), sizes[3], [3, 0, 1])
    assert_holds(imfeed.load("p/*.tfrecords", "train", shape=(4, 4, 3)), sizes[2], [3, 0, 1])
    assert_holds(imfeed.load("p/p-r02.tfrecords", "train"), sizes[2], [3, 0, 1])
    with pytest.raises(ValueError, match=re.escape("sides of [4, 8]")):
        imfeed.load("p", shape=(16, 16, 3))


def test_inception_shards_have_no_suffix_and_mixed_images():
    colour, grey = noise(5, 7, 3), noise(6, 4)
    for name, image in (("train-00000-of-00001", colour), ("validation-00000-of-00001", grey)):
        record = {"image/encoded": encoded(image), "image/height": len(image), "image/class/label": 1000}
        write_records(Path("net", name), [record | {"image/format": b"JPEG"}])
    data = imfeed.load("net")
    assert_holds(data["train"], colour[None], [1000])
    assert_holds(data["valid"], np.stack([grey] * 3, axis=-1)[None], [1000])
    assert imfeed.load("net", "valid", channels=1).shape == (6, 4, 1)


def test_tfds_folders_give_names_columns_and_counts():
    images = noise(2, 4, 4, 3)
    records = [{"image": encoded(x), "label": i, "coarse_label": 7 + i, "id": b"a"} for i, x in enumerate(images)]
    for split in ("train", "test_b"):
        write_records(Path(f"pets/1.0.0/pets-{split}.tfrecord-00000-of-00001"), records)
    splits = [{"name": "train", "shardLengths": ["2"]}, {"name": "test_b", "shardLengths": ["3"]}]
    Path("pets/1.0.0/dataset_info.json").write_text(json.dumps({"splits": splits}))
    Path("pets/1.0.0/label.labels.txt").write_text("cat\ndog\n")
    data = imfeed.load("pets")
    train = pickle.loads(pickle.dumps(data["train"]))
    assert_holds(train, images, [0, 1])
    assert (train.classes, train.columns["coarse_label"].tolist()) == (["cat", "dog"], [7, 8])
    assert imfeed.load("pets", "train", label_key="coarse_label").labels.tolist() == [7, 8]
    with pytest.raises(imfeed.DataError, match=r"holds 2 records, but dataset_info\.json promises 3"):
        data["test_b"]


def test_bad_encoded_records_are_named():
    png = encoded(noise(8, 8, 3))
    offsets = write_records(FILE, [{"image": png}, {"image": png[:80]}, {"image": png}])
    flip_byte(FILE, offsets[2] + 100)
    dataset = imfeed.load(FILE, "train")
    with pytest.raises(imfeed.DataError, match=f"record 1 at offset {offsets[1]} cannot be decoded"):
        dataset[1]
    with pytest.raises(imfeed.DataError, match=r"record 2 at .*CRC"):
        dataset[2]
    with pytest.raises(imfeed.DataError, match="encoded images of 8×8, which is not shape"):
        imfeed.load(FILE, "train", shape=(4, 4, 3))


def test_labels_may_be_names_one_hot_rows_or_absent():
    for name, labels in (("train", [b"dog", b"ant", b"cat"]), ("test", [b"dog"])):
        write_records(Path(f"d/{name}_6x8.tfrecords"), [{"img": bytes(48), "label": label} for label in labels])
    test = imfeed.load("d", "test")
    assert (test.labels.tolist(), test.classes) == ([2], ["ant", "cat", "dog"])
    write_records(FILE, [{"img": bytes(48), "label": [0, 0, 1]}, {"img": bytes(48)}])
    assert imfeed.load(FILE, "train").labels.tolist() == [2, -1]
    write_records(FILE, [{"img": bytes(48), "label": 0.5}])
    with pytest.raises(imfeed.DataError, match=r"'label' in .* record 0 at offset 0 is 0\.5"):
        imfeed.load(FILE, "train")


def test_keys_can_be_chosen():
    first, second = noise(2, 6, 8, 3)
    write_records(FILE, [{"left": first.tobytes(), "right": second.tobytes(), "kind": 3}])
    with pytest.raises(imfeed.DataError, match=r"several features that could be images \(left, right\)"):
        imfeed.load(FILE, "train")
    with pytest.raises(imfeed.DataError, match="Did you mean 'right'"):
        imfeed.load(FILE, "train", image_key="rigth")
    assert_holds(imfeed.load(FILE, "train", image_key="right", label_key="kind"), second[None], [3])


def test_of_two_entries_with_one_key_the_last_counts():
    images = noise(2, 6, 8, 3)
    entries = [field(1, field(2, feature(image.tobytes())) + field(1, b"img")) for image in images]
    write_records(FILE, [field(1, b"".join(entries))])
    assert_holds(imfeed.load(FILE, "train"), images[1:])


def test_the_index_is_built_once_and_follows_the_file(monkeypatch):
    builds, build = [], record_index._build
    monkeypatch.setattr(record_index, "_build", lambda *arguments: builds.append(1) or build(*arguments))
    images, _ = raw()
    for _ in range(2):
        assert_holds(imfeed.load(FILE, "train"), images)
    assert len(builds) == 1
    images, _ = raw(count=50, seed=1)
    assert_holds(imfeed.load(FILE, "train"), images)
    assert os.listdir() == [FILE.name]
    (entry,) = cache_folder().glob("index-*")
    flip_byte(entry, 6)
    assert_holds(imfeed.load(FILE, "train"), images)


def test_an_unwritable_cache_only_costs_time():
    images, _ = raw()
    cache_folder().touch()
    assert_holds(imfeed.load(FILE, "train"), images)


def test_a_data_set_pickles_without_its_pixels_and_survives_fork():
    images, _ = raw(count=100)
    state = pickle.dumps(imfeed.load(FILE, "train"))
    assert images[0].tobytes() not in state
    code = """
        import os, pickle, sys, imfeed
        loader = imfeed.Loader(pickle.loads(bytes.fromhex(sys.argv[1])), 10, dtype="uint8")
        next(iter(loader))
        if not os.fork():
            print(sum(int(images.sum()) for images, _ in loader), flush=True)
            os._exit(0)
        os.wait()
    """
    assert int(run_python(code, state.hex())) == images.sum()


def test_more_shards_than_the_limit_on_open_files():
    for shard in range(100):
        raw(f"d/a_6x8-{shard:05}-of-00100", 1)
    code = """
        import resource, imfeed
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        print(len(imfeed.load("./d", "train").arrays()[0]))
    """
    assert int(run_python(code)) == 100


@pytest.mark.parametrize("instruction", [True, False])
def test_crcs_of_every_length_and_alignment_are_checked_on_any_processor(instruction, monkeypatch):
    monkeypatch.setattr(native, "has_crc_instruction", lambda: instruction)
    lengths = np.arange(41)
    offsets = np.array(write_records(FILE, [noise(length).tobytes() for length in lengths]))
    data = np.fromfile(FILE, np.uint8)
    data[(offsets + 11 + lengths)[1::2]] ^= 0x80
    assert are_valid(data, offsets, lengths).tolist() == (lengths % 2 == 0).tolist()


@pytest.mark.filterwarnings("ignore:1 corrupt records")
def test_a_skipped_record_gets_a_stand_in_with_its_own_label_after_pickling_too():
    images, offsets = raw(count=5, labelled=True)
    flip_byte(FILE, offsets[3] + 100)
    dataset = pickle.loads(pickle.dumps(imfeed.load(FILE, "train", on_error="skip")))
    loader = imfeed.Loader(dataset, 5, dtype="uint8", fields=("image", "label", "mask"))
    with pytest.warns(imfeed.DataWarning, match="Skipped.*record 3 at"):
        (batch,) = loader
    assert batch.mask.tolist() == [True, True, True, False, True]
    np.testing.assert_array_equal(batch.image, images[batch.label])
    loader.load_state_dict(loader.state_dict())
    assert list(loader.skipped) == [3]


def pack_noise(path, labels=None, classes=None, channels=3, **options):
    images = noise(2, 4, 4, channels)
    imfeed.pack(imfeed.from_arrays(images, labels, classes=classes), path, **options)
    return images


def test_files_that_contradict_each_other_are_not_joined():
    pack_noise("classes/a.tfrecords", [0, 1], ["cat", "dog"])
    pack_noise("classes/b.tfrecords", [0, 1], ["dog", "emu"])
    pack_noise("encodings/a.tfrecords")
    pack_noise("encodings/b.tfrecords", encoding="png")
    for name, key in (("a", "label"), ("b", "target")):
        write_records(Path(f"keys/{name}.tfrecords"), [{"img": bytes(4), "shape": [2, 2], key: 1}])
    for name, column in (("a", np.uint8([1, 2])), ("b", np.int64([300, 400]))):
        np.savez("c.npz", images=noise(2, 4, 4, 3), labels=[0, 1], age=column)
        imfeed.pack(imfeed.load("c.npz", "train"), f"columns/{name}.tfrecords")
    causes = {"classes": "classes differ", "encodings": "as png", "keys": "under 'target'", "columns": "column 'age'"}
    for folder, cause in causes.items():
        with pytest.raises(imfeed.DataError, match=rf"a\.tfrecords and .*b\.tfrecords seem to be different.*{cause}"):
            imfeed.load(folder, "train")


def test_labels_classes_and_colour_that_only_a_later_file_has_are_kept():
    grey = pack_noise("set/0.tfrecords", channels=1, encoding="png")
    colour = pack_noise("set/1.tfrecords", [1, 0], ["cat", "dog"], encoding="png")
    data = imfeed.load("set", "train")
    assert (data.labels.tolist(), data.classes) == ([-1, -1, 1, 0], ["cat", "dog"])
    assert np.array_equal(data.arrays()[0], np.concatenate([grey.repeat(3, axis=3), colour]))


@pytest.mark.parametrize("form", ["set/{}.tfrecords", "set/{}/part.tfrecords"])
def test_eval_beside_test_is_not_joined_into_one_split(form):
    for split in ("train", "eval", "test"):
        pack_noise(form.format(split))
    for source in ("set", form.format("*")):
        assert len(imfeed.load(source, "train")) == 2
        with pytest.raises(imfeed.DataError, match=r"eval.* and .*test.* stand for the split 'test'"):
            imfeed.load(source, "test")


@pytest.mark.parametrize("form", ["set/{}/part_6x8.tfrecords", "set/{}/more/part_6x8.tfrecords"])
def test_every_one_of_many_sub_folders_is_read(form):
    for number in range(70):
        raw(form.format(number), count=1)
    assert len(imfeed.load("set", "train")) == 70


@pytest.mark.parametrize(("form", "source"), [("set/train-0000{}-of-00003", "set/*"), ("set/part{}", "set")])
def test_a_shard_whose_start_is_spoiled_is_not_left_out(form, source):
    for number in range(3):
        raw(form.format(number))
    flip_byte(Path(form.format(1)), 0)
    with pytest.raises(imfeed.DataError, match=Path(form.format(1)).name):
        imfeed.load(source, "train", shape=(6, 8, 3))


def test_the_name_that_shards_were_packed_under_leads_to_them():
    pack_noise("a.tfrecords", shards=2)
    with pytest.raises(FileNotFoundError, match=r"Open them as 'a\.tfrecords-\*'"):
        imfeed.load("a.tfrecords")


def test_shrunk_raw_records_are_cached_once_for_each_shape():
    raw("a.tfrecords")

    def entry(shape):
        assert imfeed.load("a.tfrecords", "train", shape=shape).cache(4).shape == (shape[0] // 2, shape[1] // 2, 3)
        return list(cache_folder().glob("decoded-*"))

    assert entry((6, 8, 3)) == entry((6, 8, 3)) != entry((8, 6, 3))


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_cache_of_only_skipped_records_keeps_their_shape():
    _, offsets = raw()
    flip_byte(FILE, offsets[0] + 50)
    assert imfeed.load(FILE, "train", on_error="skip").take(1).cache(4).shape == (3, 4, 3)


def test_a_huge_compressed_file_is_not_unpacked_in_memory(monkeypatch):
    images, _ = raw()
    packed = Path(f"{FILE}.gz")
    packed.write_bytes(gzip.compress(FILE.read_bytes()))
    monkeypatch.setenv("IMFEED_HOME", str(FILE / "home"))
    monkeypatch.setattr("imfeed.io.storage.compressed._SMALL", 0)
    assert np.array_equal(imfeed.load(packed, "train").arrays()[0], images)
    monkeypatch.setattr("imfeed.io.storage.compressed._MOST_IN_MEMORY", FILE.stat().st_size - 1)
    with pytest.raises(OSError, match=r"\.gz unpacks to over .* Set IMFEED_HOME"):
        imfeed.load(packed, "train")


def test_labels_stored_as_raw_bytes_are_not_taken_for_class_names():
    write_records(FILE, [{"img": bytes(48), "label": np.int64(label).tobytes()} for label in (3, 1)])
    with pytest.warns(imfeed.DataWarning, match="raw bytes of an unknown type under 'label'"):
        data = imfeed.load(FILE, "train")
    assert (data.labels, data.classes) == (None, None)


@pytest.mark.parametrize(
    ("key", "first", "later", "options"),
    [
        ("label", {}, (1, 0), {}),
        ("image/class/label", {"image/class/label": []}, (1, 0), {}),
        ("y", {}, ([0, 1], [1, 0]), {}),
        ("class", {}, (b"dog", b"cat"), {}),
        ("kind", {}, (1, 0), {"label_key": "kind"}),
    ],
)
def test_labels_that_only_later_records_have_are_kept(key, first, later, options):
    blank = {"img": bytes(48)}
    write_records(FILE, [blank | first] * 120 + [blank | {key: label} for label in later] + [blank])
    for _ in range(2):  # the second time from the cache
        assert imfeed.load(FILE, "train", **options).labels.tolist() == [-1] * 120 + [1, 0, -1]
    with pytest.raises(imfeed.DataError, match="no feature 'absent' for label_key="):
        imfeed.load(FILE, "train", label_key="absent")


TINY = {"image": bytes(range(4)), "shape": (2, 2, 1)}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dataset_info.json", '{"splits": [{"name": 1}]}'),
        ("dataset_info.json", '{"splits": [{"name": "train", "shardLengths": [Infinity]}]}'),
        ("features.json", '{"featuresDict": {"features": {"label": {"classLabel": {"numClasses": Infinity}}}}}'),
    ],
)
def test_shards_do_without_a_description_that_makes_no_sense(tmp_path, name, text):
    write_records(tmp_path / "a-train.tfrecord-00000-of-00001", [TINY | {"label": 1}])
    (tmp_path / name).write_text(text)
    ((image, label),) = imfeed.load(tmp_path, "train")
    assert (image.tobytes(), label) == (TINY["image"], 1)


@pytest.mark.parametrize(("count", "classes"), [(3, ["0", "1", "2"]), ((1 << 22) + 1, None)])
def test_unnamed_tfds_classes_are_numbered_up_to_the_limit(tmp_path, count, classes):
    write_records(tmp_path / "a-train.tfrecord-00000-of-00001", [TINY | {"label": 1}])
    features = {"label": {"classLabel": {"numClasses": str(count)}}}
    (tmp_path / "features.json").write_text(json.dumps({"featuresDict": {"features": features}}))
    assert imfeed.load(tmp_path, "train").classes == classes


def test_progan_labels_with_a_broken_header_are_damage(tmp_path):
    write_records(tmp_path / "a-r01.tfrecords", [TINY])
    (tmp_path / "a-rxx.labels").write_bytes(b"\x93NUMPY\1\0\2\0{\n")
    with pytest.raises(imfeed.DataError, match=r"a-rxx\.labels.*damaged"):
        imfeed.load(tmp_path, "train")


def test_one_wide_label_cannot_ask_for_a_vast_index(tmp_path, monkeypatch):
    monkeypatch.setattr(record_index, "_SPARE_BYTES", 0)
    write_records(tmp_path / "a.tfrecord", [TINY | {"label": np.zeros(3000, int)}, *[b""] * 100])
    with pytest.raises(imfeed.DataError, match="3,000 values under 'label'"):
        imfeed.load(tmp_path / "a.tfrecord", "train")


@pytest.mark.parametrize("notes", [{"imfeed/version": np.inf}, {"imfeed/version": 1, "imfeed/columns": b"[" * 9000}])
def test_notes_that_pack_did_not_write_are_refused(tmp_path, notes):
    write_records(tmp_path / "a.tfrecord", [TINY | notes])
    with pytest.raises(imfeed.DataError, match="imfeed did not write"):
        imfeed.load(tmp_path / "a.tfrecord", "train")


@pytest.mark.parametrize("stored", [np.ndarray.tobytes, np.ravel])
def test_planes_are_never_read_as_pixels_unasked(stored):
    images = ((noise(3, 16, 16, 3) // 32).cumsum(axis=1).cumsum(axis=2) // 8).astype(np.uint8)
    write_records(Path("a.tfrecords"), [{"img": stored(image.transpose(2, 0, 1))} for image in images])
    with pytest.raises(imfeed.DataError, match=r'shape=\(16, 16, 3\).*layout="NCHW"'):
        imfeed.load("a.tfrecords", "train")
    with pytest.raises(imfeed.DataError, match=r'a\.tfrecords.*scrambled.*layout="NCHW"'):
        imfeed.load("a.tfrecords", "train", shape=(16, 16, 3))
    found = imfeed.load("a.tfrecords", "train", shape=(16, 16, 3), layout="NCHW").arrays()[0]
    np.testing.assert_array_equal(found, images)


def test_no_shape_is_suggested_for_the_bytes_of_floats():
    write_records(Path("a.tfrecords"), [{"img": (noise(28, 28) / np.float32(255)).tobytes()}])
    with pytest.raises(imfeed.DataError, match="wider than 8 bits") as caught:
        imfeed.load("a.tfrecords", "train")
    assert "56" not in str(caught.value)


@pytest.mark.parametrize(("label_type", "labels"), [(None, [1, 0]), ("tags", [[0, 1], [1, 0]])])
def test_names_are_decoded_as_asked(label_type, labels):
    image = encoded(noise(6, 8, 3))
    write_records(FILE, [{"image": image, "label": name.encode("cp1250")} for name in ("žába", "ant")])
    data = imfeed.load(FILE, "train", text_encoding="cp1250", label_type=label_type)
    assert (data.classes, data.labels.tolist()) == (["ant", "žába"], labels)
