import numpy as np
import pytest

import imfeed

from support import noise, numbered


def data_of(labels):
    return imfeed.from_arrays(noise(len(labels), 2, 2), labels)


def positions(dataset):
    return dataset._ids


@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_groups_stay_whole_and_every_sample_is_kept(seed, shuffle, stratify):
    rng = np.random.default_rng(seed)
    groups, labels = rng.integers(0, 300, 1000), rng.choice(3, 1000, p=[0.7, 0.2, 0.1])
    rest, held = data_of(labels).split(0.2, seed=seed, shuffle=shuffle, stratify=stratify, groups=groups)
    assert sorted([*positions(rest), *positions(held)]) == list(range(1000))
    assert not set(groups[positions(rest)]) & set(groups[positions(held)])
    assert abs(len(held) - 200) <= (0 if shuffle and not stratify else 5)
    assert all((np.diff(positions(part)) > 0).all() != shuffle for part in (rest, held))
    if stratify:
        assert np.bincount(held.labels) == pytest.approx(np.bincount(labels) / 5, abs=2)


def test_the_order_is_pinned_and_does_not_depend_on_how_groups_are_named():
    groups = np.arange(20) // 2
    for names in (groups, -groups, [f"person {group}" for group in groups], groups[:, None] / 2):
        assert numbered(20).split(6, seed=1, groups=names)[1].labels.tolist() == [18, 0, 12, 1, 13, 19]


@pytest.mark.parametrize("options", [{}, {"stratify": True}, {"stratify": True, "shuffle": False}])
def test_groups_of_one_hold_out_the_same_samples_as_none(options):
    data = data_of(np.arange(100) % 3)
    plain, grouped = (data.split(30, groups=groups, **options)[1] for groups in (None, np.arange(100)))
    assert sorted(positions(plain)) == sorted(positions(grouped))


def test_without_shuffling_the_last_groups_are_held_out():
    groups = np.repeat([5, 9, 3, 7, 1], [1, 6, 4, 5, 6])
    assert positions(data_of(np.zeros(22)).split(12, shuffle=False, groups=groups)[1]).tolist() == list(range(11, 22))


def test_large_groups_are_held_out_as_often_as_small_ones():
    groups = np.concatenate([np.arange(500) // 10, 50 + np.arange(500)])
    held = np.concatenate([numbered(1000, 1).split(300, seed=seed, groups=groups)[1].labels for seed in range(30)])
    assert (held < 500).mean() == pytest.approx(0.5, abs=0.06)


def test_a_column_serves_in_python_and_in_a_config():
    np.savez("a.npz", x=noise(60, 4, 4), y=np.arange(60) % 2, identity=np.arange(60) % 10)
    config = {"version": 1, "data": {"source": "a.npz"}, "split": {"held_out": 12, "groups": "identity"}}
    view = imfeed.load("a.npz", "train").subset(np.arange(60)[::-1])
    for rest, held in (view.split(12, groups="identity"), [one.dataset for one in imfeed.from_config(config).values()]):
        assert (len(held), len(set(held.columns["identity"])), len(set(rest.columns["identity"]))) == (12, 2, 8)
    with pytest.raises(ValueError, match="Did you mean 'identity'"):
        view.split(12, groups="identiy")


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("count", [2, 18])
def test_coarse_groups_leave_neither_part_empty_and_say_so(count, shuffle):
    with pytest.warns(imfeed.DataWarning, match=f"10 samples are held out instead of {count}"):
        rest, held = imfeed.from_arrays(noise(20, 2, 2)).split(count, shuffle=shuffle, groups=np.arange(20) // 10)
    assert (len(rest), len(held)) == (10, 10)


def test_none_or_all_can_be_held_out():
    assert [len(numbered(6).split(count, groups=[0] * 6)[1]) for count in (0, 6)] == [0, 6]


@pytest.mark.parametrize(
    ("groups", "error", "message"),
    [
        ([0, 1], ValueError, "each of the 4 samples"),
        ([7] * 4, ValueError, "one group"),
        ([0, 1, np.nan, 1], ValueError, "no value at position 2"),
        ([0, None, 1, 1], TypeError, "NoneType and int"),
        ("identity", ValueError, "has no columns"),
        ({"train": [0, 1, 2, 3]}, TypeError, r"report.groups\['train'\]"),
    ],
)
def test_wrong_groups(groups, error, message):
    with pytest.raises(error, match=message):
        numbered(4).split(2, groups=groups)
