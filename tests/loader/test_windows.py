import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T
from imfeed.loader import epochs

from support import assert_same_batches, noise, numbered


@pytest.fixture(autouse=True)
def short_windows_are_planned_ahead(monkeypatch):
    monkeypatch.setattr(epochs, "_WORTH_PLANNING_AHEAD", 100)


@pytest.fixture
def watched(monkeypatch):
    """Tells which threads plan windows of several steps."""
    watched = SimpleNamespace(fails_on_a_worker=False, by_a_worker=threading.Event(), by_the_consumer=0)
    plain = imfeed.Loader._jobs

    def jobs(loader, window):
        is_watched = loader._chosen_threads and len(window.places) > window.size
        if is_watched and threading.current_thread() is threading.main_thread():
            watched.by_the_consumer += 1
        elif is_watched:
            watched.by_a_worker.set()
            assert not watched.fails_on_a_worker
        return plain(loader, window)

    monkeypatch.setattr(imfeed.Loader, "_jobs", jobs)
    return watched


def loader_with(threads, count=640):
    return imfeed.Loader(numbered(count), 4, transforms=[T.RandomCrop(4)], shuffle=True, threads=threads)


def one_pass(loader, watched):
    watched.by_a_worker.clear()
    batches = []
    for step, batch in enumerate(loader):
        batches.append(batch)
        if step >= 48 and step % 16 == 0:  # each job of 16 steps wakes the worker
            watched.by_a_worker.wait(2)
    assert watched.by_a_worker.is_set()
    return batches


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("count", [640, 643])
def test_a_worker_plans_the_next_epoch_and_the_consumer_only_if_that_fails(fails, count, watched):
    watched.fails_on_a_worker = fails
    loader, reference = loader_with(1, count), loader_with(0, count)
    assert_same_batches(one_pass(loader, watched), reference)
    watched.by_the_consumer = 0
    for _ in range(3):
        assert_same_batches(one_pass(loader, watched), reference)
    assert watched.by_the_consumer == 3 * fails


@pytest.mark.parametrize(
    "move",
    [
        lambda loader: loader.set_epoch(7),
        lambda loader: loader.load_state_dict(loader.state_dict() | {"seed": 9}),
        lambda loader: loader.load_state_dict(loader.state_dict() | {"delivered": 8}),
        lambda loader: next(iter(loader)),
        lambda loader: loader.batch(1, 0),
    ],
)
def test_what_was_planned_ahead_serves_only_the_steps_that_it_is_for(move, watched):
    loader, reference = loader_with(1), loader_with(0)
    assert_same_batches(one_pass(loader, watched), reference)
    move(loader), move(reference)
    assert_same_batches(list(loader), reference)


def test_a_change_to_a_custom_transform_holds_from_the_next_epoch_on():
    class Row(T.CustomTransform):
        def plan(self, images):
            images.crop(self.top, 0, 1, 6)

    row, images = Row(), noise(640, 6, 6, 3)
    row.top = 0
    loader = imfeed.Loader(numbered(640), 4, transforms=[T.Compose([row])], dtype="uint8", threads=1)
    for row.top in range(4):
        for step, batch in enumerate(loader):
            time.sleep(0.01 * (step == 80))  # room for a worker to plan ahead
            np.testing.assert_array_equal(batch.image[:, 0], images[4 * step : 4 * step + 4, row.top])


@pytest.mark.parametrize("transforms", [[], [T.RandomCrop(4), T.MixUp()], [T.Views([T.RandomCrop(4)], [])]])
@pytest.mark.parametrize(("count", "world_size"), [(23, 1), (23, 2), (17, 2), (3, 1)])
def test_a_short_step_is_the_same_with_its_window_as_alone(transforms, count, world_size):
    loader = imfeed.Loader(numbered(count), 4, transforms=transforms, shuffle=True, rank=0, world_size=world_size)
    for step, batch in enumerate(loader):
        alone = loader.batch(0, step)
        np.testing.assert_equal(tuple(batch), tuple(alone))
    assert step == len(loader) - 1
