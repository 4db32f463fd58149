import io
import pickle
import struct
import sys
from functools import partial

import imagecodecs
import numpy as np
import PIL.Image
import pytest

import imfeed
from imfeed import fields
from imfeed import transforms as T

from archives import write_tar, write_zip
from image_files import assert_images, by_pillow, encoded
from support import extra, noise, real, write
from tfrecords import write_records
from tiffs import tiff_of, values, written


def png_of(image):
    return bytes(imagecodecs.png_encode(image.squeeze()))


def folder_of(path, contents, suffix="tif"):
    for number, content in enumerate(contents):
        write(path / f"{number:02}.{suffix}", content)
    return path


def several(bands, dtype="uint16", count=3, size=(6, 8)):
    return [values(*size, bands, dtype, seed) for seed in range(count)]


def fingerprint(dataset):
    return dataset._reader.fingerprint()


def as_lmdb(path, files):
    with extra("lmdb").open(str(path / "db"), map_size=1 << 20) as database, database.begin(write=True) as transaction:
        for name, content in files.items():
            transaction.put(name.encode(), content)
    return path / "db"


def as_parquet(path, files):
    extra("pyarrow.parquet").write_table(extra("pyarrow").table({"image": list(files.values())}), path / "a.parquet")
    return path / "a.parquet"


def as_shard(path, files):
    return write_tar(
        path / "a-000.tar", [each for name in files for each in ((name, files[name]), (name[:2] + ".cls", b"0"))]
    )


def as_records(path, files):
    write_records(path / "a.tfrecord", [{"image": content, "label": 0} for content in files.values()])
    return path / "a.tfrecord"


def as_list(path, files):
    return [write(path / name, content) for name, content in files.items()]


def as_csv(path, files):
    rows = "".join(f"{file.name},a\n" for file in as_list(path, files))
    return write(path / "a.csv", f"file,label\n{rows}".encode())


CONTAINERS = {
    "folder": lambda path, files: as_list(path, files)[0].parent,
    "glob": lambda path, files: as_list(path, files)[0].parent / "0*",
    "list": as_list,
    "csv": as_csv,
    "zip": lambda path, files: write_zip(path / "a.zip", list(files.items())),
    "tar": lambda path, files: write_tar(path / "a.tar", list(files.items())),
    "webdataset": as_shard,
    "parquet": as_parquet,
    "tfrecord": as_records,
    "lmdb": as_lmdb,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_honours_the_options(tmp_path, container):
    images = several(5, "float32")
    images[1][2, 3, 4] = np.nan
    (tmp_path / "a").mkdir(), (tmp_path / "b").mkdir()
    source = CONTAINERS[container](tmp_path / "a", {f"0{at}.tif": tiff_of(each) for at, each in enumerate(images)})
    data = imfeed.load(source, "train", bands=[4, 0, 1], nan=-7, white=50)
    expected = [np.nan_to_num(image[..., [4, 0, 1]], nan=-7) for image in images]
    assert_images(data, expected)
    batch = next(iter(imfeed.Loader(data, 3, layout="NHWC")))[0]
    np.testing.assert_allclose(batch, np.array(expected) / 50, rtol=1e-6)
    images = several(3)
    source = CONTAINERS[container](tmp_path / "b", {f"0{at}.png": png_of(each) for at, each in enumerate(images)})
    assert_images(imfeed.load(source, "train", bit_depth="native"), images)
    assert_images(imfeed.load(source, "train"), [(image >> 8).astype(np.uint8) for image in images])


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ("eurosat-13band", {}),
        ("microscopy-16bit/img*", {"bit_depth": "native"}),
        *((f"tiff-dtypes/test_{name}.tif", {}) for name in ("1_bands_float32", "1_bands_int16", "3_bands_int16")),
    ],
)
def test_real_tiffs_equal_those_of_tifffile(files, options):
    imread, data = extra("tifffile").imread, imfeed.load(real("targets") / files, "train", **options)
    expected = [np.atleast_3d(imread(data.sample(at)["path"])) for at in range(len(data))]
    assert (data.dtype, data.shape) == (expected[0].dtype, expected[0].shape)
    for each in (data, data.cache(), pickle.loads(pickle.dumps(data))):
        assert_images(each, expected)


@pytest.mark.parametrize(
    ("bands", "dtype", "options"),
    [
        (13, "uint8", {}),
        (13, "uint16", {"planar": True}),
        (1, "int16", {}),
        (1, "float32", {}),
        (3, "uint16", {"planar": True, "photometric": "rgb"}),
        (2, "uint16", {"planar": True}),
        (1, "uint16", {"byteorder": ">", "bigtiff": True}),
        (1, "uint16", {"compression": "lerc"}),
    ],
)
def test_files_with_no_eight_bit_reading_open_natively_unasked(tmp_path, bands, dtype, options):
    images = several(bands, dtype)
    folder_of(tmp_path, [tiff_of(image, **options) for image in images])
    assert_images(unasked := imfeed.load(tmp_path, "train"), images)
    assert fingerprint(unasked) == fingerprint(imfeed.load(tmp_path, "train", bit_depth="native"))
    with pytest.raises(imfeed.DataError, match=r"00\.tif .* has no 8-bit reading"):
        imfeed.load(tmp_path, "train", bit_depth=8)[0]


def test_a_stray_deep_file_leaves_photos_as_they_were(tmp_path):
    photos = [encoded(noise(6, 8, 3, seed=seed), "JPEG") for seed in range(3)]
    data = imfeed.load(folder_of(tmp_path, [tiff_of(values(6, 8, 13)), *photos]), "train")
    assert_images(data.drop([0]), map(by_pillow, photos))
    with pytest.raises(imfeed.DataError, match=r"00\.tif .* 13 bands of 16-bit integers"):
        data[0]


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (lambda: tiff_of(values(6, 8, 12)), "12 bands of uint16, but most of the images have 13 bands of uint16"),
        (lambda: tiff_of(values(6, 8, 13, "int16")), "13 bands of int16, but"),
        (lambda: tiff_of(values(6, 8, 13), photometric="miniswhite"), "with white at 0, but"),
        (lambda: encoded(noise(6, 8, 3), "JPEG"), "3 bands of uint8, but"),
    ],
)
def test_a_file_that_differs_is_named_or_skipped(tmp_path, odd, cause):
    images = several(13)
    folder_of(tmp_path, [odd(), *map(tiff_of, images)])
    with pytest.raises(imfeed.DataError, match=rf"00\.tif .*{cause}"):
        imfeed.load(tmp_path, "train")[0]
    with pytest.warns(imfeed.DataWarning, match=r"Skipped .*00\.tif"):
        mean, _ = imfeed.load(tmp_path, "train", on_error="skip").stats()
    np.testing.assert_allclose(mean, np.mean(images, axis=(0, 1, 2)) / 65535, rtol=1e-5)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_values_that_are_not_finite_are_named_or_skipped(tmp_path, value):
    images = several(2, "float64")
    images[1][0, 0, 1] = value
    folder_of(tmp_path, map(tiff_of, images))
    with pytest.raises(imfeed.DataError, match=r"01\.tif .*NaN or infinity.*nan="):
        imfeed.load(tmp_path, "train")[1]
    with pytest.warns(imfeed.DataWarning, match=r"Skipped .*01\.tif"):
        assert np.isfinite(next(iter(imfeed.Loader(imfeed.load(tmp_path, "train", on_error="skip"), 3)))[0]).all()
    assert_images(imfeed.load(tmp_path, "train", bands=0), [image[..., :1].astype(np.float32) for image in images])


def test_splits_agree(tmp_path):
    folder_of(tmp_path / "train", map(tiff_of, several(13)))
    folder_of(tmp_path / "test", map(tiff_of, several(12, count=2)))
    data = imfeed.load(tmp_path)
    assert data["train"].shape == data["test"].shape == (6, 8, 13)
    with pytest.raises(imfeed.DataError, match=r"test/00\.tif .* 12 bands .* as .*train/00\.tif does"):
        data["test"][0]
    folder_of(tmp_path / "test", map(png_of, several(3, "uint8", count=2)))
    with pytest.raises(imfeed.DataError, match="in another split has 3 bands of uint8 and is read as 8-bit"):
        imfeed.load(tmp_path, "train")[0]


def test_the_splits_of_a_card_agree(tmp_path):
    folder_of(tmp_path / "a", map(tiff_of, several(13)))
    folder_of(tmp_path / "b", map(tiff_of, several(12)))
    files = "[{split: train, path: a/*}, {split: test, path: b/*}]"
    write(tmp_path / "README.md", f"---\nconfigs:\n- config_name: default\n  data_files: {files}\n---\n".encode())
    with pytest.raises(imfeed.DataError, match="'train' has 13 of uint16, 'test' has 12 of uint16"):
        imfeed.load(tmp_path, "train")


def test_grey_is_repeated_among_eight_bit_colours_and_on_request(tmp_path):
    photos = [encoded(noise(6, 8), "JPEG"), encoded(noise(6, 8)), encoded(noise(6, 8, 3), "JPEG")]
    assert_images(imfeed.load(folder_of(tmp_path / "a", photos), "train", bit_depth="native"), map(by_pillow, photos))
    images = several(1)
    data = imfeed.load(folder_of(tmp_path / "b", map(png_of, images)), "train", bit_depth="native", channels=3)
    assert_images(data, [image.repeat(3, axis=2) for image in images])
    with pytest.raises(imfeed.DataError, match=r"13 bands of uint16, but channels=3.*bands="):
        imfeed.load(folder_of(tmp_path / "c", map(tiff_of, several(13))), "train", channels=3)[0]


def test_bands_choose_among_eight_bit_colours_too(tmp_path):
    folder_of(tmp_path, [encoded(noise(40, 48, 3, seed=seed), "JPEG") for seed in range(3)], "jpg")
    plain, turned = (
        next(
            iter(
                imfeed.Loader(imfeed.load(tmp_path, "train", **options), 3, transforms=[T.RandomResizedCrop(8)], seed=0)
            )
        )[0]
        for options in ({}, {"bands": [2, 1, 0]})
    )
    np.testing.assert_array_equal(turned, plain[..., ::-1])
    with pytest.raises(ValueError, match="bands= has 3, but the images have 3 channels"):
        imfeed.load(tmp_path, "train", bands=[3])


def test_caches_and_fingerprints_tell_the_options_apart(tmp_path):
    images = several(3, count=20)
    folder_of(tmp_path, map(png_of, images), "png")
    native, seen = {"bit_depth": "native"}, set()
    for options, expected in [
        ({}, [(image >> 8).astype(np.uint8) for image in images]),
        ({"bands": [2, 1, 0]}, [(image[..., ::-1] >> 8).astype(np.uint8) for image in images]),
        (native, images),
        (native | {"white": 4095}, images),
        (native | {"bands": [2, 1, 0]}, [image[..., ::-1] for image in images]),
    ]:
        assert_images((data := imfeed.load(tmp_path, "train", **options)).cache(), expected)
        seen.add(fingerprint(data))
    assert len(seen) == 5
    assert fingerprint(imfeed.load(tmp_path, "train", bit_depth=8)) == fingerprint(imfeed.load(tmp_path, "train"))
    path = write(tmp_path / "nan.tif", tiff_of(np.full((2, 2, 1), np.nan, np.float32)))
    assert [imfeed.load(path, "train", nan=nan).cache()[0][0].max() for nan in (1, 2)] == [1, 2]


def test_white_at_zero_is_kept_with_a_warning(tmp_path):
    images = several(1)
    folder_of(tmp_path, [tiff_of(image, photometric="miniswhite") for image in images])
    with pytest.warns(imfeed.DataWarning, match="says that 0 is white"):
        data = imfeed.load(tmp_path, "train", bit_depth="native")
    assert_images(data, images)
    batch = next(iter(imfeed.Loader(data, 3, transforms=[T.RandomInvert(p=1)], layout="NHWC")))[0]
    np.testing.assert_allclose(batch, 1 - np.array(images) / 65535, atol=1e-6)


@pytest.mark.parametrize("mark", [np.finfo(np.float32).min, -3.4e38])
def test_the_usual_mark_for_missing_floats_counts_as_nan(tmp_path, mark):
    image = np.array([[[mark], [-9999], [2.5]]], np.float32)
    path = write(tmp_path / "heights.tif", tiff_of(image))
    for opened in (partial(imfeed.load, path, "train"), partial(imfeed.from_arrays, image[np.newaxis])):
        with pytest.raises(imfeed.DataError, match=r"mark for missing data.*nan="):
            opened(bit_depth="native")[0]
        assert opened(bit_depth="native", nan=0)[0][0].ravel().tolist() == [0, -9999, 2.5]


def test_the_bands_of_a_bare_shape_are_warned_of(tmp_path):
    folder_of(tmp_path, [written(values(16, 17, 13))])
    with pytest.warns(imfeed.DataWarning, match="13 bands on several pages"):
        imfeed.load(tmp_path, "train")[0]


def test_near_infrared_that_is_called_alpha_is_warned_of(tmp_path):
    image = values(6, 8, 4, "uint8")
    path = write(tmp_path / "naip.tif", written(image, photometric="rgb", extrasamples=["unassalpha"]))
    with pytest.warns(imfeed.DataWarning, match='near-infrared.*bit_depth="native"'):
        imfeed.load(path, "train")[0]
    assert_images(imfeed.load(path, "train", channels=4), [image])
    image[:3, :, 3], image[3:, :, 3] = 0, 255
    path = write(tmp_path / "logo.tif", written(image, photometric="rgb", extrasamples=["unassalpha"]))
    np.testing.assert_array_equal(imfeed.load(path, "train")[0][0][3:], image[3:, :, :3])


def test_one_band_that_is_called_planar_has_an_eight_bit_reading(tmp_path):
    image, file = values(6, 8, 1), io.BytesIO()
    PIL.Image.fromarray(image[..., 0]).save(file, "TIFF")
    interleaved = struct.pack("<HHIH", 284, 3, 1, 1)
    assert file.getvalue().count(interleaved) == 1
    folder_of(tmp_path, [file.getvalue().replace(interleaved, struct.pack("<HHIH", 284, 3, 1, 2))])
    assert_images(imfeed.load(tmp_path, "train", bit_depth=8), [(image >> 8).astype(np.uint8)])


def test_channels_on_further_pages_are_warned_of(tmp_path):
    image = values(6, 8, 2)
    folder_of(tmp_path, [written(np.moveaxis(image, 2, 0), imagej=True, metadata={"axes": "CYX"})])
    with pytest.warns(imfeed.DataWarning, match='2 bands on several pages.*bit_depth="native"'):
        assert_images(imfeed.load(tmp_path, "train"), [(image[..., :1] >> 8).astype(np.uint8)])
    assert_images(imfeed.load(tmp_path, "train", bit_depth=8), [(image[..., :1] >> 8).astype(np.uint8)])
    assert_images(imfeed.load(tmp_path, "train", bit_depth="native"), [image])


@pytest.mark.parametrize("options", [{}, {"bit_depth": "native"}])
def test_without_tifffile_the_message_says_so(tmp_path, monkeypatch, options):
    folder_of(tmp_path, map(tiff_of, several(13)))
    monkeypatch.setitem(sys.modules, "tifffile", None)
    with pytest.raises(imfeed.DataError, match=r"00\.tif .*pip install tifffile"):
        imfeed.load(tmp_path, "train", **options)[0]


def flipped(data, names):
    loader = imfeed.Loader(data, 3, transforms=[T.RandomHorizontalFlip(1)], fields=("image", *names), layout="NHWC")
    return next(iter(loader))


@pytest.mark.parametrize(("bands", "options"), [(13, {}), (1, {"bit_depth": "native"})])
@pytest.mark.parametrize("names", [("images/{}.tif", "masks/{}.png"), ("{}.tif", "{}_mask.png")])
def test_masks_follow(tmp_path, bands, options, names):
    images, masks = several(bands), noise(3, 6, 8) % 3
    for at in range(3):
        write(tmp_path / names[0].format(at), tiff_of(images[at]))
        write(tmp_path / names[1].format(at), encoded(masks[at]))
    image, mask = flipped(imfeed.load(tmp_path, "train", **options), ["segmentation"])
    np.testing.assert_allclose(image, np.array(images)[:, :, ::-1] / 65535, atol=1e-6)
    np.testing.assert_array_equal(mask, masks[:, :, ::-1])


def test_boxes_follow(tmp_path):
    folder_of(tmp_path / "images/train", map(tiff_of, images := several(13)))
    folder_of(tmp_path / "labels/train", [b"0 0.25 0.5 0.5 1\n"] * 3, "txt")
    write(tmp_path / "data.yaml", b"train: images/train\nnames: [field]\n")
    image, objects = flipped(imfeed.load(tmp_path, "train", bands=[3, 2]), ["objects"])
    np.testing.assert_allclose(image, np.array(images)[:, :, ::-1, [3, 2]] / 65535, atol=1e-6)
    np.testing.assert_allclose([each["boxes"][0] for each in objects], [[4, 0, 8, 6]] * 3)


def test_second_images_share_the_options_that_fit_them(tmp_path):
    folder_of(tmp_path / "a", map(tiff_of, images := several(5)))
    alike, grey, photos = images[::-1], several(1), several(3, "uint8")
    data = imfeed.load(tmp_path / "a", "train", bit_depth="native", bands=[4, 1], white=1000).with_fields(
        alike=fields.Image(folder_of(tmp_path / "b", map(tiff_of, alike))),
        grey=fields.Image(folder_of(tmp_path / "c", map(png_of, grey), "png")),
        photo=fields.Image(folder_of(tmp_path / "d", map(png_of, photos), "png")),
    )
    expected = np.array(alike)[..., [4, 1]] / 1000, np.array(grey) / 1000, np.array(photos) / 255
    for each in (data, pickle.loads(pickle.dumps(data)), data.cache()):
        for batch, own in zip(flipped(each, ["alike", "grey", "photo"])[1:], expected, strict=True):
            np.testing.assert_allclose(batch, own[:, :, ::-1], rtol=1e-6)


def test_halves(tmp_path):
    folder_of(tmp_path, map(tiff_of, images := several(5)))
    left, right = flipped(imfeed.load(tmp_path, "train", input_half="left", white=1000), ["target"])
    np.testing.assert_allclose(np.concatenate([right, left], axis=2), np.array(images)[:, :, ::-1] / 1000, rtol=1e-6)


def test_cells_of_a_table_in_memory():
    images, targets = several(13), several(2, "float32")
    table = {"image": list(map(tiff_of, images)), "edited_image": list(map(tiff_of, targets))}
    data = imfeed.from_table(table, bands=[12, 0])
    assert_images(data, [image[..., [12, 0]] for image in images])
    np.testing.assert_array_equal(data.sample(1)["edited_image"], targets[1], strict=True)


@pytest.mark.parametrize(("bands", "dtype"), [(1, "uint16"), (1, "float32"), (13, "uint16")])
def test_pixels_settle_doubtful_pairs_of_deep_images(tmp_path, bands, dtype):
    images = [(image % 200).astype(dtype) for image in several(bands, size=(16, 16))]
    mask = np.arange(256, dtype=np.uint16).reshape(16, 16, 1) // 100
    for folder, contents in {"a/input": images, "a/target": [mask] * 3, "b/noisy": images, "b/clean": images}.items():
        folder_of(tmp_path / folder, map(tiff_of, contents))
    masked, paired = (imfeed.load(tmp_path / name, "train", bit_depth="native").sample(1) for name in "ab")
    np.testing.assert_array_equal(masked["segmentation"], mask[..., 0])
    np.testing.assert_array_equal(paired["target"], images[1])
