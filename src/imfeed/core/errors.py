"""The errors that imfeed adds to Python's own."""

import importlib
from types import ModuleType


class DataError(Exception):
    """Data that cannot be read. The message names the file, the record (from 0) where there is one, and the cause."""

    __module__ = "imfeed"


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
