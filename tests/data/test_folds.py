import numpy as np
import pytest

import imfeed

from support import everything


def data_with(labels, kind=None):
    count = len(labels)
    return imfeed.from_arrays(np.zeros((count, 1, 1), np.uint8), labels, label_type=kind).with_fields(
        number=np.arange(count)
    )


def numbers(dataset):
    return dataset.columns["number"]


def random_tags(seed, count=600):
    return (np.random.default_rng(seed).random((count, 6)) < [0.02, 0.05, 0.1, 0.3, 0.5, 0.8]).astype(int)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("stratify", [False, True])
def test_folds_partition_the_data(seed, stratify):
    rng = np.random.default_rng(seed)
    k = int(rng.integers(2, 7))
    labels = rng.permutation(np.repeat(np.arange(5), rng.integers(k, 60, 5)))
    folds = data_with(labels).folds(k, seed=seed, stratify=stratify)
    assert sorted(np.concatenate([numbers(valid) for _, valid in folds])) == list(range(len(labels)))
    assert np.ptp([len(valid) for _, valid in folds]) <= 1
    for train, valid in folds:
        assert sorted([*numbers(train), *numbers(valid)]) == list(range(len(labels)))
    if stratify:
        assert np.ptp([np.bincount(valid.labels) for _, valid in folds], axis=0).max() <= 1


def test_a_seed_decides_the_folds_in_every_release():
    data = data_with(np.arange(9) % 3)
    assert [numbers(valid).tolist() for _, valid in data.folds(3)] == [[6, 3, 5], [8, 0, 4], [2, 1, 7]]
    assert [numbers(valid).tolist() for _, valid in data.folds(3, seed=1, stratify=True)] == [
        [8, 3, 7],
        [5, 1, 0],
        [6, 4, 2],
    ]
    assert [numbers(valid).tolist() for _, valid in data.folds(2, groups=np.arange(9) // 2)] == [
        [8, 3, 0, 2, 1],
        [6, 4, 5, 7],
    ]
    tagged = data_with(random_tags(0, 12)[:, 3:], "tags")
    assert numbers(tagged.split(4, stratify=True)[1]).tolist() == [10, 11, 5, 3]


@pytest.mark.parametrize("seed", range(5))
def test_every_tag_gets_its_share(seed):
    tags = random_tags(seed)
    data = data_with(tags, "tags")
    held = data.split(0.2, seed=seed, stratify=True)[1]
    assert len(held) == 120
    for part in (held, *(valid for _, valid in data.folds(5, seed=seed, stratify=True))):
        # Chance alone would miss by up to about ten.
        assert (np.abs(part.labels.sum(axis=0) - tags.sum(axis=0) / 5) <= [1.5, 1.5, 1.5, 1.5, 1.5, 2.5]).all()


def test_many_rare_tags_do_not_all_stay_in_the_larger_part():
    tags = np.zeros((400, 101))
    tags[np.arange(300), np.arange(300) // 3], tags[300:, 100] = 1, 1
    with pytest.warns(imfeed.DataWarning, match="held-out part lacks"):
        held = data_with(tags, "tags").split(0.1, stratify=True)[1]
    assert abs(held.labels[:, 100].sum() - 10) <= 1


@pytest.mark.parametrize("shape", [(500,), (500, 2)])
def test_every_range_of_values_gets_its_share(shape):
    values = np.random.default_rng(0).lognormal(size=shape).astype(np.float32)
    held = data_with(values, "value").split(100, stratify=True)[1]
    for every, own in zip(values.reshape(500, -1).T, held.labels.reshape(100, -1).T, strict=True):
        assert np.abs(np.histogram(own, np.quantile(every, np.linspace(0, 1, 11)))[0] - 10).max() <= len(shape)


@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_groups_stay_whole(seed, stratify):
    patients = np.random.default_rng(seed).integers(0, 150, 600)
    data = data_with(random_tags(seed)[:, 2:], "tags").with_fields(patient=[f"p{each}" for each in patients])
    options = {"seed": seed, "stratify": stratify, "groups": "patient"}
    for train, valid in (*data.folds(5, **options), data.split(0.2, **options)):
        assert not set(patients[numbers(train)]) & set(patients[numbers(valid)])
        assert abs(len(valid) - 120) <= 6


def test_no_fold_is_empty_and_impossible_ones_are_refused():
    data = data_with(np.arange(10) % 2)
    assert sorted(len(valid) for _, valid in data.folds(3, groups=[0] * 8 + [1, 2])) == [1, 1, 8]
    with pytest.raises(ValueError, match="2 groups cannot fill 3"):
        data.folds(3, groups=np.arange(10) % 2)
    for k in (1, 11):
        with pytest.raises(ValueError, match="k "):
            data.folds(k)
    with pytest.warns(imfeed.DataWarning, match="folds lack 2 of the classes"):
        data.folds(6, stratify=True)


def test_without_a_seed_one_is_drawn_unless_ranks_would_disagree(monkeypatch):
    data = data_with(np.zeros(200, int))
    assert set(numbers(data.split(100, seed=None)[1])) != set(numbers(data.split(100, seed=None)[1]))
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    with pytest.raises(ValueError, match="Give all one seed"):
        data.split(100, seed=None)


def test_balanced_weights_draw_each_tag_and_each_range_of_values_alike():
    def drawn(labels, kind):
        return everything(imfeed.Loader(data_with(labels, kind), 5000, weights="balanced", fields="label"), "label")

    tags = np.eye(3)[np.repeat([0, 1, 2], [9000, 900, 100])][:, 1:]
    assert drawn(tags, "tags").mean(axis=0) == pytest.approx([1 / 3, 1 / 3], abs=0.02)
    assert (drawn(np.repeat([1.0, 7.5], [9900, 100]), "value") > 5).mean() == pytest.approx(0.5, abs=0.02)


def test_a_class_that_some_folds_lack_is_named():
    data = imfeed.from_arrays(np.zeros((7, 2, 2), np.uint8), ["cat"] * 6 + ["dodo"])
    with pytest.warns(imfeed.DataWarning, match="'dodo'"):
        data.folds(3, stratify=True)
