import itertools

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import assert_same_batches, everything, noise, numbered, records_with_one_damaged


def test_samples_come_as_often_as_their_weights_say_by_position():
    data = numbered(4).subset([3, 2, 1, 0] * 5000)
    counts = np.bincount(everything(imfeed.Loader(data, 500, weights=[0, 1, 3, 0] * 5000), "label"), minlength=4)
    assert (counts.sum(), counts[0], counts[3]) == (20000, 0, 0)
    assert counts[1] == pytest.approx(15000, abs=250)


def test_balanced_evens_the_classes():
    data = imfeed.from_arrays(noise(9000, 1, 1), np.repeat([0, 2, 5], [8000, 900, 100]))
    labels = everything(imfeed.Loader(data, 100, weights="balanced"), "label")
    np.testing.assert_allclose(np.bincount(labels)[[0, 2, 5]], 3000, atol=200)


def make(batch_size=4, weights=(9, *[1] * 19), **options):
    return imfeed.Loader(numbered(20, size=30), batch_size, transforms=[T.RandomCrop(4)], weights=weights, **options)


def test_a_sample_drawn_twice_is_augmented_differently():
    (batch,) = make(20, weights=[1] + [0] * 19)
    assert (batch.label.tolist(), len(np.unique(batch.image, axis=0)) > 17) == ([0] * 20, True)


def test_it_is_the_same_at_any_batch_size_on_any_ranks_and_after_resuming():
    expected = everything(make(20))
    ranks = [make(5, rank=rank, world_size=2) for rank in range(2)]
    np.testing.assert_array_equal(everything(itertools.chain(*zip(*ranks, strict=True))), expected)
    first, resumed = make(), make()
    batches = first.forever()
    list(itertools.islice(batches, 7))
    resumed.load_state_dict(first.state_dict())
    assert_same_batches(itertools.islice(resumed.forever(), 9), itertools.islice(batches, 9))
    with pytest.raises(ValueError, match="weights"):
        make(weights=[1] * 20).load_state_dict(first.state_dict())


def test_golden_values():
    labels = make(8, seed=3).batch(2, 0).label.tolist()
    assert (labels, make(8, seed=3).batch(2, 0).image[:3, 0, 0, 0].round(3).tolist()) == (
        [0, 10, 0, 0, 0, 1, 0, 17],
        pytest.approx([0.714, 0.804, 0.878]),
    )


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "class_weights"),
        ([0] * 20, "All weights"),
        ([1] * 19 + [-1], r"weights\[19\]"),
        ([np.nan] * 20, "finite"),
        ("balance", "'balanced'"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        make(weights=weights)


@pytest.mark.filterwarnings("ignore:Skipped", "ignore:.*corrupt records")
@pytest.mark.parametrize("joined", [False, True])
def test_a_sample_of_weight_zero_never_stands_in(tmp_path, joined):
    path = records_with_one_damaged(tmp_path)
    data = imfeed.load(path, "train", on_error="skip")
    data = (imfeed.concat([data, numbered(5, size=32)]) if joined else data).subset(range(39, -1, -1))
    (batch,) = imfeed.Loader(data, 40, weights=np.isin(np.arange(40), (0, 19)), fields=("image", "id", "mask"))
    assert set(batch.id.tolist()) == {39}
    assert 0 < batch.mask.sum() < 40
