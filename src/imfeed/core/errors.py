"""The errors and warnings that imfeed adds to Python's own."""

import importlib
import sys
import warnings
from types import FrameType, ModuleType


class DataError(Exception):
    """Data that cannot be read. The message names the file, the record (from 0) where there is one, and the cause."""

    __module__ = "imfeed"


class DataWarning(UserWarning):
    """The category of every warning about data. `warnings.simplefilter("error", DataWarning)` makes them errors."""

    __module__ = "imfeed"


def warn(message: str) -> None:
    """Give a DataWarning that points at the user's own line."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("imfeed", "functools", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)


def import_extra(module: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise ModuleNotFoundError(
            f"{purpose} needs {error.name}, which is not installed. Run: pip install {error.name}", name=error.name
        ) from None
