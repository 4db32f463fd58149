"""What every loader shares: epochs, order, ranks, resuming and working ahead."""

import copy
import os
import secrets
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple, NoReturn, Self, TypeAlias

import numpy as np

from imfeed.core.arguments import flag, whole_number
from imfeed.core.ndarrays import Integers
from imfeed.loader.frameworks.adapter import FrameworkAdapter
from imfeed.loader.loader_arguments import TORCH_HINTS
from imfeed.loader.order.schedule import Schedule
from imfeed.loader.order.shuffle import Blocks, block_positions, checked_shuffle, shuffled_positions
from imfeed.loader.order.state import State
from imfeed.loader.torch_workers import check_worker_may_iterate
from imfeed.loader.windows import Jobs, PlannedWindow, StepRange, Window, Workspace
from imfeed.runtime.cores import own_cores
from imfeed.runtime.ranks import Ranks
from imfeed.runtime.threads import ForkedError, work_ahead

# Samples are ordered and planned this many at a time: with small images, Python's overhead per call is the whole cost.
_WINDOW_SAMPLES = 16384
_JOBS_BEFORE_PLANNING = 3  # or the planning worker would keep the GIL from the first batch
_WORTH_PLANNING_AHEAD = 4096  # samples: a shorter window is over before the worker is done
_MOST_THREADS = 1024

JobMaker: TypeAlias = Callable[[StepRange, Workspace, deque[int]], Jobs]
"""It also appends the count of samples delivered after each step, before that step's job."""


class Position(NamedTuple):
    epoch: int
    delivered: int


@dataclass
class Cursor:
    upcoming: Position
    """Where the next pass starts."""
    reached: tuple[int, int]
    """What a state says."""
    restores: int = 0
    only_peeked: bool = False
    """The last pass has delivered one batch of several."""
    was_placed: bool = False
    """The user has chosen an epoch, or loaded a state."""
    epoch_under_way: int | None = None
    global_size: int | None = None
    """That of the batches that led to `reached`, where it is known. Ranks may come and go in between."""


class EpochLoader(ABC):
    """A subclass says how positions become batches."""

    batch_sampler = None
    """Trainers look here, and then at `sampler`, for something with `set_epoch`."""
    _arguments: dict[str, Any]
    _window_samples = _WINDOW_SAMPLES
    _plans_ahead = False
    """Whether `_jobs` takes windows with a tail, also on a worker's thread and before they are asked for."""
    _blocks = Blocks(samples=64, in_a_window=256)
    _shuffles: tuple[str, ...] = ("blocks",)

    def __init__(
        self,
        samples: int,
        batch_size: int,
        *,
        shuffle: bool | str,
        seed: int | None,
        drop_last: bool,
        pad_last: bool,
        adapter: FrameworkAdapter,
        threads: int | None,
        ranks: Ranks,
    ) -> None:
        batch_size = whole_number("batch_size", batch_size, 1)
        self._whole = Schedule(samples, batch_size, flag("drop_last", drop_last), flag("pad_last", pad_last))
        if drop_last and pad_last:
            raise ValueError("drop_last and pad_last are two ways to end an epoch. Choose one.")
        self._check_has_steps(self._whole)
        self._shuffle = checked_shuffle(shuffle, self._shuffles)
        self._seed_was_drawn = seed is None
        self._seed = secrets.randbits(31) if seed is None else whole_number("seed", seed)
        adapter.check_device_exists()
        self._adapter, self._ranks = adapter, ranks
        self._chosen_threads = None if threads is None else min(whole_number("threads", threads), _MOST_THREADS)
        self._cursor = Cursor(Position(0, 0), (0, 0))
        self._spare_workspaces: list[Workspace] = []
        self._made_in = os.getpid()

    @abstractmethod
    def _jobs(self, window: Window) -> Jobs:
        """Jobs that give the window's batches, in order."""

    @abstractmethod
    def _fingerprint(self) -> str: ...

    @abstractmethod
    def _prepare(self) -> None:
        """Called on the consumer's thread before each window."""

    @property
    def batch_size(self) -> int:
        """Samples in each batch of this rank."""
        return self._whole.batch_size

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def sampler(self) -> "Sampler":
        """For trainers that call `loader.sampler.set_epoch`."""
        return Sampler(self)

    def __len__(self) -> int:
        """This rank's steps in a whole epoch."""
        return len(self._schedule())

    def __iter__(self) -> Iterator[Any]:
        """A pass over one epoch. It costs and changes nothing until its first batch is asked for."""
        has_own_rank, is_fixed = self._arguments["rank"] is not None, self._has_one_epoch
        check_worker_may_iterate(
            self._made_in, has_own_rank=has_own_rank, has_own_epoch=self._cursor.was_placed or is_fixed
        )
        self._warn_after_a_peek()
        start = self._cursor.upcoming
        self._check_continues(start)
        if start.delivered and not len(self._schedule(start.delivered)):
            start = Position(start.epoch + 1, 0)  # resumed with drop_last and larger batches: only the tail was left
        epoch, schedule, seed = start.epoch, self._schedule(start.delivered), self._seed
        step, steps, restores = 0, len(schedule), self._cursor.restores
        while step < steps:
            try:
                with closing(self._batches(seed, epoch, schedule, step, steps)) as batches:
                    for delivered, batch in batches:
                        if not step:
                            self._cursor.upcoming = Position(epoch + 1, 0)
                        step += 1
                        self._cursor.only_peeked = step == 1 < steps
                        # Rolled over with the last batch, since trainers never ask for the one after it.
                        self._cursor.reached = (epoch, delivered) if step < steps else self._cursor.upcoming
                        self._cursor.epoch_under_way, self._cursor.global_size = epoch, schedule.global_size
                        yield batch
                        if self._cursor.restores != restores:
                            break
            except ForkedError:
                continue
            finally:
                self._cursor.epoch_under_way = None
            if self._cursor.restores != restores:  # a state was loaded in mid-pass, and the pass follows it
                yield from self
                return

    def __getitem__(self, index: object) -> NoReturn:
        """Here is where a DataLoader or a Trainer comes when it is given a loader for a data set."""
        raise TypeError(
            "A loader is no data set: it delivers whole batches, works ahead and resumes through its state_dict, so it "
            "needs no DataLoader or StatefulDataLoader around it. For one batch, call loader.batch(epoch, step). "
            "For a Hugging Face Trainer, use imfeed.for_transformers(Trainer)."
        )

    def forever(self) -> Iterator[Any]:
        """The batches of epoch after epoch, without end."""
        while True:
            yield from self

    def batch(self, epoch: int, step: int) -> Any:
        """Compute this rank's batch at any step of any epoch. The loader's position does not change."""
        schedule = self._schedule()
        if whole_number("step", step) >= len(schedule):
            raise IndexError(f"There is no step {step}: an epoch has {len(schedule)} steps, from 0.")
        ((_, batch),) = self._batches(self._seed, whole_number("epoch", epoch), schedule, int(step), int(step) + 1)
        return batch

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. If it is the one just restored, the position within it is kept."""
        if whole_number("epoch", epoch) != self._cursor.upcoming.epoch:
            self._cursor.upcoming = Position(int(epoch), 0)
        self._cursor.only_peeked, self._cursor.was_placed = False, True
        if epoch != self._cursor.epoch_under_way:
            self._cursor.reached = self._cursor.upcoming

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch delivered, as plain JSON. It is the same on every rank."""
        return self._state().to_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass continue where the state was saved, with the state's seed.

        The ranks and the batch size may differ. An equal global batch size also gives equal global batches, except in
        the last two steps of an epoch.
        """
        saved = State.from_dict(state)
        self._check_resumes(saved)
        self._restore(saved)

    def _restore(self, saved: State) -> None:
        self._seed, self._seed_was_drawn = saved.seed, False
        self._cursor.reached = self._cursor.upcoming = Position(saved.epoch, saved.delivered)
        self._cursor.global_size = saved.buckets.global_batch_size if saved.buckets else None
        self._cursor.restores += 1
        self._cursor.only_peeked, self._cursor.was_placed = False, True

    def replace(self, **arguments: Any) -> Self:
        """A new loader with these arguments changed, which goes on where this one would. This one stays as it is.

        If the data, `shuffle`, `seed`, `weights` or `repeats` change, the order is another, and so the epoch starts
        afresh. With `buckets`, that holds for them, the global batch size and `drop_last` too.
        """
        other = copy.copy(self)
        # A subclass of the user's may take other arguments, and keeps what its own __init__ has set.
        init = next(kind.__init__ for kind in type(self).__mro__ if kind.__module__.startswith("imfeed."))  # type: ignore[misc]
        init(other, **self._arguments | {"seed": self._seed} | arguments)
        other._seed_was_drawn |= self._seed_was_drawn and "seed" not in arguments
        reached = Position(*self._cursor.reached)
        # A pass that is still open goes on. After one that was left, the next epoch starts, as it would here.
        upcoming = self._cursor.upcoming if self._cursor.epoch_under_way is None else reached
        if (reached.delivered or upcoming.delivered) and other._order() != self._order():
            reached, upcoming = Position(reached.epoch, 0), Position(upcoming.epoch, 0)
        other._cursor = Cursor(
            upcoming, reached, was_placed=self._cursor.was_placed, global_size=self._cursor.global_size
        )
        return other

    def _seek(self, epoch: int, steps: int) -> None:
        """Make the next pass start after so many steps of an epoch."""
        schedule = self._schedule()
        start = Position(epoch, schedule.delivered_after(steps))
        self._cursor = Cursor(start, start, was_placed=True, global_size=schedule.global_size)

    @property
    def _is_drawn(self) -> bool:
        """Whether chance decides the order, as it does for training."""
        return bool(self._shuffle) or self._arguments.get("weights") is not None

    @property
    def _has_one_epoch(self) -> bool:
        """Whether all epochs are alike."""
        return not self._shuffle

    def _order(self) -> State:
        return replace(self._state(), epoch=0, delivered=0)

    def __setattr__(self, name: str, value: Any) -> None:
        """What the user's own subclass assigns is its own affair."""
        if name[0] != "_" and type(self).__module__.startswith("imfeed."):
            meant = {"transform": "transforms", "num_workers": "threads"}.get(name, name)
            if meant in self._arguments:
                raise AttributeError(f"A loader's {name} cannot be set. Write loader = loader.replace({meant}=...).")
            if name in ("collate_fn", "sampler"):
                raise AttributeError(f"A loader's {name} cannot be set. Use loader.replace. {TORCH_HINTS[name]}")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_spare_workspaces": [], "_cursor": replace(self._cursor)}

    def _warn_after_a_peek(self) -> None:
        peeked, self._cursor.only_peeked = self._cursor.only_peeked, False
        if peeked and self._ranks.resolve()[1] > 1:
            warnings.warn(
                f"The last pass was abandoned after one batch, so this one is epoch {self._cursor.upcoming.epoch}. "
                "Unless every rank did the same, the ranks now disagree on the order. Look at a batch with "
                "loader.batch(0, 0), which changes nothing, or call loader.set_epoch before each pass.",
                stacklevel=3,
            )

    def _check_resumes(self, saved: State) -> None:
        saved.check_resumes_on(self._state())

    def _check_continues(self, start: Position) -> None:  # noqa: B027
        """Before a pass, for a loader whose order depends on the ranks."""

    def _state(self) -> State:
        epoch, delivered = self._cursor.reached
        return State(self._seed, epoch, delivered, self._shuffle, self._whole.total, self._fingerprint())

    def _schedule(self, start: int = 0) -> Schedule:
        rank, world_size = self._ranks.resolve()
        if world_size > 1 and self._seed_was_drawn:
            raise ValueError(
                f"With seed=None each of the {world_size} ranks would draw its own order. Give all one seed."
            )
        schedule = replace(self._whole, rank=rank, world_size=world_size)
        self._check_has_steps(schedule)
        return replace(schedule, start=start)

    @staticmethod
    def _check_has_steps(schedule: Schedule) -> None:
        if schedule.drop_last and not len(schedule):
            ranks = f" on each of {schedule.world_size} ranks" * (schedule.world_size > 1)
            raise ValueError(
                f"drop_last=True would drop all {schedule.total} samples, since batch_size is {schedule.batch_size}"
                f"{ranks}. Lower batch_size, or leave out drop_last."
            )

    def _positions(self, places: Integers, seed: int, epoch: int) -> Integers:
        if self._shuffle == "blocks":
            return block_positions(places, self._whole.total, seed, epoch, self._blocks)
        return shuffled_positions(places, self._whole.total, seed, epoch) if self._shuffle else places

    def _threads(self, cores: int | None = None) -> int:
        """Threads beside the consumer's own, which works too while it waits, if a core is left for it."""
        if self._chosen_threads is not None:
            return self._chosen_threads
        return max(1, self._useful_threads(cores or own_cores()))

    def _useful_threads(self, cores: int) -> int:
        """Rendering is bound by memory, which a few cores saturate."""
        return min(cores - 1, 4)

    def _batches(
        self, seed: int, epoch: int, schedule: Schedule, first: int, end: int
    ) -> Generator[tuple[int, Any], None, None]:
        """The batches of steps first..end-1, each with the count of samples delivered after it."""
        return self._delivered(StepRange(seed, epoch, schedule, first, end), self._windowed_jobs)

    def _delivered(self, steps: StepRange, jobs_of: JobMaker) -> Generator[tuple[int, Any], None, None]:
        self._adapter.prepare(steps.schedule)
        cores = own_cores()
        threads = self._threads(cores)
        spare = self._spare_workspaces.pop() if self._spare_workspaces else None
        workspace = spare if spare and spare.threads == threads else Workspace(threads)
        delivered: deque[int] = deque()
        try:
            with closing(
                work_ahead(jobs_of(steps, workspace, delivered), threads, consumer_works=threads < cores)
            ) as results:
                for batch in chain.from_iterable(results):
                    yield delivered.popleft(), batch
        finally:
            workspace.end_pass()
            self._spare_workspaces = [workspace]

    def _windowed_jobs(self, steps: StepRange, workspace: Workspace, delivered: deque[int]) -> Jobs:
        epoch = steps.epoch
        while steps.epoch == epoch:
            self._prepare()
            window = workspace.planned(steps, self._planned_window)
            delivered.extend(window.delivered)
            steps = steps.after(len(window.delivered))
            yield from islice(window.jobs, _JOBS_BEFORE_PLANNING)
            if self._plans_ahead and len(window.delivered) * steps.schedule.batch_size >= _WORTH_PLANNING_AHEAD:
                workspace.plan_ahead(steps, self._planned_window)
            yield from window.jobs

    def _planned_window(self, rest: StepRange, workspace: Workspace) -> PlannedWindow:
        delivered, window = self._window(rest, workspace)
        return PlannedWindow(delivered, self._jobs(window))

    def _window(self, rest: StepRange, workspace: Workspace) -> tuple[list[int], Window]:
        """The first of some steps, and the count of samples delivered after each."""
        seed, epoch, schedule, first, end = rest
        steps = rest.first_steps(self._window_samples)
        places, delivered, tail = steps.places, steps.delivered, 0
        if self._plans_ahead and first + len(delivered) == end - 1 and not (schedule.pad_last or schedule.least_tail):
            last = schedule.steps(end - 1, 1)
            places, delivered, tail = np.concatenate([places, last.places]), delivered + last.delivered, last.size
        positions = self._positions(places, seed, epoch)
        window = Window(seed, epoch, steps.size, places, positions, steps.real, workspace.pool, workspace.queue, tail)
        return delivered, window._replace(partners=steps.partners)


class Sampler:
    """Stands where trainers expect a distributed sampler."""

    def __init__(self, loader: EpochLoader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def __len__(self) -> int:
        """This rank's samples in a whole epoch."""
        schedule = replace(self._loader._schedule(), with_partner=False)
        last = range(max(len(schedule) - 2, 0), len(schedule))
        return last.start * schedule.batch_size + sum(schedule.steps(step, 1).size for step in last)
