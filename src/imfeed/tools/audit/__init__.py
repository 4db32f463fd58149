"""The audit: leaks between splits, duplicates, and other faults that inflate a score or spoil a run in silence."""

from imfeed.tools.audit.checking import check

__all__ = ["check"]
