import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import assert_same_batches, everything, numbered


def in_mid_epoch(**options):
    loader = imfeed.Loader(numbered(20), 4, shuffle=True, **options)
    loader.set_epoch(3)
    loader.open_pass = iter(loader)
    return loader, next(loader.open_pass).label


@pytest.mark.parametrize("seed", [5, None])
def test_replace_goes_on_from_the_same_position(seed):
    loader, first = in_mid_epoch(seed=seed, transforms=iter([T.RandomCrop(4)]))
    state, other = loader.state_dict(), loader.replace(batch_size=8)
    expected = imfeed.Loader(numbered(20), 8, shuffle=True, transforms=[T.RandomCrop(4)])
    expected.load_state_dict(state)
    assert other.state_dict() == state
    batches = list(other)
    assert_same_batches(batches, expected)
    assert sorted([*first, *everything(batches, "label")]) == list(range(20))
    assert (loader.state_dict(), loader.batch_size, other.state_dict()["epoch"]) == (state, 4, 4)
    assert other.replace(transforms=[T.CenterCrop(2)]).batch(0, 0).image.shape == (8, 2, 2, 3)


@pytest.mark.parametrize(
    "change", [{"shuffle": False}, {"seed": 1}, {"dataset": numbered(9)}, {"weights": np.ones(20)}]
)
def test_another_order_starts_the_epoch_afresh(change):
    expected = imfeed.Loader(**{"dataset": numbered(20), "batch_size": 4, "shuffle": True} | change)
    expected.set_epoch(3)
    assert_same_batches(in_mid_epoch()[0].replace(**change), expected)


def test_replace_after_a_pass_was_left_gives_the_whole_next_epoch_as_the_old_loader_does():
    loader = imfeed.Loader(numbered(20), 4, shuffle=True)
    next(iter(loader))
    other = loader.replace(threads=0)
    assert other.state_dict() == loader.state_dict()
    batches = list(other)
    assert sorted(everything(batches, "label")) == list(range(20))
    assert_same_batches(batches, loader)


def test_replace_keeps_a_restored_position():
    loader = imfeed.Loader(numbered(20), 4, shuffle=True)
    loader.load_state_dict(in_mid_epoch()[0].state_dict())
    assert len(everything(list(loader.replace(batch_size=3)), "label")) == 16


def test_a_loader_that_was_replaced_many_times_plans_as_much_at_once_as_a_new_one():
    first = loader = imfeed.Loader(numbered(20), 4)
    for _ in range(3):
        loader = loader.replace()
    assert loader._window_samples == first._window_samples


def test_a_subclass_keeps_its_own_arguments_and_attributes():
    class Small(imfeed.Loader):
        def __init__(self, count):
            self.transforms = "its own"
            super().__init__(numbered(count), 2)

    other = Small(6).replace(batch_size=3)
    assert (type(other), other.transforms, len(other)) == (Small, "its own", 2)


@pytest.mark.parametrize(
    "name", ["transforms", "transform", "shuffle", "batch_size", "dataset", "num_workers", "collate_fn"]
)
def test_assigning_an_argument_names_replace(name):
    loader = imfeed.Loader(numbered(4))
    with pytest.raises(AttributeError, match="replace"):
        setattr(loader, name, None)
    loader.my_own_note = 1


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("num_workers", "threads="),
        ("transform", "transforms="),
        ("collate_fn", "fields="),
        ("shufle", "mean 'shuffle'"),
    ],
)
def test_a_foreign_argument_gets_what_to_write(name, advice):
    with pytest.raises(TypeError, match=advice):
        imfeed.Loader(numbered(4), **{name: 2})
    with pytest.raises(TypeError, match=advice):
        imfeed.Loader(numbered(4)).replace(**{name: 2})
