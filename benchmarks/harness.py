"""Gives contenders turns, one at a time, so that a machine whose speed drifts treats them all alike."""

import importlib.util
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

LIMIT = "limit"
only: list[str] = []
"""Patterns for the names of the contenders to run, without their commas. With none, all run."""


@dataclass(frozen=True)
class Contender:
    name: str
    batches: Callable[[Path], Iterable[Any]]
    """Endless batches, each a sequence that starts with the images."""
    needs: str = "imfeed"

    @property
    def installed(self) -> bool:
        return importlib.util.find_spec(self.needs) is not None


def taking_part(contenders: Sequence[Contender]) -> list[Contender]:
    """Those that were asked for and are installed."""
    asked = [
        each
        for each in contenders
        if any(fnmatch(each.name.replace(",", "").lower(), pattern.lower()) for pattern in only or ["*"])
    ]
    for absent in (each for each in asked if not each.installed):
        print(f"Left out: {absent.name}, since {absent.needs} is not installed.")
    return [each for each in asked if each.installed]


class Running:
    """A contender's process, from its first batch on."""

    def __init__(self, contender: Contender, folder: Path) -> None:
        self.name = contender.name
        command = ["-m", "benchmarks.contender", contender.batches.__module__, contender.batches.__name__, str(folder)]
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed in __exit__)
        started = time.perf_counter()
        self._process = subprocess.Popen(
            [sys.executable, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            cwd=Path(__file__).parents[1],
        )
        self.first_batch = self._answer()
        self.seconds_to_first_batch = time.perf_counter() - started
        self.peak_megabytes = 0.0

    def rate(self, seconds: float = 0, least: int = 1) -> float:
        print(json.dumps({"seconds": seconds, "least": least}), file=self._process.stdin, flush=True)
        answer = self._answer()
        self.peak_megabytes = answer["peak"]
        return answer["rate"]

    def _answer(self) -> dict[str, Any]:
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        raise RuntimeError(f"{self.name} failed:\n{self._log.read()[-3000:]}")

    def __enter__(self) -> "Running":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=10)
        self._process.kill()
        self._log.close()


def race(
    contenders: Sequence[Contender],
    folder: Path,
    rounds: int,
    *,
    shape: tuple[int, ...],
    seconds: float = 0.6,
    drain: int = 16,
    rest: float = 0.1,
) -> dict[str, float]:
    """Print and return each contender's median samples per second.

    Every contender must give float32 batches of `shape`, in any order of axes. A turn begins with `drain` batches that
    are not timed, since queues have filled in the meantime, and ends with `rest` seconds in which they fill again.
    """
    if not (present := taking_part(contenders)):
        print(f"Nothing to run. The contenders are: {'; '.join(each.name for each in contenders)}.")
        return {}
    with ExitStack() as stack:
        running = [stack.enter_context(Running(each, folder)) for each in present]
        for one in (one for one in running if one.name != LIMIT):
            if sorted(one.first_batch["shape"]) != sorted(shape) or "float32" not in one.first_batch["dtype"]:
                raise RuntimeError(f"{one.name} gives {one.first_batch}, not float32 {shape}.")
        rates: dict[str, list[float]] = {one.name: [] for one in running}
        for _ in range(rounds):
            for one in running:
                one.rate(seconds / 4, drain)
                rates[one.name].append(one.rate(seconds))
                time.sleep(rest)
    medians = {name: statistics.median(each) for name, each in rates.items()}
    table(
        ("Loader", "Per second", "Slowest and fastest turn", "Peak MB"),
        [
            (
                one.name,
                f"{medians[one.name]:,.0f}",
                f"{min(each):,.0f} to {max(each):,.0f}",
                f"{one.peak_megabytes:,.0f}",
            )
            for one, each in zip(running, rates.values(), strict=True)
        ],
    )
    return medians


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def compare(figures: dict[str, float], ours: str, theirs: str, *, at_least: float = 0, at_most: float = 0) -> None:
    """Print a ratio, beside its target if it has one, if both sides ran."""
    if ours in figures and theirs in figures:
        ratio = figures[ours] / figures[theirs]
        met = ratio <= at_most if at_most else ratio >= at_least
        target = f"at most {at_most:.3g}" if at_most else f"at least {at_least:.3g}"
        verdict = f" (target {target}: {'met' if met else 'MISSED'})" if at_least or at_most else ""
        print(f"- {ours} / {theirs}: {ratio:.2f}{verdict}", flush=True)


def endless(epoch: Iterable[Any]) -> Iterable[Any]:
    while True:
        yield from epoch
