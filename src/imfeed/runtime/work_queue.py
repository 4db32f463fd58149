"""Shares kernel calls among threads without going through Python.

A batch of small images takes a few dozen microseconds, less than passing the GIL from one thread to another. So the
consumer queues calls in plain memory, cut into small parts, and every thread claims parts from inside a kernel. All
threads work on the oldest batch together, which keeps few batches under way. Each thread mostly writes the part of a
buffer that is in its own cache, so deeper queues and huge pages do not help.
"""

import ctypes
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from imfeed.core.ndarrays import address_of
from imfeed.runtime import native
from imfeed.runtime.kernels import codes

# A part's first images are not prefetched, so a part must be large enough to make up for them.
_PART_BYTES_WRITTEN = 384 << 10
_ERRAND_RUNNER = 1


class KernelCall:
    """A call `kernel(count, target, *arguments)` that can start at any sample.

    Each argument is a pair: its value for sample 0, and its step from one sample to the next.
    """

    def __init__(
        self, kernel: native.Kernel, sample_bytes: int, arguments: Sequence[tuple[int, int]], owner: object
    ) -> None:
        unused = [(0, 0)] * (codes.CALL_ARGUMENTS - len(arguments))
        function = ctypes.cast(kernel, ctypes.c_void_p).value  # type: ignore[arg-type]
        self._words = np.array([(function, sample_bytes), *arguments, *unused], np.int64)
        self.kernel, self._owner = kernel, owner
        self.address = address_of(self._words)
        self.grain = max(_PART_BYTES_WRITTEN // sample_bytes, 1)


class WorkQueue:
    """One thread submits up to four jobs at a time, and waits for them in order. Up to `threads` workers help it."""

    def __init__(self, threads: int) -> None:
        self._kernel = native.kernel("dispatch")
        self._memory = np.zeros(codes.QUEUE_BYTES + codes.CACHE_LINE, np.uint8)
        self._address = -(-address_of(self._memory) // codes.CACHE_LINE) * codes.CACHE_LINE
        self._submitted = 0
        self._in_use: dict[int, object] = {}
        self._workers = threads + 1
        self._recalled = ctypes.c_int64.from_address(self._address + codes.RECALL)
        self.dismiss_workers()

    @property
    def is_empty(self) -> bool:
        return not self._in_use

    def dismiss_workers(self) -> None:
        """For when their threads have ended. Others will be asked for."""
        self._asleep = list(range(1, self._workers))  # lists, since their pop and append are atomic
        self._errands: list[Callable[[], None]] = []

    def send_on_errand(self, errand: Callable[[], None]) -> None:
        """Have a worker run a function between two parts, unless another errand replaces it first."""
        self._errands = [errand]
        self._recalled.value = _ERRAND_RUNNER

    def submit(self, call: KernelCall, first: int, count: int, target: int, owner: object) -> Callable[[], None]:
        """Queue these samples, and return a function that waits for them. `owner` keeps the target's memory alive."""
        if len(self._in_use) >= codes.QUEUE_JOBS:
            raise RuntimeError("Too many calls are under way. This is a fault in imfeed.")
        grain = max(call.grain, -(-count // codes.MOST_PARTS))
        slot = self._submitted % codes.QUEUE_JOBS
        self._in_use[slot] = call, owner
        self._submitted += 1
        self._kernel(codes.SUBMIT, self._address, first, count, call.address, target, grain)
        return partial(self._wait, slot)

    def wanted_helpers(self) -> list[Callable[[], None]]:
        """A function for the thread pool to run, for each worker that has stopped serving because it was idle."""
        return [partial(self._serve, self._asleep.pop()) for _ in range(len(self._asleep))] if self._asleep else []

    def _serve(self, worker: int) -> None:
        asleep = self._asleep
        while True:
            self._kernel(codes.SERVE, self._address, worker, self._workers, 0, 0, 0)
            if self._recalled.value != worker:
                break
            self._recalled.value = 0
            errands = self._errands
            while errands:
                errands.pop()()
        asleep.append(worker)

    def _wait(self, slot: int) -> None:
        while (result := self._kernel(codes.AWAIT, self._address, 0, self._workers, slot, 0, 0)) == codes.PENDING:
            time.sleep(5e-5)  # the thread that holds the part may need this core
        if result != codes.DONE:
            raise RuntimeError("A plan reaches outside its image. This is a fault in imfeed.")
        del self._in_use[slot]
