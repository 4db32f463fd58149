"""Measures imfeed from this checkout and from another copy of the package, in turns.

Each copy has its own IMFEED_HOME. A run that had to compile a kernel is repeated, unless it measures a cold start.
A row gives both medians, their ratio (this checkout over the other), the range of the rounds' ratios, and each copy's
spread as a share of its median. Above 1 is better for rates, and worse for seconds and megabytes.
"""

import os
import shutil
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import (
    CHECKOUT,
    Contender,
    Running,
    compile_background_kernels,
    in_a_process,
    table,
    taking_part,
)

Values = dict[str, float]

TURNS, STARTS = 5, 3
"""The default rounds where a process lives on between its turns, and where each round starts one."""


def find_package(other: str, folder: Path) -> Path:
    """The `imfeed` folder at or below a path, or that of a Git revision, which is exported into `folder`."""
    for package in (Path(other, "src/imfeed"), Path(other, "imfeed"), Path(other)):
        if package.resolve().name == "imfeed" and (package / "__init__.py").is_file():
            return package
    command = ["git", "archive", "--end-of-options", other, "src/imfeed"]
    export = subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=False)
    if export.returncode:
        cause = export.stderr.decode(errors="replace").strip()
        raise ValueError(f"{other} is neither a folder that holds imfeed nor a Git revision of it ({cause})")
    (folder / "export.tar").write_bytes(export.stdout)
    subprocess.run(["tar", "-xf", "export.tar"], cwd=folder, check=True)
    return folder / "src/imfeed"


def _imported_from(_: Path) -> str:
    import imfeed

    return imfeed.__file__


class Copy:
    """A snapshot of a package, with fresh bytecode and an IMFEED_HOME of its own."""

    def __init__(self, package: Path, folder: Path) -> None:
        import compileall  # contenders import this module, and must not pay for it

        shutil.copytree(package, folder / "imfeed", ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(folder / "imfeed", quiet=1)
        self._home = folder / "home"
        search = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        self.variables = {"PYTHONPATH": search, "IMFEED_HOME": str(self._home)}
        if not Path(found := in_a_process(_imported_from, folder, self.variables)).is_relative_to(folder):
            raise RuntimeError(f"Python imports {found} in place of the copy of {package}.")
        in_a_process(compile_background_kernels, folder, self.variables)

    def warm(self, measure: Callable[["Copy"], Values]) -> Values:
        """The result of a run that compiled no kernel. A run that did is repeated."""
        before = self._kernels()
        result = measure(self)
        return result if self._kernels() == before else self.warm(measure)

    def running(self, contender: Contender, folder: Path) -> Running:
        """A frozen process that compiled no kernel, since compiling would add to its peak memory."""
        before = self._kernels()
        process = Running(contender, folder, self.variables)
        if self._kernels() != before:
            with process:
                pass
            return self.running(contender, folder)
        process.freeze()
        return process

    def _kernels(self) -> set[Path]:
        return set(self._home.glob("kernels/*"))


class Comparison:
    """A workload's `against` function calls these methods. Each adds rows, which `print_rows` prints."""

    def __init__(self, other: Path, folder: Path, rounds: int | None) -> None:
        self._copies = Copy(CHECKOUT / "src/imfeed", folder / "a"), Copy(other, folder / "b")
        self._rounds = rounds
        self._rows: defaultdict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))

    def rate(
        self, contender: Contender, folder: Path, *, seconds: float = 0.6, least: int = 1, drain: int = 16
    ) -> None:
        """Samples per second and peak memory. A turn begins with `drain` batches that are not timed."""
        if not taking_part([contender]):
            return
        rounds = range(self._rounds or TURNS)
        # Two processes of one program can differ for as long as they live, so further rounds get new ones.
        for first in rounds[::TURNS]:
            with ExitStack() as stack:
                processes = [stack.enter_context(copy.running(contender, folder)) for copy in self._copies]
                for side in _alternating(rounds[first : first + TURNS]):
                    processes[side].turn(seconds / 4, drain)
                    turn = processes[side].turn(seconds, least)
                    processes[side].freeze()
                    self._add(contender.name, side, {"per second": turn["rate"], "peak MB": turn["peak"]})

    def start(self, contender: Contender, folder: Path, *, cold: bool = False) -> None:
        """Seconds from a new process to its first batch. If `cold`, nothing is compiled yet."""

        def measure(copy: Copy) -> Values:
            with tempfile.TemporaryDirectory() as empty:
                variables = copy.variables | ({"IMFEED_HOME": empty} if cold else {})
                with Running(contender, folder, variables) as process:
                    return {"seconds to the first batch": process.seconds_to_first_batch}

        if taking_part([contender]):
            self._in_new_processes(contender.name, measure)

    def call(self, name: str, function: Callable[[Path], Values], folder: Path) -> None:
        """The values that a function measures by itself, in a new process for each round."""
        self._in_new_processes(name, lambda copy: in_a_process(function, folder, copy.variables))

    def _in_new_processes(self, name: str, measure: Callable[[Copy], Values]) -> None:
        for side in _alternating(range(self._rounds or STARTS)):
            self._add(name, side, self._copies[side].warm(measure))

    def _add(self, name: str, side: int, values: Values) -> None:
        for unit, value in values.items():
            self._rows[f"{name}: {unit}"][side].append(value)

    def print_rows(self) -> None:
        header = ("Row", "This checkout", "The other", "Ratio", "Ratios of the rounds", "Spread of each")
        table(header, [(name, *_cells(*sides)) for name, sides in self._rows.items()])
        self._rows.clear()


def _alternating(rounds: range) -> Iterator[int]:
    """Each copy goes first in every other round."""
    for number in rounds:
        yield from (1, 0) if number % 2 else (0, 1)


def _cells(ours: list[float], theirs: list[float]) -> tuple[str, ...]:
    medians = statistics.median(ours), statistics.median(theirs)
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    spreads = [(max(values) - min(values)) / statistics.median(values) for values in (ours, theirs)]
    return (
        *(f"{median:,.0f}" if median >= 100 else f"{median:.3g}" for median in medians),
        f"{medians[0] / medians[1]:.3f}",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        ", ".join(f"{spread:.0%}" for spread in spreads),
    )
