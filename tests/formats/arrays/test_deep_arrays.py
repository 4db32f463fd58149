"""`bit_depth="native"` for arrays in Python and in files, against the arrays that were written."""

import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from deep_values import KEPT, NATIVE, WHITES, assert_holds, delivered, values_of
from PIL import Image

import imfeed
from imfeed import fields
from imfeed import transforms as T

from support import extra


def save_npy(path, values):
    np.save(path / "x.npy", values)
    return path / "x.npy"


def save_fortran(path, values):
    return save_npy(path, np.asfortranarray(values))


def save_npz(path, values):
    np.savez(path / "a.npz", images=values, labels=np.arange(len(values)))
    return path / "a.npz"


def save_shards(path, values):
    np.savez_compressed(path / "part-0.npz", images=values[:4])
    np.savez(path / "part-1.npz", images=values[4:])
    return path


def save_each(path, values):
    for at, image in enumerate(values):
        np.save(path / f"tile_{at}.npy", image)
    return path


def save_hdf5(path, values, **options):
    with extra("h5py").File(path / "a.h5", "w") as file:
        file.create_dataset("images", data=values, **options)
    return path / "a.h5"


def save_chunks(path, values):
    return save_hdf5(path, values, compression="gzip")


def save_pickle(path, values):
    (path / "data.pkl").write_bytes(pickle.dumps({"images": values}, 4))
    return path / "data.pkl"


SAVERS = [save_npy, save_fortran, save_npz, save_shards, save_each, save_hdf5, save_chunks, save_pickle]


@pytest.mark.parametrize("stored", KEPT)
@pytest.mark.parametrize("bands", [None, [4, 2, 0], [0, -1, 1], [2, 2]])
def test_each_type_is_kept_or_widened_in_any_layout_and_with_any_bands(stored, bands):
    values = values_of(stored)
    expected = values[..., bands or slice(None)].astype(KEPT[stored])
    planes = np.ascontiguousarray(values.transpose(0, 3, 1, 2))
    for images, layout in [(values, "NHWC"), (planes, "NCHW")]:
        assert_holds(imfeed.from_arrays(images, layout=layout, bands=bands, **NATIVE), expected)
        assert_holds(imfeed.from_sequence(list(images), layout=layout[1:], bands=bands, **NATIVE), expected)


@pytest.mark.parametrize("save", SAVERS)
@pytest.mark.parametrize("stored", ["uint16", ">i2", "float32", "float64"])
def test_files_give_what_was_written(tmp_path, save, stored):
    path = save(tmp_path, values := values_of(stored))
    for bands in (None, [3, 0, 1]):
        data = imfeed.load(path, "train", layout="NHWC", bands=bands, **NATIVE)
        expected = values[..., bands or slice(None)].astype(KEPT[stored])
        for each in (data, pickle.loads(pickle.dumps(data)), data.cache()):
            assert_holds(each, expected)


def test_torch_idx_and_mat_files(tmp_path):
    torch, floats, shorts = extra("torch"), values_of("float32"), values_of(">i2")
    torch.save({"images": torch.from_numpy(floats).permute(0, 3, 1, 2)}, tmp_path / "a.pt")
    assert_holds(imfeed.load(tmp_path / "a.pt", "train", layout="NCHW", **NATIVE), floats)
    (idx := tmp_path / "a-images-idx4").write_bytes(
        b"\0\0\x0b\x04" + struct.pack(">4I", *shorts.shape) + shorts.tobytes()
    )
    assert_holds(imfeed.load(idx, "train", layout="NHWC", **NATIVE), shorts.astype("int16"))
    colours = values_of("uint16", (3, 32, 32, 3))
    extra("scipy.io").savemat(mat := tmp_path / "train_32x32.mat", {"X": colours.transpose(1, 2, 3, 0), "y": [1, 2, 3]})
    assert_holds(data := imfeed.load(mat, "train", **NATIVE), colours)
    assert data.labels.tolist() == [1, 2, 3]


def test_flat_rows_are_unfolded_and_256ths_stay_floats(tmp_path):
    values = np.random.default_rng(0).integers(0, 256, (4, 6, 7, 5)).astype("float32") / 256
    path = save_npy(tmp_path, values.reshape(4, -1))
    assert_holds(imfeed.load(path, "train", shape=(6, 7, 5), **NATIVE), values)


def test_layout_is_needed_unless_an_end_axis_is_1_3_or_4_long(tmp_path):
    grey, colours = values_of("uint16", (2, 6, 7)), values_of("uint16", (2, 6, 7, 3))
    assert_holds(imfeed.from_arrays(grey, **NATIVE), grey[..., None])
    assert_holds(imfeed.from_arrays(colours, **NATIVE), colours)
    assert_holds(imfeed.from_arrays(colours.transpose(0, 3, 1, 2), **NATIVE), colours)
    with pytest.raises(ValueError, match='"NHWC" for 5 channels, or layout="NCHW" for 8'):
        imfeed.from_arrays(values_of("uint16"), **NATIVE)
    with pytest.raises(ValueError, match="which is not NHWC"):
        imfeed.from_arrays(grey, layout="NHWC", **NATIVE)
    with pytest.raises(imfeed.DataError, match="could be one image or 8 grey ones"):
        imfeed.load(save_each(tmp_path, values_of("uint16")), "train", **NATIVE)


@pytest.mark.parametrize(("stored", "bands"), [("float32", None), (">u2", None), ("uint16", [7, 0, 3])])
def test_opening_a_map_and_reading_a_sample_copies_no_more_than_that(tmp_path, stored, bands):
    path = save_npy(tmp_path, np.zeros((400, 32, 32, 13), stored))
    imfeed.load(path, "train", layout="NHWC", **NATIVE)  # imports are not to be counted
    tracemalloc.start()
    imfeed.load(path, "train", layout="NHWC", bands=bands, **NATIVE)[399]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 8


@pytest.mark.parametrize("save", [save_npy, save_shards, save_each])
@pytest.mark.parametrize(("stored", "bad"), [("float32", np.nan), ("float16", -np.inf), ("float64", 1e300)])
def test_nan_is_refused_by_name_or_replaced_or_skipped(tmp_path, save, stored, bad):
    values = values_of(stored)
    expected = values.astype("float32")
    values[5, 1, 2, 3], expected[5, 1, 2, 3] = bad, -2
    path = save(tmp_path, values)

    def opened(**options):
        return imfeed.load(path, "train", layout="NHWC", **NATIVE, **options)

    data = opened()
    assert_holds(data.take(5), expected[:5])
    for _ in range(2):
        with pytest.raises(imfeed.DataError, match=r"(sample 5 of .*x|sample 1 of .*part-1|tile_5)\.np.*nan="):
            delivered(data)
    assert_holds(opened(nan=-2), expected)
    assert_holds(opened(bands=[0, 1]), expected[..., :2])
    loader = imfeed.Loader(opened(on_error="skip"), 6)
    with pytest.warns(imfeed.DataWarning, match="Skipped"):
        assert np.isfinite(loader.batch(0, 0).image).all()
    assert loader.state_dict()


def test_whole_numbers_that_float32_cannot_hold_are_refused():
    values = values_of("int32")
    values[2, 0, 0, 0] = 2**24 + 1
    with pytest.raises(imfeed.DataError, match=r"sample 2 of the array.*16777217"):
        imfeed.from_arrays(values, layout="NHWC", **NATIVE).arrays()


def test_options_count_in_states_and_change_nothing_for_plain_images():
    def loader(values, **options):
        return imfeed.Loader(imfeed.from_arrays(values, layout="NHWC", **options), 2)

    values, plain = values_of("float32"), values_of("uint8", (4, 6, 7, 3))
    state = loader(values, **NATIVE).state_dict()
    loader(values.copy(), **NATIVE).load_state_dict(state)
    for options in ({"white": 2}, {"nan": 0}, {"bands": [4, 3, 2, 1, 0]}):
        with pytest.raises(ValueError, match="state"):
            loader(values, **NATIVE, **options).load_state_dict(state)
    assert loader(plain, **NATIVE).state_dict()["fingerprint"] == loader(plain).state_dict()["fingerprint"]


def test_white_scales_batches_and_must_agree_to_join():
    values = values_of("uint16", (2, 6, 7, 3))
    data = imfeed.from_sequence(values, white=4095, **NATIVE)
    np.testing.assert_allclose(delivered(data), values / 4095, rtol=1e-6)
    swapped = imfeed.from_arrays(values.astype(">u2"), white=4095, **NATIVE)
    np.testing.assert_allclose(delivered(imfeed.concat([data, swapped])), np.vstack([values] * 2) / 4095, rtol=1e-6)
    for other in (values, values.astype("int16")):
        with pytest.raises(ValueError, match="cannot be joined"):
            imfeed.concat([data, imfeed.from_arrays(other, **NATIVE)])


def test_bands_choose_among_8_bit_channels_too():
    values = values_of("uint8", (2, 6, 7, 3))
    assert_holds(imfeed.from_arrays(values / 255, bands=[2, 1, 0]), values[..., ::-1])
    assert_holds(imfeed.from_sequence(values, bands=1), values[..., 1:2])


def test_pillow_images_keep_their_values():
    values = values_of(">u2", (2, 6, 7))
    images = [Image.frombytes("I;16B", (7, 6), each.tobytes()) for each in values]
    assert_holds(imfeed.from_sequence(images, **NATIVE), values.astype("uint16")[..., None])
    with pytest.warns(imfeed.DataWarning, match='bit_depth="native"'):
        imfeed.from_sequence(images)


def test_a_deep_data_set_serves_as_second_images():
    first, second = values_of("uint16"), values_of("float32", (6, 8, 9, 2))
    data, other = (imfeed.from_arrays(each, layout="NHWC", **NATIVE) for each in (first, second))
    paired = data.with_fields(target=fields.Image(other))
    loader = imfeed.Loader(paired, 6, transforms=[T.RandomHorizontalFlip(1)], fields=["image", "target"], layout="NHWC")
    np.testing.assert_allclose(loader.batch(0, 0).target, second[:, :, ::-1] / WHITES["float32"])
    with pytest.raises(ValueError, match=r'wrap them in imfeed.from_arrays\(..., bit_depth="native"\)'):
        imfeed.from_arrays(np.zeros((6, 8, 9, 3), np.uint8)).with_fields(target=fields.Image(first[..., :3]))


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (values_of("uint16", (2, 6, 7)), {}, 'bit_depth="native"'),
        (values_of("uint8"), {}, 'bit_depth="native"'),
        (values_of("float32", (2, 6, 7)), {}, 'bit_depth="native"'),
        (values_of("uint8", (2, 6, 7)), {"white": 9}, 'Add bit_depth="native"'),
        (values_of("uint16", (2, 6, 7)), {**NATIVE, "quantize": True}, "Give one"),
        (values_of("uint16", (2, 6, 7)), {**NATIVE, "bands": [1]}, "bands= has 1"),
        (values_of("complex64", (2, 6, 7)), NATIVE, "real numbers"),
        ([np.zeros((6, 7), "uint8"), np.zeros((6, 7), "uint16")], NATIVE, "one type"),
    ],
)
@pytest.mark.parametrize("make", [imfeed.from_arrays, imfeed.from_sequence])
def test_refusals_name_the_remedy(make, values, options, message):
    with pytest.raises((ValueError, TypeError, imfeed.DataError), match=message):
        make(values, **options).arrays()


def test_files_of_many_8_bit_bands_are_not_taken_for_grey_images_in_silence(tmp_path):
    path = save_each(tmp_path, values := values_of("uint8", (3, 8, 8, 6)))
    with pytest.warns(imfeed.DataWarning, match='6 bands, pass bit_depth="native"'):
        imfeed.load(path, "train")
    assert_holds(imfeed.load(path, "train", layout="NHWC", **NATIVE), values)


@pytest.mark.parametrize("stored", ["uint16", "float32"])
@pytest.mark.parametrize("bands", [None, [4, 2, 0], [1, 1, 1]])
def test_transforms_read_unaligned_pixels_and_any_step_between_bands(stored, bands):
    values = values_of(stored, (4, 20, 24, 5))
    unaligned = np.frombuffer(b"\0" + values.tobytes(), stored, offset=1).reshape(values.shape)
    strided = imfeed.from_arrays(unaligned, layout="NHWC", bands=bands, **NATIVE)
    plain = imfeed.from_arrays(np.ascontiguousarray(values[..., bands or slice(None)]), layout="NHWC", **NATIVE)
    np.testing.assert_allclose(strided.stats(), plain.stats(), rtol=1e-6)
    for transform in (T.RandomResizedCrop(12), T.RandomRotation(30, "bilinear"), T.RandomCrop(16, 2)):
        first, second = (imfeed.Loader(each, 4, transforms=[transform], seed=0) for each in (strided, plain))
        np.testing.assert_allclose(first.batch(0, 0).image, second.batch(0, 0).image, atol=1e-5)


def test_shards_of_two_types_are_refused(tmp_path):
    for at, stored in enumerate(["uint16", "float32"]):
        np.save(tmp_path / f"part-{at}.npy", values_of(stored))
    with pytest.raises(imfeed.DataError, match=r"part-0.npy holds uint16, but .*part-1.npy holds float32"):
        imfeed.load(tmp_path, "train", layout="NHWC", **NATIVE)


def test_rounding_away_most_of_the_contrast_gives_a_warning(tmp_path):
    faint = np.random.default_rng(0).random((4, 6, 7)) / 50
    for make in (
        imfeed.from_arrays,
        imfeed.from_sequence,
        lambda x, **k: imfeed.load(save_npy(tmp_path, x), "train", **k),
    ):
        with pytest.warns(imfeed.DataWarning, match='bit_depth="native"'):
            make(faint, quantize=True)
