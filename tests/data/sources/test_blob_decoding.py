"""A loader decodes only the part of a JPEG under its crop, and keeps an index to find it."""

import gc
import io
import pickle
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import imfeed
from imfeed import transforms as T
from imfeed.core.home import home
from imfeed.data.sources import blob_decoding, source_reader
from imfeed.data.sources.blob_decoding import BlobDecoder
from imfeed.io.decoding.jpeg_boxes import JpegBoxes
from imfeed.io.storage.inventory import items
from imfeed.loader.jobs.run_planning import RunPlanner
from imfeed.runtime import native
from imfeed.runtime.kernels import jpeg_layout as layout

from archives import write_tar, write_zip
from image_files import by_pillow, encoded, scenery
from jpegs import SAMPLINGS, random_jpeg
from support import extra, noise, run_python, write
from tfrecords import write_records

RECIPES = [
    [T.RandomResizedCrop(24)],
    [T.RandomVerticalFlip(), T.RandomCrop(20)],
    [T.RandomCrop(20, padding=60)],
    [T.RandomCrop(20, padding=60, padding_mode="reflect")],
    [T.Resize(40), T.RandomCrop(16)],
    [T.RandomRotation(30), T.RandomCrop(16)],
    [T.Pad(200), T.RandomHorizontalFlip(), T.RandomCrop(20)],
    [T.RandomRoll(), T.RandomCrop(20)],
    [T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.RandomResizedCrop(9, interpolation="bicubic")],
    [T.Resize(30, "lanczos"), T.RandomCrop(2)],
    [T.RandomResizedCrop(30, interpolation="random"), T.RandomCrop(2)],
    [T.RandomVerticalFlip(), T.Resize(30, "bicubic"), T.RandomHorizontalFlip(), T.RandomCrop(2)],
    [T.Resize(200, "nearest"), T.RandomCrop(1)],
    [T.Resize(25, antialias=False), T.RandomCrop(3)],
    [T.Views([T.Crop(0, 0, 8, 8)], [T.RandomResizedCrop(8)])],
]


def photo(seed, **options):
    return encoded(noise(99 + seed, 120, 3, seed=seed), "JPEG", quality=95, **options)


def every_kind():
    rng = np.random.default_rng(0)
    files = [random_jpeg(rng, SAMPLINGS[n % 5], 90 + n, 120, quality=95, orientation=1 + n % 8) for n in range(16)]
    return [*files, photo(0, progressive=True), encoded(noise(90, 90, 3)), encoded(noise(80, 90, 3), "BMP")]


def in_folder(files, folder="photos"):
    for number, content in enumerate(files):
        write(Path(folder, f"{number:02}.jpg"), content)
    return imfeed.load(folder, "train")


def assert_same_as_whole(dataset, files, transforms, epochs=3):
    images = [(np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")), 0) for data in files]
    ours, whole = (
        imfeed.Loader(each, 99, transforms=transforms, dtype="uint8")
        for each in (dataset, imfeed.from_sequence(images))
    )
    for epoch in range(epochs):
        np.testing.assert_array_equal(ours.batch(epoch, 0).image, whole.batch(epoch, 0).image)


@pytest.fixture
def seen(monkeypatch):
    """Counts the files by what the kernel did with them, and the pixels that it gave."""
    counts, plain = Counter(), JpegBoxes.decode

    def counting(self, indexes):
        memory = plain(self, indexes)
        counts.update(self.statuses.tolist())
        counts["pixels"] += int(self.rows[:, layout.LAYOUT : layout.LAYOUT + 2].prod(axis=1).sum())
        return memory

    monkeypatch.setattr(JpegBoxes, "decode", counting)
    monkeypatch.setattr(blob_decoding, "_WORTH_AN_INDEX", 0)
    return counts


@pytest.mark.parametrize("transforms", RECIPES, ids=str)
def test_batches_equal_those_of_whole_images(transforms, seen):
    assert_same_as_whole(in_folder(every_kind()), every_kind(), transforms, epochs=5)
    assert (seen[layout.DECODED_AND_INDEXED], seen[layout.DECODED]) == (16, 4 * 16)


def in_container(kind, files):
    named = [(f"{number:02}.jpg", content) for number, content in enumerate(files)]
    if kind == "zip":
        write_zip(Path("a.zip"), named)
    elif kind == "tar":
        write_tar(Path("a.tar"), named)
    elif kind == "tfrecord":
        write_records(Path("a.tfrecord"), [{"image/encoded": content} for content in files])
    elif kind == "parquet":
        extra("pyarrow.parquet").write_table(extra("pyarrow").table({"image": files}), "a.parquet")
    elif kind == "csv":
        in_folder(files)
        Path("a.csv").write_text("file\n" + "".join(f"photos/{name}\n" for name, _ in named))
    else:
        return imfeed.concat([imfeed.concat([in_folder(files[:7])]), in_folder(files[7:], "more")]).take(99)
    return imfeed.load(f"a.{kind}", "train")


@pytest.mark.parametrize("kind", ["zip", "tar", "tfrecord", "parquet", "csv", "concat"])
def test_every_container_decodes_only_the_crop(kind, seen):
    dataset = in_container(kind, every_kind())
    assert_same_as_whole(dataset, every_kind(), [T.RandomCrop(10)])
    assert (seen[layout.DECODED_AND_INDEXED], seen[layout.DECODED], seen["pixels"]) == (16, 2 * 16, 3 * 16 * 100)
    assert (
        "84% of 19 sampled files are baseline JPEGs" in imfeed.Loader(dataset, transforms=[T.RandomCrop(9)]).explain()
    )


def index_file():
    (path,) = home().glob("cache/jpeg-index-*")
    return path


def test_the_index_serves_the_next_run_and_is_listed(seen):
    in_folder(every_kind()).stats()
    assert_same_as_whole(in_folder(every_kind()), every_kind(), [T.RandomCrop(10)], epochs=1)
    assert (seen[layout.DECODED_AND_INDEXED], seen[layout.DECODED]) == (16, 16)
    assert [item.subject for item in items() if item.kind == "jpeg-index"] == [str(Path("photos/00.jpg").absolute())]


@pytest.mark.parametrize("fault", ["noise", "cut", "emptied", "removed", "a folder", "a changed image"])
def test_a_bad_index_costs_only_speed(fault, seen):
    files = every_kind()
    dataset = in_folder(files)
    assert_same_as_whole(dataset, files, [T.RandomCrop(10)], epochs=1)
    path, content = index_file(), index_file().read_bytes()
    if fault in ("removed", "a folder"):
        path.unlink()
        if fault == "a folder":
            path.mkdir()
    elif fault == "a changed image":
        files[0], files[5] = files[5], files[0]
        in_folder(files)
    else:
        path.write_bytes({"noise": noise(len(content)).tobytes(), "cut": content[:-500], "emptied": b""}[fault])
    assert_same_as_whole(dataset, files, [T.RandomCrop(10)])
    seen.clear()
    assert_same_as_whole(dataset, files, [T.RandomCrop(10)], epochs=1)
    assert seen[layout.DECODED_AND_INDEXED] == (16 if fault == "a folder" else 0)


@pytest.mark.parametrize("is_compiled", [True, False])
def test_large_photos_among_thumbnails_are_not_held_together(is_compiled, monkeypatch):
    monkeypatch.setattr(BlobDecoder, "has_kernels", is_compiled)
    monkeypatch.setattr(source_reader, "PIXELS_AT_ONCE", 30_000)
    files = [encoded(noise(12, 12, 3), "JPEG")] * 60
    files[1:4] = photo(0), encoded(noise(150, 150, 3)), encoded(noise(150, 150, 3), "TIFF")
    dataset, plain, areas = in_folder(files), BlobDecoder.decode, []

    def measuring(*arguments):
        areas.append((pixels := plain(*arguments)).size_rows().prod(axis=1).sum())
        return pixels

    monkeypatch.setattr(BlobDecoder, "decode", measuring)
    assert_same_as_whole(dataset, files, [T.Resize((8, 8))], epochs=1)
    in_folder(files).stats()
    assert 22_500 < max(areas) <= 30_000


@pytest.mark.parametrize("orientation", [1, 2, 6, 8])
def test_reduced_decoding_stays_close_and_in_place(orientation, seen):
    exif = Image.Exif()
    exif[0x0112] = orientation
    in_folder([encoded(image[:611], "JPEG", quality=95, exif=exif) for image in scenery(6, 803) ^ noise(6, 1, 1, 3)])
    transforms = [T.RandomHorizontalFlip(), T.RandomResizedCrop(32), T.RandomVerticalFlip(), T.RandomCrop(20)]
    batches, pixels = [], []
    for reduced in (False, True):
        dataset = imfeed.load("photos", "train", reduced_decoding=reduced)
        batches.append(imfeed.Loader(dataset, 6, transforms=transforms, dtype="uint8").batch(0, 0).image.astype(int))
        pixels.append(seen.pop("pixels"))
    assert pixels[1] < pixels[0] / 4
    assert 0 < np.abs(batches[1] - batches[0]).mean() < 0.8
    assert_same_as_whole(dataset, [path.read_bytes() for path in sorted(Path("photos").iterdir())], [T.RandomCrop(32)])


def test_reduced_pixels_do_not_depend_on_a_bad_neighbour():
    in_folder([encoded(noise(300, 300, 3), "JPEG"), b"broken"])
    dataset = imfeed.load("photos", "train", reduced_decoding=True, on_error="skip")
    with pytest.warns(imfeed.DataWarning, match="Skipped"):
        alone, beside = (
            imfeed.Loader(dataset, size, transforms=[T.Resize((30, 30))]).batch(0, 0).image[0] for size in (1, 2)
        )
    np.testing.assert_array_equal(alone, beside)


def test_until_the_kernel_is_compiled_the_library_serves_and_nobody_waits():
    files = [photo(0)] * 100
    in_folder(files)
    native._path("system_io").unlink()
    code = """
        import hashlib, imfeed
        loader = imfeed.Loader(imfeed.load("photos", "train"), 100, transforms=[imfeed.transforms.RandomCrop(9)])
        print("until imfeed's JPEG decoder" in loader.explain(), hashlib.sha256(loader.batch(0, 0).image).hexdigest())
    """
    first = run_python(code)
    for _ in range(1200):  # the compiler outlives the program
        if not native._path("system_io").exists():
            time.sleep(0.1)
    assert (first[:4], run_python(code)) == ("True", first.replace("True", "False"))


@pytest.mark.parametrize("after_a_valid_epoch", [False, True])
def test_damage_below_the_crop_is_found_in_every_epoch(tmp_path, after_a_valid_epoch):
    content = photo(0)
    write(tmp_path / "a.jpg", content)
    loader = imfeed.Loader(imfeed.load(tmp_path, "train"), transforms=[T.Crop(0, 0, 8, 8)])
    if after_a_valid_epoch:
        list(loader)
    write(tmp_path / "a.jpg", content[:-3000] + b"\xff\xd9" + content[-2998:])
    for _ in range(2):
        with pytest.raises(imfeed.DataError, match=r"a\.jpg cannot be decoded"):
            list(loader)


def test_a_file_that_changes_its_size_is_planned_anew(tmp_path):
    write(tmp_path / "a.jpg", photo(0))
    loader = imfeed.Loader(imfeed.load(tmp_path, "train"), transforms=[T.CenterCrop(9)], dtype="uint8")
    list(loader)
    write(tmp_path / "a.jpg", photo(40))
    for _ in range(2):
        np.testing.assert_array_equal(next(iter(loader)).image[0], by_pillow(photo(40))[65:74, 56:65])


@pytest.mark.parametrize("transforms", RECIPES)
def test_once_sizes_are_known_a_window_is_planned_once_and_gives_the_same(transforms, monkeypatch):
    dataset = imfeed.concat([in_folder(every_kind()), imfeed.from_arrays(noise(3, 70, 80, 3))])
    loader = imfeed.Loader(dataset, 4, transforms=transforms, shuffle=True, threads=0)
    by_tasks = list(loader)
    monkeypatch.setattr(RunPlanner, "_planned_then_read", None)
    loader.set_epoch(0)
    for batch, expected in zip(loader, by_tasks, strict=True):
        np.testing.assert_array_equal(batch.image, expected.image)


def test_a_tar_gives_the_same_after_pickling(seen):
    dataset = in_container("tar", every_kind())
    assert_same_as_whole(dataset, every_kind(), RECIPES[0], 1)
    dataset = pickle.loads(pickle.dumps(dataset))
    gc.collect()
    assert_same_as_whole(dataset, every_kind(), RECIPES[0], 1)


def test_explain_says_that_a_function_needs_whole_images():
    loader = imfeed.Loader(in_folder([photo(0)]), transforms=[T.CenterCrop(9)])
    assert "only under the crop" in loader.explain()
    assert "but whole" in loader.replace(transforms=[T.CenterCrop(9), T.Map(lambda image, _: image)]).explain()
