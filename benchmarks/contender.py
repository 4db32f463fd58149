"""Runs one contender in a process of its own, and measures it whenever the harness asks.

It imports nothing heavy, so that start-up time and memory are the contender's.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def peak_megabytes() -> float:
    """Of this process and its workers. Unlike getrusage, Linux's own count starts afresh in a new program."""
    own = Path("/proc/self")
    workers = [child for task in own.glob("task/*/children") for child in task.read_text().split()]
    statuses = [(folder / "status").read_text() for folder in (own, *(Path("/proc", pid) for pid in workers))]
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses if "VmHWM:" in status) * 1024 / 1e6


def rate(batches: Iterator[Any], seconds: float, least: int) -> float:
    """Samples per second, over at least this many seconds and batches."""
    started, samples = time.perf_counter(), 0
    for count, batch in enumerate(batches, 1):
        samples += len(batch[0])
        if count >= least and time.perf_counter() - started >= seconds:
            break
    return samples / (time.perf_counter() - started)


def answer(batches: Iterator[Any], save: str = "", **turn: Any) -> dict[str, float]:
    if save:
        import numpy as np

        np.save(save, next(batches)[0])
        return {}
    # A contender that trains keeps count of the seconds in which it waited for data.
    return {"rate": rate(batches, **turn), "peak": peak_megabytes(), "waited": getattr(batches, "waited", 0)}


def main(module: str, function: str, folder: str, options: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # libraries print what they like
    batches = iter(getattr(importlib.import_module(module), function)(Path(folder), **json.loads(options)))
    next(batches)
    print("{}", file=answers)
    for line in sys.stdin:
        print(json.dumps(answer(batches, **json.loads(line))), file=answers)
    if hasattr(batches, "close"):
        batches.close()  # or SPDL's threads would keep the process alive


if __name__ == "__main__":
    main(*sys.argv[1:])
