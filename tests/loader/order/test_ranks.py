import itertools

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T
from imfeed.loader.order.schedule import Schedule

from support import everything, extra, numbered, run_python


def ranks_of(count, batch_size, world_size, **options):
    options = {"transforms": [T.RandomCrop(3)], "shuffle": True, "fields": ("image", "id", "mask"), **options}
    return [
        imfeed.Loader(numbered(count), batch_size, rank=r, world_size=world_size, **options) for r in range(world_size)
    ]


def dealt(total, batch_size, world_size, drop_last=False, pad_last=False):
    """For each step, each rank's real places."""
    schedules = [Schedule(total, batch_size, drop_last, pad_last, rank, world_size) for rank in range(world_size)]
    (steps,) = set(map(len, schedules))
    each = [[schedule.steps(step, 1) for schedule in schedules] for step in range(steps)]
    assert all(len({tuple(one.delivered) for one in step}) == 1 for step in each)
    assert not pad_last or all(len(one.places) == batch_size for step in each for one in step)
    return [[(one.places if one.real is None else one.places[one.real]).tolist() for one in step] for step in each]


def test_every_sample_is_seen_once_in_equal_steps_or_the_error_names_the_remedies():
    for total, batch_size, world_size in itertools.product(range(1, 26), range(1, 5), range(1, 6)):
        impossible = total < world_size or (batch_size == 1 and total % world_size)
        for pad_last in (False, True):
            if impossible and not pad_last:
                with pytest.raises(ValueError, match=r"drop_last.*pad_last"):
                    dealt(total, batch_size, world_size)
                continue
            steps = dealt(total, batch_size, world_size, pad_last=pad_last)
            assert [place for step in steps for rank in step for place in rank] == list(range(total))
            for sizes in ([len(rank) for rank in step] for step in steps):
                assert max(sizes) - 1 <= min(sizes) <= max(sizes) <= batch_size
                assert pad_last or min(sizes) > 0
        whole = total - total % (batch_size * world_size)
        assert np.ravel(dealt(total, batch_size, world_size, drop_last=True)).tolist() == list(range(whole))


def test_a_tail_that_would_leave_a_rank_empty_is_evened_out_with_the_step_before():
    assert dealt(9, 4, 2) == [[[0, 1, 2], [3, 4]], [[5, 6], [7, 8]]]


def test_ranks_together_give_the_global_batches_of_one_process():
    (alone,), ranks = ranks_of(50, 12, 1), ranks_of(50, 4, 3)
    together = [np.concatenate([batch.image for batch in step]) for step in zip(*ranks, strict=True)]
    expected = [batch.image for batch in alone]
    np.testing.assert_array_equal(together[:-2], expected[:-2])
    np.testing.assert_array_equal(np.concatenate(together), np.concatenate(expected))
    assert [len(loader.sampler) for loader in ranks] == [len(everything(loader, "id")) for loader in ranks]


def test_padding_is_masked_so_that_each_id_counts_once():
    batches = [batch for loader in ranks_of(10, 2, 4, pad_last=True) for batch in loader]
    assert sorted(everything(batches, "id")[everything(batches, "mask")]) == list(range(10))


def test_a_state_is_the_same_on_every_rank_and_resumes_on_another_world_size():
    before, after = ranks_of(41, 3, 2), ranks_of(41, 2, 5)
    streams = [iter(loader) for loader in before]
    seen = [next(stream) for _ in range(3) for stream in streams]
    assert before[0].state_dict() == before[1].state_dict()
    for loader in after:
        loader.load_state_dict(before[0].state_dict())
    seen += [batch for step in zip(*after, strict=True) for batch in step]
    np.testing.assert_array_equal(everything(seen), everything(ranks_of(41, 41, 1)[0]))


def test_ranks_are_found_late_from_the_environment_and_arguments_override_them(monkeypatch):
    found, alone, drawn = (
        imfeed.Loader(numbered(8), 2, **options) for options in ({}, {"world_size": 1}, {"seed": None})
    )
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="RANK is not set"):
        len(found)
    monkeypatch.setenv("RANK", "1")
    assert everything(found, "label").tolist() == [2, 3, 6, 7]
    assert everything(alone, "label").tolist() == list(range(8))
    with pytest.raises(ValueError, match="one seed"):
        next(iter(drawn))
    with pytest.raises(ValueError, match="Pass rank="):
        len(imfeed.Loader(numbered(8), world_size=4))


def test_torch_distributed_comes_before_the_environment():
    extra("torch")
    code = """
        import numpy as np, imfeed, torch.distributed as dist
        from torch.testing._internal.distributed.fake_pg import FakeStore
        loader = imfeed.Loader(imfeed.from_arrays(np.zeros((6, 2, 2), np.uint8)), fields="id")
        dist.init_process_group("fake", rank=2, world_size=3, store=FakeStore())
        print([int(batch.id[0]) for batch in loader])
    """
    assert run_python(code, RANK="0", WORLD_SIZE="2").strip() == "[2, 5]"


def test_lightnings_launcher_tells_the_rank_on_its_first_node_only(monkeypatch):
    for name, value in {"WORLD_SIZE": "4", "LOCAL_RANK": "1", "NODE_RANK": "0"}.items():
        monkeypatch.setenv(name, value)
    assert everything(imfeed.Loader(numbered(8)), "label").tolist() == [1, 5]
    monkeypatch.setenv("NODE_RANK", "1")
    with pytest.raises(ValueError, match="RANK is not set"):
        len(imfeed.Loader(numbered(8)))


def test_ranks_get_a_new_order_without_set_epoch_and_seeds_are_not_added_to_epochs():
    ranks = ranks_of(10, 5, 2)
    first, second = ([everything(loader, "id").tolist() for loader in ranks] for _ in range(2))
    assert first != second
    assert sorted(second[0] + second[1]) == list(range(10))
    assert everything(ranks_of(10, 5, 2, seed=1)[0], "id").tolist() != second[0]


def test_a_pass_abandoned_after_one_batch_warns_under_several_ranks():
    loader = ranks_of(40, 4, 2)[0]
    next(iter(loader))
    with pytest.warns(UserWarning, match=r"epoch 1.*disagree.*loader\.batch") as caught:
        batches = [batch for batch in loader]  # noqa: C416
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_array_equal(batches[0].id, loader.batch(1, 0).id)


@pytest.mark.parametrize(
    ("count", "world_size", "taken", "then"),
    [
        (40, 1, 1, iter),
        (40, 2, 2, iter),
        (8, 2, 1, iter),
        (40, 2, 1, lambda loader: loader.sampler.set_epoch(1)),
        (40, 2, 1, lambda loader: loader.load_state_dict(loader.state_dict() | {"epoch": 1, "delivered": 0})),
    ],
)
def test_other_short_passes_do_not_warn(count, world_size, taken, then):
    loader = ranks_of(count, 4, world_size)[0]
    list(itertools.islice(loader, taken))
    then(loader)
    np.testing.assert_array_equal(next(iter(loader)).id, loader.batch(1, 0).id)
