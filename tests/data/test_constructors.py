import pickle
import time

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T

from support import everything, extra, noise, numbered, write_idx_split


@pytest.mark.parametrize(
    ("shape", "layout", "expected"),
    [
        ((5, 6), None, (5, 6, 1)),
        ((5, 6, 4), None, (5, 6, 4)),
        ((3, 5, 6), None, (5, 6, 3)),
        ((3, 5, 4), "NCHW", (5, 4, 3)),
    ],
)
def test_layouts(shape, layout, expected):
    assert imfeed.from_arrays(noise(2, *shape), layout=layout).shape == expected


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x / 255,
        lambda x: x.astype(np.float32) / 255,
        lambda x: (x / 255).astype(np.float16),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(">i4"),
        np.asfortranarray,
        lambda x: x[::-1, ::-1, :, ::-1].copy()[::-1, ::-1, :, ::-1],
        list,
        lambda x: extra("torch").from_numpy(x).permute(0, 3, 1, 2) / 255,
    ],
)
def test_exact_levels_in_any_form_are_taken_as_such(form):
    images = noise(4, 20, 20, 3)
    np.testing.assert_array_equal(everything(imfeed.Loader(imfeed.from_arrays(form(images)), 3, dtype="uint8")), images)


def test_other_floats_need_quantize():
    floats = np.random.default_rng(0).random((3, 8, 8))
    for dtype in (np.float16, np.float64):
        with pytest.raises(ValueError, match="quantize=True"):
            imfeed.from_arrays(floats.astype(dtype))
    np.testing.assert_array_equal(imfeed.from_arrays(floats, quantize=True).arrays()[0][..., 0], np.rint(floats * 255))


@pytest.mark.parametrize("values", [(-1.0, 1.0), (0.0, 1.3), (0, 256), (0.0, np.nan)])
def test_pixels_out_of_range_are_refused_even_with_quantize(values):
    with pytest.raises(ValueError, match=r"0\.\.255|NaN"):
        imfeed.from_arrays(np.array([[values]]), quantize=True)


@pytest.mark.parametrize(
    "labels", [[1, 0, 2], [[1], [0], [2]], [1.0, 0.0, 2.0], np.eye(3)[[1, 0, 2]], ["dog", "cat", "eel"]]
)
def test_labels_in_their_usual_forms(labels):
    assert imfeed.from_arrays(noise(3, 2, 2), labels).labels.tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [0, 1]}, r"3 images, but labels of shape \(2,\)"),
        ({"labels": [0, 1.5, 1]}, "label in sample 1 is 1.5"),
        ({"labels": [0, 1, 2], "classes": ["a", "b"]}, "label in sample 2 is 2"),
        ({"images": noise(3, 784)}, "reshape"),
        ({"images": noise(3, 28, 28, 28)}, "Volumes"),
        ({"images": [noise(2, 2), noise(3, 3)]}, "from_sequence"),
    ],
)
def test_bad_arrays(arguments, message):
    with pytest.raises(ValueError, match=message):
        imfeed.from_arrays(**{"images": noise(3, 2, 2), **arguments})


@pytest.mark.parametrize(
    "form",
    [np.asarray, Image.fromarray, lambda x: x / 255, lambda x: extra("torch").from_numpy(x).permute(2, 0, 1) / 255],
)
def test_sequences_of_arrays_pillow_images_and_tensors(form):
    images = noise(20, 5, 4, 3)
    data = imfeed.from_sequence([(form(image), np.int64(i % 3)) for i, image in enumerate(images)])
    assert (data.shape, data.labels.tolist()) == ((5, 4, 3), [i % 3 for i in range(20)])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(data)).arrays()[0], images)


def test_a_torchvision_data_set_gives_the_labels_of_its_items(tmp_path):
    images, labels = write_idx_split(tmp_path / "MNIST" / "raw", "train", 30, suffix="")
    write_idx_split(tmp_path / "MNIST" / "raw", "t10k", 1, suffix="")
    data = imfeed.from_sequence(extra("torchvision").datasets.MNIST(tmp_path, target_transform=lambda label: 9 - label))
    assert (data.labels.tolist(), data.num_classes) == ((9 - labels).tolist(), 10)
    np.testing.assert_array_equal(data.arrays()[0], images)


def test_a_sequence_that_seeks_and_reuses_its_buffer_gives_the_right_images():
    class Seeking:
        buffer = np.zeros((2, 2), np.uint8)

        def __len__(self):
            return 120

        def __getitem__(self, index):
            self.at = index
            time.sleep(1e-4)
            self.buffer[:] = self.at
            return self.buffer, self.at

    batches = list(imfeed.Loader(imfeed.from_sequence(Seeking()), 30, threads=3, dtype="uint8"))
    assert everything(batches)[:, 0, 0, 0].tolist() == everything(batches, "label").tolist() == list(range(120))


def test_items_that_cannot_be_used_are_named():
    with pytest.raises(imfeed.DataError, match=r"item 0 .* normalisation"):
        imfeed.from_sequence([(noise(4, 4) / 127.5 - 1, 0)])
    with pytest.raises(imfeed.DataError, match=r"item 1 .* has 1 channels"):
        imfeed.from_sequence([(noise(5, 5, 3), 0), (noise(5, 5), 0)]).stats()
    with pytest.raises(imfeed.DataError, match="label is 'cat'"):
        imfeed.from_sequence([(noise(5, 5), "cat")])


def test_concat_offsets_ids_and_joins_any_sources():
    planar, plain, listed = noise(4, 3, 20, 20), noise(3, 20, 20, 3, seed=1), noise(2, 20, 20, 3, seed=2)
    parts = [
        imfeed.from_arrays(planar, [0, 1, 2, 3]).subset([3, 1]),
        imfeed.from_arrays(plain),
        imfeed.from_sequence([(x, 7) for x in listed]),
    ]
    expected = np.concatenate([planar[[3, 1]].transpose(0, 2, 3, 1), plain, listed])
    for count, samples in ((2, 5), (3, 7)):
        joined = imfeed.concat(parts[:count])
        loader = imfeed.Loader(
            joined, 9, transforms=[T.RandomHorizontalFlip(1)], dtype="uint8", fields=("image", "label", "id")
        )
        images, labels, ids = loader.batch(0, 0)
        assert ids.tolist() == [3, 1, 4, 5, 6, 7, 8][:samples]
        assert labels.tolist() == joined.labels.tolist() == [3, 1, -1, -1, -1, 7, 7][:samples]
        np.testing.assert_array_equal(images, expected[:samples, :, ::-1])


def test_concat_refuses_what_does_not_agree():
    pets, cars = (imfeed.from_arrays(noise(1, 6, 6, 3), [0], classes=[name]) for name in ("cat", "van"))
    for parts, message in (
        ([pets, cars], "different classes"),
        ([pets, numbered(5)], "the label 4"),
        ([pets, numbered(1, channels=1)], "channels"),
    ):
        with pytest.raises(ValueError, match=message):
            imfeed.concat(parts)
    assert imfeed.concat([numbered(2, size=4), numbered(2, size=5)]).shape is None


@pytest.mark.parametrize("classes", [{"cat", "dog"}, {"cat": 1, "dog": 0}])
def test_classes_without_an_order_are_refused(classes):
    with pytest.raises(TypeError, match="in the order of their labels"):
        imfeed.from_arrays(noise(2, 5, 5), [0, 1], classes=classes)


def test_float_items_among_8_bit_ones_keep_their_own_scale():
    image = noise(5, 5, 3)
    data = imfeed.from_sequence([(image, 0), (image / 255, 1)], quantize=True)
    np.testing.assert_array_equal(data[1][0], image)


def test_a_fraction_in_an_array_is_no_whole_number():
    assert len(numbered(5).take(np.array(2))) == 2
    with pytest.raises(TypeError, match="whole number"):
        numbered(5).take(np.array(2.5))


def test_a_sequences_labels_must_be_among_its_classes():
    class Pets(list):
        classes = ("cat", "dog")

    pets = Pets((noise(4, 4, 3), label) for label in [0, 2, None, *[1] * 60])
    data = imfeed.from_sequence(pets)
    assert [data[at][1] for at in (0, 2, 3)] == [0, -1, 1]
    for attempt in (lambda: data.labels, lambda: data[1], lambda: list(imfeed.Loader(data, 8))):
        with pytest.raises(imfeed.DataError, match=r"item 1 of the Pets .* label is 2, but .* has 2 names"):
            attempt()


def test_concat_nests_to_any_depth():
    images = noise(1200, 2, 2, 1)
    joined = imfeed.from_arrays(images[:1], [0])
    for number in range(1, len(images)):
        joined = imfeed.concat([joined, imfeed.from_arrays(images[number : number + 1], [number])])
    loader = imfeed.Loader(pickle.loads(pickle.dumps(joined)), len(images), shuffle=True, dtype="uint8")
    loader.load_state_dict(imfeed.Loader(joined, shuffle=True).state_dict())
    ((delivered, labels),) = loader
    assert sorted(labels) == list(range(len(images)))
    np.testing.assert_array_equal(delivered, images[labels])
