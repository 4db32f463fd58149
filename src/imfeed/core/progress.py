"""Progress bars for long work. They appear only on a terminal, and only once the work has taken a moment."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(description: str, total: int | None, unit: str = "images") -> Iterator[Callable[[int], object]]:
    """Yield a function to call with each amount of work done."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # tqdm's monitor thread would outlive the bar

    suffix = unit if unit == "B" else f" {unit}"
    with Bar(desc=description, total=total, unit=suffix, unit_scale=True, delay=0.5, leave=False) as bar:
        yield bar.update
