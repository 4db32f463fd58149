"""Data sets: immutable views over a source."""

from imfeed.dataset.constructors import concat, from_arrays, from_sequence
from imfeed.dataset.view import Dataset

__all__ = ["Dataset", "concat", "from_arrays", "from_sequence"]
