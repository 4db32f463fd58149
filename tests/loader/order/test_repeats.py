"""Repeated augmentation."""

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import noise


def loader(batch_size=24, count=100, **options):
    options = {"shuffle": True, "repeats": 3, "transforms": [T.RandomCrop(4)], "fields": ("image", "id")} | options
    return imfeed.Loader(imfeed.from_arrays(noise(count, 40, 40, 1)), batch_size, **options)


def joined(batches):
    return [np.concatenate(values) for values in zip(*batches, strict=True)]


@pytest.mark.parametrize("shuffle", [True, "blocks"])
def test_an_epoch_shows_a_third_of_the_samples_three_times_each(shuffle):
    repeating = loader(count=96, shuffle=shuffle)
    for batch in repeating:
        assert np.unique(batch.id, return_counts=True)[1].tolist() == [3] * 8
        assert (batch.id != np.roll(batch.id, 1)).all()  # or MixUp would blend a sample with itself
        assert len(np.unique(batch.image, axis=0)) == 24
    epochs = [set(joined(repeating)[1].tolist()) for _ in range(25)]
    assert {len(each) for each in epochs} == {32}
    assert len(set.union(*epochs)) == 96
    assert "each sample comes 3 times" in repeating.explain()


def test_the_order_is_pinned():
    plain = joined(loader(repeats=1))[1]
    places = [*range(8)] * 3 + [*range(8, 16)] * 3 + [*range(16, 24)] * 3 + [*range(24, 32)] * 3 + [32, 33, 34, 35]
    np.testing.assert_array_equal(joined(loader())[1], plain[places])


@pytest.mark.parametrize("options", [{}, {"weights": np.arange(100)}, {"transforms": [T.RandomCrop(4), T.MixUp()]}])
def test_ranks_and_resuming_change_nothing(options):
    whole, first = joined(loader(20, **options)), loader(20, **options)
    before = next(iter(first))
    ranks = [loader(5, rank=rank, world_size=4, **options) for rank in range(4)]
    for each in ranks:
        each.load_state_dict(first.state_dict())
    found = joined([before, *(batch for step in zip(*ranks, strict=True) for batch in step)])
    for values, expected in zip(found, whole, strict=True):
        np.testing.assert_array_equal(values, expected)


def test_what_would_go_wrong_is_refused():
    with pytest.raises(ValueError, match="repeats-3"):
        loader(repeats=2).load_state_dict(loader().state_dict())
    with pytest.raises(ValueError, match="Pass shuffle=True"):
        loader(shuffle=False)
    with pytest.raises(ValueError, match="buckets regroup"):
        loader(buckets=[(8, 8)], transforms=[T.ToBucket()])
    with pytest.raises(ValueError, match="repeats must be at least 1"):
        loader(repeats=0)
