"""The audit: leaks between splits, duplicates, and other faults that inflate a score or silently spoil a run."""

from imfeed.tools.audit.checking import check

__all__ = ["check"]
