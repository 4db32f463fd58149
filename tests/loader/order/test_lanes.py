"""The order of `shuffle="shards"`, how ranks share it, and which shards they need for it."""

from dataclasses import replace

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T
from imfeed.loader.order.lane_order import LaneOrder, default_lanes, mixed_in_a_lane
from imfeed.loader.order.schedule import Schedule
from imfeed.loader.order.shard_needs import most_at_once, needs_of

from support import everything, noise

GOLDEN = {1: [4364, 2981, 4519, 2391, 2133], 4: [4413, 2592, 2556, 4479, 829], 8: [4412, 775, 698, 2988, 4194]}


def sharded(counts, size=4):
    """Sample n has the label n, and one data set stands for each shard."""
    numbers = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
    return imfeed.concat(imfeed.from_arrays(noise(len(own), size, size, 3, seed=own[0]), own) for own in numbers)


def test_the_order_and_the_default_lanes_never_change():
    counts = np.array([100 + 7 * (shard % 5) for shard in range(40)])
    places = np.array([0, 1, 2, 2000, counts.sum() - 1])
    assert {
        lanes: LaneOrder(counts, lanes, 1, 2, shuffles=True).positions(places).tolist() for lanes in (1, 4, 8)
    } == GOLDEN
    assert list(map(default_lanes, (1, 15, 16, 63, 64, 128, 255, 256, 10_000))) == [1, 1, 2, 2, 4, 4, 4, 8, 8]


@pytest.mark.parametrize("seed", range(40))
def test_each_sample_comes_once_and_ranks_need_no_shard_but_those_foreseen(seed):
    random = np.random.default_rng(seed)
    counts = random.integers(1, random.choice([4, 40]), random.integers(6, 40)) + random.choice([1, 30])
    lanes, world, shuffles = int(random.choice([1, 2, 3, 4, 8])), int(random.integers(1, 5)), seed % 4 > 0
    total, starts, ending = int(counts.sum()), np.cumsum(counts) - counts, seed % 3
    order = LaneOrder(counts, lanes, seed, 0, shuffles=shuffles)
    start = int(random.integers(total // 2)) * (seed % 2)
    whole = Schedule(total, int(random.integers(2, 20)), ending == 1, ending == 2, world_size=world, start=start)
    whole = replace(whole, with_partner=seed % 5 == 0, lanes=lanes)
    assert sorted(order.positions(np.arange(total))) == list(range(total))

    delivered = []
    for rank in range(world if total - start >= whole.global_size else 0):
        schedule = replace(whole, rank=rank)
        shards, firsts, lasts = needs_of(order, starts, schedule, 0, len(schedule))
        most, used = most_at_once(schedule, range(rank, rank + 1), counts, mixed_in_a_lane(lanes, shuffles)), set()
        for step in range(len(schedule)):
            steps, held = schedule.steps(step, 1), set(shards[(firsts <= step) & (step <= lasts)])
            own = set(starts.searchsorted(order.positions(steps.places), "right") - 1)
            assert own <= held
            assert len(held) <= most
            used |= own
            plain = replace(schedule, with_partner=False).steps(step, 1)
            delivered += plain.places[plain.real if plain.real is not None else slice(None)].tolist()
        assert used == set(shards)
    dropped = (total - start) % whole.global_size * whole.drop_last
    assert sorted(delivered) == list(range(start, total - dropped)) or total - start < whole.global_size


@pytest.mark.parametrize(("shards", "least"), [(8, 4), (20, 4), (64, 8)])
def test_every_batch_mixes_several_shards_and_every_epoch_others(shards, least):
    loader = imfeed.Loader(sharded([128] * shards, 1), 128, shuffle="shards", fields=("label",))
    first, second = ([set(batch.label // 128) for batch in loader] for _ in range(2))
    assert min(map(len, first + second)) >= least
    assert first != second


def test_a_part_of_a_data_set_goes_by_the_shards_that_its_samples_lie_in():
    part = sharded([50] * 32).split(0.5)[0]
    batches = list(imfeed.Loader(part, 8, shuffle="shards", fields=("label",)))
    assert sorted(everything(batches, "label")) == sorted(part.labels)
    assert len({label // 50 for batch in batches[:4] for label in batch.label}) <= 6


@pytest.mark.parametrize("fields", [("image", "label", "id"), ("image", "label", "id", "depth")])
def test_a_sample_is_mixed_with_the_one_before_it_in_its_lane(fields):
    data = sharded([11] * 8)
    data = data.with_fields(depth=imfeed.fields.Depth(np.arange(88, dtype=np.uint16).repeat(16).reshape(88, 4, 4)))
    images, mixing = data.arrays()[0] / 255, T.CutMix(1.0) if "depth" in fields else T.MixUp(1.0)
    plain = imfeed.Loader(data, 22, shuffle="shards", lanes=4, fields=("id",))
    mixed = imfeed.Loader(data, 22, shuffle="shards", lanes=4, fields=fields, transforms=[mixing])
    for step, (batch, (ids,)) in enumerate(zip(mixed, plain, strict=True)):
        lanes = np.sort(np.arange(22 * step, 22 * step + 22) % 4)
        partners = np.concatenate([np.roll(ids[lanes == lane], 1) for lane in range(4)])
        shares = batch.label[np.arange(22), ids]
        np.testing.assert_array_equal(batch.id, ids)
        np.testing.assert_allclose(batch.label[np.arange(22), partners], 1 - shares, atol=1e-6)
        if "depth" in fields:
            shares = batch.depth == ids[:, None, None]
            np.testing.assert_array_equal(batch.depth, np.where(shares, ids[:, None, None], partners[:, None, None]))
        shares = shares.reshape(22, *(shares.shape[1:] or (1, 1)), 1)
        np.testing.assert_allclose(batch.image, shares * images[ids] + (1 - shares) * images[partners], atol=1e-5)


def test_a_state_is_refused_on_the_same_samples_in_other_shards():
    images = noise(40, 2, 2, 3)
    loader = imfeed.Loader(imfeed.from_arrays(images), 4, shuffle="shards")
    next(iter(loader))
    with pytest.raises(ValueError, match="shards of other sizes"):
        loader.load_state_dict(loader.state_dict() | {"shards": "0"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shuffle": True, "lanes": 2}, 'lanes= is for shuffle="shards"'),
        ({"shuffle": "shards", "weights": "balanced"}, "weights choose among all samples"),
        ({"shuffle": "shard"}, "Did you mean 'shards'"),
    ],
)
def test_arguments_that_do_not_go_with_it(arguments, message):
    with pytest.raises(ValueError, match=message):
        imfeed.Loader(sharded([4, 4]), **arguments)
