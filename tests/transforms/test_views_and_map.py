import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T

from support import everything, extra, noise, numbered

CROP, FLIP = T.RandomCrop(4), T.RandomHorizontalFlip()


def pixels(transforms, data=None, batch_size=10, **options):
    return everything(imfeed.Loader(data or numbered(40), batch_size, transforms=transforms, dtype="uint8", **options))


def test_views_are_independent_crops_of_the_same_sample_from_one_read():
    reads = []

    class Counting(list):
        def __getitem__(self, index):
            reads.append(index)
            return super().__getitem__(index)

    images = noise(40, 12, 12, 3)
    data = imfeed.from_sequence(Counting((image, 0) for image in images))
    loader = imfeed.Loader(data, 40, transforms=T.Views([CROP], [CROP], []), dtype="uint8")
    reads.clear()
    (((first, second, whole), _),) = loader
    assert sorted(reads) == list(range(40))
    np.testing.assert_array_equal(whole, images)
    windows = np.lib.stride_tricks.sliding_window_view(images, (4, 4, 3), (1, 2, 3)).reshape(40, 81, -1)
    places = [(windows == view.reshape(40, 1, -1)).all(axis=2) for view in (first, second)]
    assert all(found.any(axis=1).all() for found in places)
    assert (places[0].argmax(axis=1) != places[1].argmax(axis=1)).mean() > 0.9
    for found, expected in zip(imfeed.augment(images, [T.Views([CROP], [CROP])], step=0), (first, second), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_transforms_before_views_are_shared_and_those_after_are_drawn_for_each():
    extra("torch")
    (first, second), _ = imfeed.Loader(numbered(40), 40, transforms=[CROP, T.Views([], []), FLIP], to="torch").batch(
        0, 0
    )
    same, mirrored = ((first == other).flatten(1).all(1) for other in (second, second.flip(3)))
    assert (same ^ mirrored).all()
    assert 8 < same.sum() < 32


def test_views_may_be_mixed_and_may_not_be_nested():
    (first, second), labels = imfeed.Loader(numbered(8), 8, transforms=[T.Views([], []), T.MixUp()]).batch(0, 0)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first, imfeed.Loader(numbered(8), 8, transforms=[T.MixUp()]).batch(0, 0).image)
    assert labels.shape == (8, 8)
    with pytest.raises(ValueError, match="only once"):
        pixels([T.Views([T.Views([])])])


def test_map_runs_between_its_neighbours_and_changes_none_of_their_draws():
    def invert_in_place(image, rng):
        return np.subtract(255, image, out=image)

    data = numbered(40)
    expected = 255 - pixels([FLIP, CROP, FLIP], data)
    np.testing.assert_array_equal(pixels([FLIP, T.Map(invert_in_place), CROP, FLIP], data), expected)
    np.testing.assert_array_equal(data.arrays()[0], numbered(40).arrays()[0])


def test_maps_generator_is_keyed_to_seed_epoch_and_sample():
    paint = T.Map(lambda image, rng: rng.integers(0, 256, (1, 8), np.uint8))
    loader = imfeed.Loader(numbered(40), 7, transforms=[paint], dtype="uint8", threads=3)
    epochs = [everything(loader), everything(loader), pixels([paint], seed=1), pixels([paint, paint])]
    assert len(np.unique(np.concatenate(epochs), axis=0)) == 160
    np.testing.assert_array_equal(pixels([paint], batch_size=40, threads=0), epochs[0])


def test_map_may_change_size_and_channels_if_the_end_is_even():
    ragged = T.Map(lambda image, rng: Image.fromarray(image[: rng.integers(2, 7)]).convert("L"))
    assert pixels([ragged, T.Resize((3, 5))]).shape == (40, 3, 5, 1)
    with pytest.raises(ValueError, match=r"sample with id \d+ comes to shape"):
        pixels([ragged])


@pytest.mark.parametrize(
    "wrong", [lambda x: x / 255, lambda x: x.transpose(2, 0, 1), lambda x: {"image": x}, lambda x: None]
)
def test_what_map_returns_is_checked(wrong):
    with pytest.raises(ValueError, match="id 0, but must return an H×W×C uint8"):
        pixels([T.Map(lambda image, rng: wrong(image))])


@pytest.mark.parametrize("error", [ArithmeticError("mine"), KeyError(3)])
def test_maps_exception_keeps_its_type_and_names_the_sample(error):
    def fussy(image, rng):
        if image.flat[0] == 33:
            raise error
        return image

    data = imfeed.from_arrays(np.arange(40, dtype=np.uint8).reshape(-1, 1, 1)).subset(range(20, 40))
    with pytest.raises(type(error), match=r"Map\(fussy\), on the sample with id 33"):
        pixels([T.Map(fussy)], data)


def test_explain_says_what_map_costs_and_floats_are_refused():
    same = T.Map(lambda image, rng: image)
    text = imfeed.Loader(numbered(9), transforms=[CROP, same, FLIP]).explain()
    assert "stage 2  in Python, one image at a time: Map(<lambda>), at " in text
    assert "stage 3  one fused pass on the CPU: gather, RandomHorizontalFlip()" in text
    with pytest.raises(ValueError, match="before Normalize"):
        imfeed.Loader(numbered(9), transforms=[T.Normalize(0.5, 0.5), same])


def test_golden_values():
    seeded = T.Map(lambda image, rng: np.full((1, 1), rng.bit_generator.random_raw() % 256, np.uint8))
    views, _ = imfeed.Loader(numbered(4), 4, transforms=[T.Views(seeded, seeded)], dtype="uint8").batch(1, 0)
    assert np.ravel(views).tolist() == [254, 156, 166, 110, 214, 195, 54, 97]
