"""Data sets: immutable views over a source."""

from imfeed.data.constructors import concat, from_arrays, from_sequence
from imfeed.data.dataset import Dataset

__all__ = ["Dataset", "concat", "from_arrays", "from_sequence"]
