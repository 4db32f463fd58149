"""Microseconds for which each JPEG of the photos workload holds the GIL, which limits the rate on many cores.

It is the process's CPU time less the CPU time inside kernels and libjpeg-turbo, which run without the GIL. That is an
upper bound, since it also counts the system calls that Python makes without the GIL, and the passing of the GIL itself.
"""

import ctypes
import statistics
import time
from collections import deque
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.harness import in_a_process, note, table, temporary_home
from benchmarks.workloads import photos
from benchmarks.workloads.photos.files import BATCH, COUNT, is_prepared

prepare = photos.prepare
TARGET = 10


def _timed(function: Any, seconds: list[float]) -> Any:
    def call(*arguments: Any, **options: Any) -> Any:
        started = time.thread_time()
        result = function(*arguments, **options)
        seconds.append(time.thread_time() - started)
        return result

    return call


def _timed_kernel(kernel: Any, seconds: list[float]) -> Any:
    """Still a C function, since kernels are also passed to each other by address."""

    class Timed(type(kernel)):
        _flags_, _restype_, _argtypes_ = kernel._flags_, kernel._restype_, kernel._argtypes_
        __call__ = staticmethod(_timed(kernel, seconds))

    return ctypes.cast(kernel, Timed)


def microseconds(folder: Path) -> dict[str, tuple[float, float]]:
    """Of CPU time for each photo in later epochs: in all, and outside the kernels."""
    import simplejpeg

    from imfeed.runtime import native

    def consume(batches: Any, epochs: int) -> None:
        deque(islice(batches, epochs * COUNT // BATCH), 0)

    consume(photos.imfeed_loader(photos.imfeed_dataset(folder)), 1)  # builds the index, and loads every kernel
    in_kernels: list[float] = []
    native._loaded |= {name: _timed_kernel(kernel, in_kernels) for name, kernel in native._loaded.items()}
    simplejpeg.decode_jpeg = _timed(simplejpeg.decode_jpeg, in_kernels)  # for files that the kernel hands over
    results = {}
    for name, options in (("no threads", {"threads": 0}), ("default threads", {})):
        batches = photos.imfeed_loader(photos.imfeed_dataset(folder), **options)
        consume(batches, 1)
        in_kernels.clear()
        started = time.process_time()
        consume(batches, 1)
        batches.close()  # so that no thread is inside a kernel, whose time would count on one side only
        total = time.process_time() - started
        results[name] = total / COUNT * 1e6, (total - sum(in_kernels)) / COUNT * 1e6
    return results


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    if not is_prepared(folder):
        return
    turns = [in_a_process(microseconds, folder) for _ in range(min(rounds, 3))]
    medians = {name: [statistics.median(turn[name][at] for turn in turns) for at in (0, 1)] for name in turns[0]}
    rows = [(name, f"{total:.0f}", f"{held:.1f}") for name, (total, held) in medians.items()]
    table(("Loader", "µs of CPU for each JPEG", "Of these, outside the kernels"), rows)
    for name, (_, held) in medians.items():
        note(
            f"µs holding the GIL, {name}: {held:.1f} (target at most {TARGET}: {'met' if held <= TARGET else 'MISSED'})"
        )
