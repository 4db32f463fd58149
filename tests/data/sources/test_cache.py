import os
import pickle
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T
from imfeed.data.sources import blob_decoding
from imfeed.io.storage import cache
from imfeed.io.storage.cache import cache_folder

from image_files import assert_images, half_a_jpeg, write_images
from support import assert_same_batches, finish, noise, numbered, real, start_python, write
from tfrecords import flip_byte


@pytest.fixture
def pixels(tmp_path):
    """Twelve images of different sizes, in two classes."""
    written = {}
    for number in range(12):
        written |= write_images(tmp_path, [f"{number // 6}/{number:02}.png"], (8 + number, 30 - number, 3), number)
    return list(written.values())


@pytest.fixture
def decodes(monkeypatch):
    """Grows by one with every image that is decoded."""
    calls, decode = [], blob_decoding.decode
    monkeypatch.setattr(blob_decoding, "decode", lambda *given, **named: calls.append(1) or decode(*given, **named))
    return calls


def entries():
    return sorted(cache_folder().glob("decoded-*"))


def batches(dataset):
    transforms = [T.RandomCrop(8), T.RandomHorizontalFlip()]
    return imfeed.Loader(dataset, 5, transforms=transforms, shuffle=True, fields=("image", "label", "id", "mask"))


def test_cold_and_warm_give_the_same_pixels_from_one_decoding(tmp_path, pixels, decodes):
    for _ in range(2):
        cached = imfeed.load(tmp_path, "train").cache()
        assert_images(cached, pixels)
        assert len(decodes) == 12
    assert cached._reader.is_ready(cached._ids)
    assert (cached.shape, cached.classes, cached.labels.tolist()) == (None, ["0", "1"], [0] * 6 + [1] * 6)
    assert cached.cache()._reader is cached._reader


def test_batches_and_saved_states_carry_over(tmp_path, pixels):
    dataset = imfeed.load(tmp_path, "train").split(3)[0]
    assert_same_batches(batches(dataset.cache()), batches(dataset))
    assert dataset.cache().stats() == dataset.stats()
    plain, cached = batches(dataset), batches(dataset.cache())
    next(iter(plain))
    cached.load_state_dict(plain.state_dict())
    assert_same_batches(cached, [plain.batch(0, 1)])


def test_a_view_decodes_only_its_own_samples(tmp_path, pixels, decodes):
    dataset = imfeed.load(tmp_path, "train")
    cached = dataset.subset([7, 2, 7]).cache()
    assert_images(cached, [pixels[7], pixels[2], pixels[7]])
    assert cached.take(1).shape == pixels[7].shape
    batches(cached).state_dict()
    assert len(decodes) == 2
    dataset.cache()
    decodes.clear()
    assert_images(dataset.subset([3, 1]).cache(), [pixels[3], pixels[1]])
    assert not decodes


def test_joined_sets_and_columns(tmp_path, pixels, decodes):
    faces = imfeed.load(real("celeba/annotated-layout"))
    joined = imfeed.concat([faces["train"], faces["test"]])
    cached = joined.cache()
    assert joined.cache().shape == (218, 178, 3)
    assert len(entries()) == 1
    np.testing.assert_array_equal(cached.columns["landmarks"], joined.columns["landmarks"])
    np.testing.assert_array_equal(cached.arrays()[0], joined.arrays()[0])
    halves = [imfeed.load(tmp_path, "train").subset(part).cache() for part in (slice(6, 12), slice(0, 1))]
    assert_images(imfeed.concat(halves), pixels[6:] + pixels[:1])


def test_max_side_shrinks_only_larger_images(tmp_path, pixels):
    dataset = imfeed.load(tmp_path, "train")
    cached = dataset.cache(max_side=20)
    assert cached[0][0].shape == (5, 20, 3)
    np.testing.assert_array_equal(cached[0][0], Image.fromarray(pixels[0]).resize((20, 5), Image.Resampling.BILINEAR))
    assert_images(cached.subset([10, 11]), pixels[10:])
    assert cached._fingerprint != dataset._fingerprint
    assert_images(dataset.cache(), pixels)
    with pytest.raises(ValueError, match="max_side must be at least 1"):
        dataset.cache(0)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_stored_pixels_are_copied_only_to_shrink_them(channels):
    dataset = numbered(3, size=8, channels=channels)
    assert dataset.cache()._reader is dataset.cache(8)._reader is dataset._reader
    assert len(dataset.take(0).cache(4)) == 0
    assert not entries()
    planes = np.moveaxis(dataset[2][0], 2, 0)
    expected = [Image.fromarray(plane).resize((4, 4), Image.Resampling.BILINEAR) for plane in planes]
    assert_images(dataset.cache(4).subset([2]), [np.dstack(expected)])


def test_raw_records_are_checked_rather_than_copied():
    dataset = imfeed.load(real("tfrecord/celeba_64x64.tfrecords"), "train").cache()
    assert dataset._reader.is_ready(dataset._ids)
    assert not entries()


def test_encoded_records_are_decoded_once(decodes):
    expected = imfeed.load(real("tfrecord/cifar10-png"), "test").arrays()[0]
    for count in (128, 0):
        decodes.clear()
        assert_images(imfeed.load(real("tfrecord/cifar10-png"), "test").cache(), expected)
        assert len(decodes) == count


def test_a_sequence_is_never_served_stale():
    items = [(noise(4, 4, 3, seed=number), number) for number in range(40)]
    imfeed.from_sequence(items).cache()
    items[1] = noise(4, 4, 3, seed=99), 1
    cached = imfeed.from_sequence(items).cache()
    assert_images(cached, [image for image, _ in items])
    assert (cached.labels.tolist(), len(entries())) == (list(range(40)), 1)


def test_changed_added_and_removed_files_are_noticed(tmp_path):
    images = write_images(tmp_path, ["1.png", "2.png", "3.png"])
    dataset = imfeed.load(tmp_path, "train")
    before, old = dataset.cache(), list(images.values())
    status = (tmp_path / "2.png").stat()
    images |= write_images(tmp_path, ["2.png"], seed=50)
    os.utime(tmp_path / "2.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_images(dataset.cache(), images.values())
    images |= write_images(tmp_path, ["4.png"], seed=60)
    (tmp_path / "1.png").unlink()
    assert_images(imfeed.load(tmp_path, "train").cache(), list(images.values())[1:])
    assert len(entries()) == 1
    assert_images(before, old)


def test_options_get_caches_of_their_own(tmp_path, pixels):
    assert [imfeed.load(tmp_path, "train", channels=n).cache()[0][0].shape[2] for n in (3, 1, 4)] == [3, 1, 4]


@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda content: content[9:], lambda _: b""])
def test_a_damaged_entry_is_made_again(tmp_path, pixels, damage):
    imfeed.load(tmp_path, "train").cache()
    entries()[0].write_bytes(damage(entries()[0].read_bytes()))
    assert_images(imfeed.load(tmp_path, "train").cache(), pixels)


def test_free_space_is_checked_before_anything_is_decoded(tmp_path, pixels, decodes, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OSError, match=r"MB are needed.*IMFEED_HOME.*max_side"):
        imfeed.load(tmp_path, "train").cache()
    assert not decodes
    assert not entries()


@pytest.mark.filterwarnings("ignore:Skipped a sample")
def test_bad_files_behave_as_without_the_cache(tmp_path, pixels):
    bad = write(tmp_path / "0/03.png", half_a_jpeg())
    write(tmp_path / "1/07.png", b"")
    for _ in range(2):
        with pytest.raises(imfeed.DataError, match=str(bad)):
            imfeed.load(tmp_path, "train").cache()
        with pytest.warns(imfeed.DataWarning, match="Skipped") as reports:
            cached = imfeed.load(tmp_path, "train", on_error="skip").cache()
        assert len(reports) == 2
        loader = batches(cached)
        assert_same_batches(loader, batches(imfeed.load(tmp_path, "train", on_error="skip")))
        assert sorted(loader.skipped) == [3, 7]
    with pytest.raises(imfeed.DataError, match=str(bad)):
        cached[3]


def test_a_pickle_holds_no_pixels_and_outlives_the_entry(tmp_path):
    images = list(write_images(tmp_path, ["1.png", "2.png", "3.png"], shape=(100, 100, 3)).values())
    pickled = pickle.dumps(imfeed.load(tmp_path, "train").subset([2, 0]).cache())
    assert len(pickled) < 10_000
    for _ in range(2):
        assert_images(pickle.loads(pickled), [images[2], images[0]])
        entries()[0].unlink()


BUILD = """
    import os, signal, sys, time, imfeed
    from imfeed.data.sources import blob_decoding

    def slowly(*given, decode=blob_decoding.decode, **named):
        if sys.argv[2] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.02)
        print("decoded")
        return decode(*given, **named)

    blob_decoding.decode = slowly
    print(sum(int(image.sum()) for image, _ in imfeed.load(sys.argv[1], "train").cache()))
"""


def test_after_a_kill_two_processes_build_it_once(tmp_path, pixels):
    assert finish(start_python(BUILD, tmp_path, "kill"))[0] == -signal.SIGKILL
    assert (len(list(cache_folder().glob(".*.partial"))), entries()) == (1, [])
    outputs = [finish(process)[1] for process in [start_python(BUILD, tmp_path, "build") for _ in range(2)]]
    assert sorted(output.count("decoded") for output in outputs) == [0, 12]
    assert {output.split()[-1] for output in outputs} == {str(sum(int(image.sum()) for image in pixels))}
    assert not list(cache_folder().glob(".*.partial"))


@pytest.mark.parametrize("kept", ["in memory", "in a file", "in a compressed file"])
def test_shrunk_arrays_are_built_once_and_again_after_a_change(tmp_path, kept):
    def opened():
        if kept == "in memory":
            return [imfeed.from_arrays(images.copy()) for images in arrays]
        return imfeed.load(tmp_path / "x.npz").values()

    def built():
        for dataset, images in zip(opened(), arrays, strict=True):
            halves = (Image.fromarray(image).resize((4, 4), Image.Resampling.BILINEAR) for image in images)
            assert_images(dataset.cache(4), map(np.asarray, halves))
        return {(path.name, path.stat().st_mtime_ns) for path in cache_folder().glob("decoded-*")}

    arrays, save = noise(2, 40, 8, 8, 3), np.savez_compressed if "compressed" in kept else np.savez
    save(tmp_path / "x.npz", x_train=arrays[0], x_test=arrays[1])
    first = built()
    assert (len(first), built()) == (2, first)
    arrays[0, 17] = 0
    save(tmp_path / "x.npz", x_train=arrays[0], x_test=arrays[1])
    assert len(built()) == 2


@pytest.mark.parametrize("at", [0, 100])
def test_a_flipped_bit_in_cached_pixels_is_noticed(tmp_path, pixels, at):
    imfeed.load(tmp_path, "train").cache()
    flip_byte(entries()[0], at)
    assert_images(imfeed.load(tmp_path, "train").cache(), pixels)


@pytest.mark.parametrize("bulky", [False, True])
def test_only_the_middle_of_a_bulky_entry_goes_unchecked(monkeypatch, bulky):
    monkeypatch.setattr(cache, "_CHECKED_OF_BULK", 4)
    path = cache.cached("kind", "subject", 1, lambda file: {"size": file.write(bytes(10))}, bulky=bulky).file.path
    unnoticed = []
    for at in range(len(path.read_bytes()) - 20):  # up to the footer's own numbers
        flip_byte(path, at)
        unnoticed += [at] * bool(cache.read_entry(path))
        flip_byte(path, at)
    assert unnoticed == [4, 5] * bulky


@pytest.mark.parametrize(
    ("column", "added"),
    [(0, 1), (2, 1 << 62)],
    ids=["an id beyond the data set", "a height whose product with the width wraps round to the true one"],
)
def test_rows_that_no_checksum_covers_are_checked(tmp_path, monkeypatch, column, added):
    monkeypatch.setattr(cache, "_checksum", lambda *_: 0)
    images = write_images(tmp_path, ["0.png", "1.png"], (4, 4, 3)).values()
    imfeed.load(tmp_path, "train").cache()
    valid = entries()[0].read_bytes()
    damaged = bytearray(valid)
    np.frombuffer(damaged, np.int64, 12, offset=2 * 4 * 4 * 3)[6 + column] += added
    entries()[0].write_bytes(damaged)
    cached = imfeed.load(tmp_path, "train").cache()
    assert entries()[0].read_bytes() == valid
    assert_images(cached, images)
