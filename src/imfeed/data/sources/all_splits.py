"""Some of a split's properties are settled by all splits together, which matters when only one has been fetched."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_one_split_only = ContextVar("one_split_only", default=False)


class AllSplitsNeeded(Exception):
    """The split would come out differently without the files of the others."""


@contextmanager
def one_split_only() -> Iterator[None]:
    token = _one_split_only.set(True)
    try:
        yield
    finally:
        _one_split_only.reset(token)


def require_all_splits() -> None:
    """Call this before looking into other splits, whether or not any are to be seen."""
    if _one_split_only.get():
        raise AllSplitsNeeded
