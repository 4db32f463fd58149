import pickle

import numpy as np
import pytest

import imfeed

from support import everything, noise, numbered, real


def ids(dataset):
    return everything(imfeed.Loader(dataset, 50, fields="id"), "id").tolist()


def test_members():
    images = noise(5, 4, 6, 3)
    data = imfeed.from_arrays(images, [1, 0, 1, 1, 0], classes=["no", "yes", "maybe"])
    assert (len(data), data.shape, data.classes, data.num_classes, dict(data.columns)) == (
        5,
        (4, 6, 3),
        ["no", "yes", "maybe"],
        3,
        {},
    )
    image, label = data[-2]
    assert (type(label), label, data.labels.dtype) == (int, 1, np.int64)
    np.testing.assert_array_equal(image, images[3])
    np.testing.assert_array_equal(data.arrays()[0], images)
    with pytest.raises(IndexError, match="position 5"):
        data[5]
    with pytest.raises(TypeError, match="subset"):
        data[1:3]


def test_without_labels():
    data = imfeed.from_arrays(noise(3, 4, 4))
    assert (data[0][1], data.labels, data.classes, data.num_classes, data.arrays()[1]) == (-1, None, None, None, None)


def test_nothing_that_it_hands_out_can_change_it():
    data = numbered(4)
    before = pickle.dumps(data)
    for array in (data[0][0], *data.arrays()):
        array[:] = 0
    with pytest.raises(ValueError, match="read-only"):
        data.labels[0] = 3
    with pytest.raises(AttributeError):
        data.labels = None
    assert pickle.dumps(data) == before


def test_views_go_by_position_and_keep_ids():
    data = numbered(10).subset([9, 7, 5, 3, 1])
    assert ids(data.subset([-1, 0, 0])) == [1, 9, 9]
    assert ids(data.subset(data.labels > 4)) == ids(data.take(3)) == ids(data.subset(range(3))) == [9, 7, 5]
    assert ids(data.drop([0, 4, 4])) == [7, 5, 3]
    assert ids(data.drop([])) == ids(data.take(99)) == [9, 7, 5, 3, 1]
    assert data.take(1).num_classes == 10
    with pytest.raises(IndexError, match="position 5"):
        data.drop([5])
    with pytest.raises(TypeError, match="whole numbers"):
        data.subset([0.5])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize(("held_out", "count"), [(20, 20), (0.2, 20), (0, 0), (0.0, 0), (100, 100), (1.0, 100)])
def test_the_parts_of_a_split_are_disjoint_and_complete(shuffle, stratify, held_out, count):
    data = imfeed.from_arrays(np.arange(100, dtype=np.uint8).reshape(-1, 1, 1), np.arange(100) % 3)
    parts = data.split(held_out, shuffle=shuffle, stratify=stratify)
    rest, held = (part.arrays()[0].ravel().tolist() for part in parts)
    assert (len(held), sorted(rest + held)) == (count, list(range(100)))
    for part, samples in zip(parts, (rest, held), strict=True):
        for seed in range(3) if samples else ():
            assert sorted(
                everything(imfeed.Loader(part, 7, shuffle=bool(seed), seed=seed, dtype="uint8")).ravel()
            ) == sorted(samples)


def test_a_fraction_is_rounded_not_cut_off():
    assert len(imfeed.from_arrays(noise(50000, 1, 1)).split(1 - 0.8)[1]) == 10000


def test_unshuffled_the_tail_is_held_out_and_shuffled_take_samples_fairly():
    data = imfeed.from_arrays(noise(1000, 1, 1))
    assert [ids(part) for part in data.split(3, shuffle=False)] == [list(range(997)), [997, 998, 999]]
    assert all(400 < np.mean(ids(part.take(100))) < 600 for part in data.split(0.5))
    assert ids(data.split(9, seed=1)[1]) == ids(data.split(9, seed=1)[1]) != ids(data.split(9, seed=2)[1])


def test_data_sorted_by_class_is_stratified_or_warned_of():
    data = imfeed.from_arrays(noise(100, 1, 1), np.repeat([0, 1, 2], [50, 33, 17]))
    for shuffle in (False, True):
        assert np.bincount(data.split(0.2, stratify=True, shuffle=shuffle)[1].labels).tolist() == [10, 7, 3]
    with pytest.warns(imfeed.DataWarning, match="part lacks.*stratify=True"):
        data.split(0.2, shuffle=False)
    with pytest.warns(imfeed.DataWarning, match=r"held-out part lacks 1 of the classes \(2\)"):
        data.split(2, stratify=True)


@pytest.mark.parametrize(
    ("held_out", "message"), [(11, "only 10"), (-1, "at least 0"), (20.0, "0..1"), (0.01, "none"), (True, "whole")]
)
def test_bad_amounts_to_hold_out(held_out, message):
    with pytest.raises((ValueError, TypeError), match=message):
        numbered(10).split(held_out)


@pytest.mark.parametrize("planar", [False, True])
def test_statistics_are_exact_over_all_pixels_of_the_view(planar):
    images = noise(3000, 32, 32, 3) // np.uint8([1, 2, 5])
    data = imfeed.from_arrays(images.transpose(0, 3, 1, 2).copy() if planar else images).take(2900)
    np.testing.assert_allclose(
        data.stats(), [f(images[:2900] / 255, axis=(0, 1, 2)) for f in (np.mean, np.std)], rtol=1e-10
    )


def test_std_is_not_a_mean_of_each_images_and_large_images_weigh_more():
    black, white = np.zeros((2, 2), np.uint8), np.full((2, 6), 255, np.uint8)
    assert imfeed.from_arrays([black, white[:, :2]]).stats() == ((0.5,), (0.5,))
    assert imfeed.from_sequence([(black, 0), (white, 0)]).stats()[0] == (0.75,)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("mnist", [[0.130660], [0.308108]]),
        ("cifar/cifar-10-python-subset.tar.gz", [[0.491597, 0.481759, 0.444657], [0.247114, 0.243972, 0.262500]]),
    ],
)
def test_statistics_of_real_data(path, expected):
    np.testing.assert_allclose(imfeed.load(real(path), "train").stats(), expected, atol=1e-6)


def test_one_image_is_not_spoken_of_in_the_plural():
    assert repr(imfeed.from_arrays(np.zeros((1, 2, 2), np.uint8))) == "<imfeed.Dataset: 1 image of 2×2×1>"
