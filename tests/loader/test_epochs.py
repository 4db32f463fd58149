"""The epoch rules, and resuming."""

import itertools
import json
import random

import pytest

import imfeed
from imfeed import transforms as T

from support import assert_same_batches, everything, numbered


def make(count=23, batch_size=4, **options):
    options = {"transforms": [T.RandomCrop(4), T.RandomHorizontalFlip()], "shuffle": True, "seed": 9, **options}
    return imfeed.Loader(numbered(count), batch_size, fields=("image", "id", "mask"), **options)


def epoch(number, start=0):
    loader = make()
    return [loader.batch(number, step) for step in range(start, len(loader))]


def saved_after(steps, loader):
    list(itertools.islice(loader.forever(), steps))
    return json.loads(json.dumps(loader.state_dict()))


def test_each_pass_is_the_next_epoch_and_a_new_full_shuffle():
    loader = make()
    for number in range(3):
        assert_same_batches(loader, epoch(number))
    orders = [everything(loader, "id").tolist() for _ in range(3)]
    assert len({tuple(order) for order in orders}) == 3
    assert all(sorted(order) == list(range(23)) for order in orders)


def test_iter_is_free_and_the_epoch_is_fixed_at_the_first_batch():
    loader = make()
    iter(loader)
    batches = iter(loader)
    loader.sampler.set_epoch(2)
    assert_same_batches(batches, epoch(2))


@pytest.mark.parametrize("taken", [1, 6])
def test_a_pass_that_never_reaches_its_end_still_counts(taken):
    loader = make()
    batches = iter(loader)
    assert_same_batches(itertools.islice(batches, taken), epoch(0)[:taken])
    assert_same_batches(loader, epoch(1))


def test_set_epoch_repeats_an_epoch_from_its_start():
    loader = make()
    next(iter(loader))
    for _ in range(2):
        loader.set_epoch(0)
        loader.set_epoch(0)
        assert_same_batches(loader, epoch(0))


def test_passes_side_by_side_do_not_disturb_each_other():
    loader = make()
    first, second = zip(*zip(loader, loader, strict=True), strict=True)
    assert_same_batches([*first, *second, *loader], epoch(0) + epoch(1) + epoch(2))


def test_batch_changes_nothing():
    loader = make()
    before = loader.state_dict()
    loader.batch(7, 5)
    assert loader.state_dict() == before
    with pytest.raises(IndexError, match="6 steps"):
        loader.batch(0, 6)


def test_forever_runs_through_the_epochs_and_follows_a_loaded_state():
    loader = make()
    batches = loader.forever()
    assert_same_batches(itertools.islice(batches, 15), epoch(0) + epoch(1) + epoch(2)[:3])
    loader.load_state_dict(saved_after(2, make()))
    assert_same_batches(itertools.islice(batches, 4), epoch(0, start=2))


@pytest.mark.parametrize("seed", range(40))
def test_resuming_at_any_step_changes_nothing(seed):
    rng = random.Random(seed)
    world_size, batch_size = rng.randint(1, 3), rng.randint(2, 5)
    options = {
        "count": rng.randint(world_size * batch_size, 30),
        "batch_size": batch_size,
        "rank": rng.randrange(world_size),
        "world_size": world_size,
        "shuffle": rng.choice([False, True, True, "blocks"]),
        **rng.choice([{}, {"drop_last": True}, {"pad_last": True}]),
    }
    steps = len(make(**options))
    expected = list(itertools.islice(make(**options).forever(), 3 * steps))
    for stop in range(steps + 2):
        between, resumed = make(**options), make(**options, threads=rng.randint(0, 2))
        between.load_state_dict(saved_after(stop, make(**options)))
        resumed.load_state_dict(between.state_dict())
        assert len(resumed) == steps
        assert_same_batches((batch for _ in range(3 - stop // steps) for batch in resumed), expected[stop:])


def test_set_epoch_keeps_a_restored_position_only_for_its_own_epoch():
    for number, expected in ((1, epoch(1, start=2)), (2, epoch(2))):
        loader = make()
        iter(loader)
        loader.load_state_dict(saved_after(8, make()))
        batches = iter(loader)
        loader.sampler.set_epoch(number)
        assert_same_batches(batches, expected)


def test_set_epoch_in_mid_pass_does_not_rewind_the_state_and_a_live_pass_follows_a_loaded_one():
    loader = make()
    batches = iter(loader)
    next(batches), next(batches)
    loader.set_epoch(0)
    state = loader.state_dict()
    assert state["delivered"] == 8
    next(batches)
    loader.load_state_dict(state)
    assert_same_batches(batches, epoch(0, start=2))


def test_a_drawn_seed_is_shown_and_saved():
    loader, resumed = make(seed=None), make(seed=None)
    assert len({make(seed=None).seed for _ in range(5)}) > 1
    resumed.load_state_dict(saved_after(2, loader))
    assert resumed.seed == loader.seed
    assert_same_batches(resumed, list(make(seed=loader.seed))[2:])


def test_a_state_of_version_1_opens():
    state = {
        "version": 1,
        "seed": 9,
        "epoch": 1,
        "delivered": 8,
        "shuffle": True,
        "samples": 23,
        "fingerprint": "0bc6e1134cdfa2bf",
    }
    loader = make()
    loader.load_state_dict(state)
    assert_same_batches(loader, epoch(1, start=2))


def test_a_state_of_other_data_is_refused_with_both_fingerprints():
    data = numbered(30)
    one, other = (imfeed.Loader(data.split(7, seed=seed)[0]) for seed in (0, 1))
    with pytest.raises(ValueError, match=f"{one.state_dict()['fingerprint']}.*{other.state_dict()['fingerprint']}"):
        other.load_state_dict(one.state_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "Upgrade"),
        ({"epoch": -1}, "damaged"),
        ({"epoch": "1"}, "damaged"),
        ({"delivered": 23}, "damaged"),
        ({"shuffle": False}, "shuffle=False"),
        ({"shuffle": "blocks"}, "shuffle='blocks'"),
        ({"shuffle": "yes"}, "damaged"),
    ],
)
def test_a_state_that_cannot_be_right_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        make().load_state_dict(make().state_dict() | change)
