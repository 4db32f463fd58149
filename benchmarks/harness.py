"""Gives contenders turns, one at a time, so that a machine whose speed drifts treats them all alike."""

import importlib.util
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

CORES, LIMIT = os.cpu_count() or 1, "limit"
CHECKOUT = Path(__file__).parents[1]
only: list[str] = []
"""Patterns for the names of the contenders to run, without their commas. With none, all run."""
report: defaultdict[str, list[Any]] = defaultdict(list)
"""What the current workload has printed, and every turn of its races."""


@dataclass(frozen=True)
class Contender:
    name: str
    batches: Callable[..., Iterable[Any]]
    """Endless batches, each a sequence that starts with the images."""
    needs: str = "imfeed"
    options: dict[str, Any] = field(default_factory=dict)
    """Passed to `batches`, after the folder."""
    convert: Callable[[Path], None] | None = None
    """Writes the data in the contender's own format, which is not timed."""
    variables: Callable[[], dict[str, str]] = dict
    """Gives what is added to the environment of its process."""

    @property
    def installed(self) -> bool:
        return all(map(importlib.util.find_spec, (self.needs.partition(".")[0], self.needs)))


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

    def __init__(self, contender: Contender, folder: Path, variables: dict[str, str] | None = None) -> None:
        self.name = contender.name
        environment = os.environ | contender.variables() | (variables or {})
        command = ["-m", "benchmarks.contender", contender.batches.__module__, contender.batches.__name__, str(folder)]
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed in __exit__)
        started = time.perf_counter()
        self._process = subprocess.Popen(
            [sys.executable, *command, json.dumps(contender.options)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            cwd=CHECKOUT,
            env=environment,
            process_group=0,
        )
        self._answer()
        self.seconds_to_first_batch = time.perf_counter() - started
        self.peak_megabytes = 0.0

    def rate(self, seconds: float = 0, least: int = 1) -> float:
        return self.turn(seconds, least)["rate"]

    def turn(self, seconds: float = 0, least: int = 1) -> dict[str, float]:
        answer = self._ask(seconds=seconds, least=least)
        self.peak_megabytes = answer["peak"]
        return answer

    def freeze(self) -> None:
        """Stop it and its workers until its next turn, so that they get nothing done in the meantime."""
        os.killpg(self._process.pid, signal.SIGSTOP)

    def _thaw(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGCONT)

    def images(self) -> Any:
        """Those of its next batch, as a NumPy array."""
        import numpy as np

        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            self._ask(save=file.name)
            return np.load(file.name)

    def _ask(self, **request: Any) -> dict[str, Any]:
        self._thaw()
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> dict[str, Any]:
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        raise RuntimeError(f"{self.name} failed:\n{self._log.read()[-3000:]}")

    def __enter__(self) -> "Running":
        return self

    def __exit__(self, *_: object) -> None:
        self._thaw()
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=10)
        with suppress(ProcessLookupError):  # the whole group, since a compiler may still run in the background
            os.killpg(self._process.pid, signal.SIGKILL)
        self._log.close()


def in_a_process(function: Callable[[Path], Any], folder: Path, variables: dict[str, str] | None = None) -> Any:
    """What the function returns for the folder in a new process, through JSON."""
    code = f"from {function.__module__} import {function.__name__} as function\n"
    code += "import json, pathlib, sys; print(json.dumps(function(pathlib.Path(sys.argv[1]))))"
    command = [sys.executable, "-c", code, str(folder)]
    return json.loads(subprocess.check_output(command, cwd=CHECKOUT, env=os.environ | (variables or {})))


def compile_background_kernels(_: Path) -> None:
    """imfeed does not wait for these, so a short run would measure the slower code that stands in for them."""
    with suppress(ImportError):  # older versions have none
        from imfeed.data.sources.blob_decoding import KERNELS
        from imfeed.runtime import native

        native.load(*KERNELS)


@contextmanager
def temporary_home() -> Iterator[None]:
    """An IMFEED_HOME that starts with the compiled kernels alone, and takes a workload's caches with it."""
    from unittest import mock

    from imfeed.core.home import home

    with tempfile.TemporaryDirectory() as folder:
        if (home() / "kernels").is_dir():
            shutil.copytree(home() / "kernels", Path(folder, "kernels"))
        with mock.patch.dict(os.environ, IMFEED_HOME=folder):
            yield


def verify(one: Running, shape: tuple[int, ...], check: Callable[[Any], None] | None) -> None:
    images = one.images()
    if sorted(images.shape) != sorted(shape) or images.dtype != "float32":
        raise RuntimeError(f"{one.name} gives {images.dtype} {images.shape}, not float32 {shape}.")
    if check:
        try:
            check(images.transpose(0, 2, 3, 1) if images.shape[1] < images.shape[-1] else images)
        except ValueError as error:
            raise RuntimeError(f"A batch of {one.name} is not the workload's: {error}.") from None


def race(
    contenders: Sequence[Contender],
    folder: Path,
    rounds: int,
    *,
    shape: tuple[int, ...],
    check: Callable[[Any], None] | None = None,
    seconds: float = 0.6,
    drain: int = 16,
    rest: float = 0.1,
) -> dict[str, float]:
    """Print and return each contender's median samples per second.

    Every contender must give float32 batches of `shape`, in any order of axes, that pass `check`. A turn begins with
    `drain` batches that are not timed, since queues have filled in the meantime, and ends with `rest` seconds in which
    they fill again.
    """
    if not (present := taking_part(contenders)):
        print(f"Nothing to run. The contenders are: {'; '.join(each.name for each in contenders)}.")
        return {}
    for each in present:
        if each.convert:
            each.convert(folder)
    with ExitStack() as stack:
        running = [stack.enter_context(Running(each, folder)) for each in present]
        for one in (one for one in running if one.name != LIMIT):
            verify(one, shape, check)
        rates: dict[str, list[float]] = {one.name: [] for one in running}
        for _ in range(rounds):
            for one in running:
                one.rate(seconds / 4, drain)
                rates[one.name].append(one.rate(seconds))
                time.sleep(rest)
    report["races"].append(rates)
    return rate_table(rates, "Peak MB", {one.name: one.peak_megabytes for one in running})


def rate_table(rates: dict[str, list[float]], memory: str, megabytes: dict[str, float]) -> dict[str, float]:
    """Print each contender's turns, with its megabytes under the heading `memory`, and return the medians."""
    medians = {name: statistics.median(each) for name, each in rates.items()}
    rows = [
        (name, f"{medians[name]:,.0f}", f"{min(each):,.0f} to {max(each):,.0f}", f"{megabytes[name]:,.0f}")
        for name, each in rates.items()
    ]
    table(("Loader", "Per second", "Slowest and fastest turn", memory), rows)
    return medians


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    rows = list(rows)
    report["tables"].append([header, *rows])
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def compare(values: dict[str, float], ours: str, theirs: str, *, at_least: float = 0, at_most: float = 0) -> None:
    """Print a ratio, beside its target if it has one, if both sides ran."""
    if ours in values and theirs in values:
        ratio = values[ours] / values[theirs]
        met = ratio <= at_most if at_most else ratio >= at_least
        target = f"at most {at_most:.3g}" if at_most else f"at least {at_least:.3g}"
        verdict = f" (target {target}: {'met' if met else 'MISSED'})" if at_least or at_most else ""
        note(f"{ours} / {theirs}: {ratio:.2f}{verdict}")


def note(finding: str) -> None:
    report["notes"].append(finding)
    print(f"- {finding}", flush=True)


def endless(epoch: Iterable[Any]) -> Iterable[Any]:
    while True:
        yield from epoch
