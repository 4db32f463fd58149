"""Steps are planned many at a time, in windows. A worker can plan the next window while this one is rendered.

The next window may be the next epoch's first. This hides planning from a consumer that is training, but one that only
takes batches still waits for the GIL.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from imfeed.core.ndarrays import Flags, Integers
from imfeed.engine.render.buffers import BufferPool
from imfeed.loader.order.schedule import Schedule, Steps
from imfeed.runtime.threads import Job
from imfeed.runtime.work_queue import WorkQueue

_MOST_AHEAD = 3  # an epoch may end with two short steps, each a window of its own

Jobs: TypeAlias = Iterator[Job[Iterable[Any]]]


class Window(NamedTuple):
    """Consecutive steps of one size, for which a loader makes the jobs."""

    seed: int
    epoch: int
    size: int
    places: Integers
    """Where the samples stand in the epoch."""
    positions: Integers
    """Where they stand in the data set."""
    real: Flags | None
    pool: BufferPool
    queue: WorkQueue
    tail: int = 0
    """The samples of a last, shorter step, which cost less to plan with the others than by themselves."""
    partners: Flags | None = None
    """As in `Steps`."""

    @property
    def partner_count(self) -> int:
        """In each step of a loader that mixes, the samples that are rendered but not delivered."""
        return 1 if self.partners is None else int(np.count_nonzero(self.partners))

    def even_parts(self) -> list[tuple["Window", int]]:
        """Windows without a tail, each with the number of samples before it."""
        if not self.tail:
            return [(self, 0)]
        cut = len(self.places) - self.tail
        whole = self._replace(places=self.places[:cut], positions=self.positions[:cut], tail=0)
        tail = whole._replace(size=self.tail, places=self.places[cut:], positions=self.positions[cut:])
        return [(whole, 0), (tail, cut)]

    def runs(self, kinds: Integers) -> Iterator[tuple["Window", int]]:
        """A window for each run of steps of one kind, with that kind. Only a window of one step has padding."""
        end = 0
        for kind, steps in groupby(kinds.tolist()):
            start, end = end, end + len(list(steps)) * self.size
            yield self._replace(places=self.places[start:end], positions=self.positions[start:end]), kind


class StepRange(NamedTuple):
    """The steps first..end-1 of an epoch."""

    seed: int
    epoch: int
    schedule: Schedule
    first: int
    end: int

    def first_steps(self, samples: int) -> Steps:
        """As many as have one size and fit a window of so many samples, but at least one."""
        return self.schedule.steps(self.first, min(max(samples // self.schedule.batch_size, 1), self.end - self.first))

    def after(self, count: int) -> "StepRange":
        """What follows the first so many steps: the rest, or else the next epoch."""
        if self.first + count < self.end:
            return self._replace(first=self.first + count)
        whole = replace(self.schedule, start=0)
        return StepRange(self.seed, self.epoch + 1, whole, 0, len(whole))


class PlannedWindow(NamedTuple):
    delivered: list[int]
    """The count of samples delivered after each of its steps."""
    jobs: Jobs


Planner: TypeAlias = Callable[[StepRange, "Workspace"], PlannedWindow]
"""Plans the first window of some steps."""


class Workspace:
    """What one pass at a time works with, and leaves to the next."""

    def __init__(self, threads: int) -> None:
        self.threads, self.pool = threads, BufferPool(4 * threads + 16)
        self._ahead: dict[StepRange, PlannedWindow] = {}

    @cached_property
    def queue(self) -> WorkQueue:
        """Made only when a window needs it, so that all kernels are compiled side by side."""
        return WorkQueue(self.threads)

    def planned(self, steps: StepRange, plan: Planner) -> PlannedWindow:
        """A worker that has not finished planning is not waited for."""
        return self._ahead.pop(steps, None) or plan(steps, self)

    def plan_ahead(self, steps: StepRange, plan: Planner) -> None:
        """Plan the next window of several steps, and the single steps before it."""
        ahead = self._ahead = {}

        def errand() -> None:
            with suppress(Exception):  # the consumer then plans it again, and gets the error when it is due
                rest = steps
                for _ in range(_MOST_AHEAD):
                    window = ahead[rest] = plan(rest, self)
                    if len(window.delivered) > 1:
                        break
                    rest = rest.after(1)

        self.queue.send_on_errand(errand)

    def end_pass(self) -> None:
        if queue := vars(self).get("queue"):
            queue.dismiss_workers()
            if not queue.is_empty:  # the pass was left early
                del self.queue
                self._ahead = {}
