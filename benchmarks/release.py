"""The previous release of imfeed as a contender."""

import atexit
import functools
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks.against import Copy, find_package
from benchmarks.harness import Contender

source = "026c82f"
"""Its Git revision, or the path of a checkout."""


def contender(batches: Callable[..., Iterable[Any]], remark: str = "", **options: Any) -> Contender:
    return Contender(f"release{remark}", batches, options=options, variables=variables)


@functools.cache
def variables() -> dict[str, str]:
    """One copy serves every workload, so that it compiles its kernels once."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return Copy(find_package(source, folder), folder / "copy").variables
