import threading

import pytest

import imfeed
from imfeed import transforms as T

from support import assert_same_batches, numbered


class Watched(T.CustomTransform):
    """A random crop that tells which threads plan it."""

    def __init__(self, fails_on_a_worker=False):
        self.fails_on_a_worker, self.by_a_worker, self.by_the_consumer = fails_on_a_worker, threading.Event(), 0

    def plan(self, images):
        images.crop(images.integers(3), images.integers(3), 4, 4)
        if threading.current_thread() is threading.main_thread():
            self.by_the_consumer += 1
        else:
            self.by_a_worker.set()
            assert not self.fails_on_a_worker


def loader_with(transform, threads):
    return imfeed.Loader(numbered(64), 4, transforms=[transform], shuffle=True, threads=threads)


def one_pass(loader, watched):
    watched.by_a_worker.clear()
    batches = iter(loader)
    first = next(batches)
    assert watched.by_a_worker.wait(30)
    return [first, *batches]


@pytest.mark.parametrize("fails", [False, True])
def test_a_worker_plans_the_next_epoch_and_the_consumer_only_if_that_fails(fails):
    watched = Watched(fails)
    loader, reference = loader_with(watched, 1), loader_with(Watched(), 0)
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
def test_what_was_planned_ahead_serves_only_the_steps_that_it_is_for(move):
    watched = Watched()
    loader, reference = loader_with(watched, 1), loader_with(Watched(), 0)
    assert_same_batches(one_pass(loader, watched), reference)
    move(loader), move(reference)
    assert_same_batches(list(loader), reference)
