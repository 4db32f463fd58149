"""The entries under IMFEED_HOME. An input is a mask that flips an entry's bits, and its length is the entry's."""

import shutil
from functools import partial
from unittest import mock

import numpy as np

import imfeed
from fuzz.targets.files import FOLDERS, SAMPLES, csv_cases
from fuzz.targets.packing import as_tar, as_zip, members
from fuzz.targets.records import framed, messages
from fuzz.trials import Case, read_all
from imfeed import transforms as T
from imfeed.io.storage import cache
from imfeed.io.storage.record_log import _HEADER_BYTES

from image_files import encoded, write_images
from support import noise, write


def _damage(read, entries, entry, path):
    mask = np.frombuffer(path.read_bytes(), np.uint8)
    for other, content in entries.items():
        write(other, content)
    write(entry, (np.resize(np.frombuffer(entries[entry], np.uint8), len(mask)) ^ mask).tobytes())
    return read()


def _gives_the_same(damage, expected, path, _):
    assert damage(path) == expected, "A damaged entry changed the data."


def _stays_in_bounds(damage, checksum, path, _):
    """Damage that no checksum sees may spoil pixels, but must never reach a kernel's addresses."""
    with mock.patch.object(cache, "_checksum", return_value=checksum):
        damage(path)


def cache_cases(folder):
    raw = {"image": noise(4, 5, 3).tobytes(), "shape": (4, 5, 3), "label": 1}
    write_images(folder / "many", [f"{number}.png" for number in range(17)], (1, 2))
    table = next(csv_cases(folder)).files["a.csv"]
    for source, max_side in (
        (write(folder / "a.tfrecord", framed(messages(raw))), None),
        (write(folder / "b.tfrecord", framed(messages(raw))), 3),
        (write(folder / "a.zip", as_zip(members(FOLDERS))), None),
        (write(folder / "a-000.tar.gz", as_tar(members(SAMPLES))), None),
        (write(folder / "a.csv", table), None),
        (folder / "many", None),
    ):

        def read(source=source, max_side=max_side):
            return read_all(imfeed.load(source, "train").cache(max_side))

        shutil.rmtree(cache.cache_folder(), ignore_errors=True)
        expected = read()
        entries = {path: path.read_bytes() for path in sorted(cache.cache_folder().glob("[!.]*"))}
        for entry, content in entries.items():
            damage, seed = partial(_damage, read, entries, entry), {"mask": bytes(len(content))}
            yield Case(seed, partial(_gives_the_same, damage, expected), allows=lambda _: False)
            checksum = cache._FOOTER.unpack(content[-cache._FOOTER.size :])[3]
            yield Case(seed, partial(_stays_in_bounds, damage, checksum), allows=lambda _: True)


def jpeg_index_cases(folder):
    """The file's table of offsets, and the records behind it. Its header is only for `imfeed cache` to show."""
    for number in range(3):
        write(folder / "photos" / f"{number}.jpg", encoded(noise(40, 300, 3, seed=number) // 8, "JPEG"))

    def read():
        loader = imfeed.Loader(imfeed.load(folder / "photos", "train"), 3, transforms=[T.RandomCrop(9)], threads=0)
        return [images.tobytes() for images, _ in loader]

    def damage(path):
        write(path, bytes(_HEADER_BYTES) + path.read_bytes())
        return _damage(read, entries, entry, path)

    shutil.rmtree(cache.cache_folder(), ignore_errors=True)
    expected = read()
    (entry,) = cache.cache_folder().glob("jpeg-index*")
    entries = {entry: entry.read_bytes()}
    seed = {"mask": bytes(len(entries[entry]) - _HEADER_BYTES)}
    yield Case(seed, partial(_gives_the_same, damage, expected), allows=lambda _: False)
