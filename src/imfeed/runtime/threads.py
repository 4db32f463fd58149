"""A thread pool that works ahead of a consumer, delivers results in order, and ends when the consumer does.

Ctrl-C can interrupt the consumer's thread between any two steps, in a `finally` block too. So starting a worker and
ending it each take a single call into C, which cannot be left half done.
"""

import _thread
import atexit
import os
import queue
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from imfeed.runtime.cores import usable_cores

_Result = TypeVar("_Result")
_JOIN_SECONDS = 1.0


class Job(NamedTuple, Generic[_Result]):
    tasks: Sequence[Callable[[], Any]]
    """Functions that may run on any thread, in any order."""
    finish: Callable[[list[Any]], _Result]
    """Called on the consumer's thread with the tasks' results."""
    helpers: Sequence[Callable[[], None]] = ()
    """Functions that the workers run too, but that nobody waits for."""


class _Task:
    __slots__ = ("_error", "_result", "_work", "done")

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work: Callable[[], Any] | None = work
        self._result: Any = None
        self._error: BaseException | None = None
        self.done = threading.Lock()
        self.done.acquire()

    def run(self, catch: type[BaseException]) -> None:
        # The function is dropped before the task counts as done, so that it keeps no buffer from being reused.
        work, self._work = self._work, None
        try:
            self._result = work() if work else None
        except catch as error:
            self._error = error
        finally:
            del work
            self.done.release()

    def result(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._result


def _serve(waiting: "queue.SimpleQueue[object]", _pool: object) -> None:
    """Run tasks until something else arrives. `_pool` is a weak reference, held here so that its callback can run."""
    while isinstance(task := waiting.get(), _Task):
        task.run(BaseException)
        del task
    waiting.put(None)  # ends the next worker, so nobody has to count them


def _start(thread: threading.Thread) -> None:
    """Start it from a bare thread, which gets no signals. An interrupted `start` can leave it blocked for ever."""
    starting = _Task(thread.start)
    _thread.start_new_thread(starting.run, (BaseException,))
    starting.done.acquire()
    starting.result()


class _ThreadPool:
    """Its workers end when it is stopped, or else when it is freed. They must never hold a strong reference to it."""

    def __init__(self, size: int, consumer_works: bool) -> None:
        self._size, self._consumer_works, self._stopped = size, consumer_works or not size, False
        self._waiting: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self.process = os.getpid()
        _pools.add(self)

    def submit(self, work: Callable[[], Any]) -> _Task:
        task = _Task(work)
        self._waiting.put(task)
        if len(self._threads) < self._size:
            arguments = self._waiting, weakref.ref(self, self._waiting.put)
            self._threads.append(threading.Thread(target=_serve, args=arguments, name="imfeed", daemon=True))
            _start(self._threads[-1])
        return task

    def wait(self, task: _Task) -> Any:
        """A consumer that has a core runs other tasks while it waits, which costs less than sleeping."""
        while task.done.locked():
            if self._stopped:
                raise RuntimeError("The loader's threads have stopped, because Python is exiting.")
            other = None
            if self._consumer_works:
                with suppress(queue.Empty):
                    other = self._waiting.get_nowait()
            if isinstance(other, _Task):
                other.run(Exception)
            elif task.done.acquire(timeout=_JOIN_SECONDS):
                break
        return task.result()

    def stop(self) -> None:
        if self.process != os.getpid():
            return
        self._stopped = True
        with suppress(queue.Empty):
            while True:
                self._waiting.get_nowait()
        self._waiting.put(None)
        # A thread stuck in the user's own code must not hold up `break` or the exit. It ends when that returns.
        deadline = time.monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            if thread is not threading.current_thread() and thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))
        self._threads.clear()


_pools: "weakref.WeakSet[_ThreadPool]" = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    for pool in list(_pools):
        pool.stop()


class ForkedError(RuntimeError):
    """The process has forked since the work began, and its threads stayed with the parent."""


def work_ahead(
    jobs: Iterable[Job[_Result]], threads: int, *, consumer_works: bool = True
) -> Generator[_Result, None, None]:
    """Yield the jobs' results in order, while `threads` workers run the tasks of later jobs.

    An error is raised when its job's result is due. With no threads, nothing is done before it is asked for. A job
    without tasks is assumed to keep every worker busy through its helpers.
    """
    pool, upcoming = _ThreadPool(threads, consumer_works), iter(jobs)
    ring: deque[tuple[list[_Task], Callable[[list[Any]], _Result]]] = deque()
    tasks_ahead, jobs_ahead, queued = (threads + min(threads + 1, 8), 2, 0) if threads else (1, 1, 0)
    failure: Exception | None = None
    try:
        while True:
            if pool.process != os.getpid():
                raise ForkedError
            while failure is None and (queued < tasks_ahead or len(ring) < jobs_ahead):
                try:
                    job = next(upcoming, None)
                except Exception as error:
                    failure, job = error, None
                if job is None:
                    break
                ring.append(([pool.submit(work) for work in job.tasks], job.finish))
                queued += len(job.tasks) or tasks_ahead
                for helper in job.helpers:
                    pool.submit(helper)
                del job
            if not ring:
                if failure:
                    raise failure
                return
            queued -= len(ring[0][0]) or tasks_ahead
            yield _finished(pool, *ring.popleft())
    finally:
        pool.stop()


def _finished(pool: _ThreadPool, tasks: list[_Task], finish: Callable[[list[Any]], _Result]) -> _Result:
    return finish([pool.wait(task) for task in tasks])


def in_parallel(tasks: Iterable[Callable[[], _Result]]) -> Iterator[_Result]:
    """The tasks' results in order, computed on all cores."""
    return work_ahead((Job([task], lambda results: results[0]) for task in tasks), usable_cores() - 1)
