"""Writes data sets as TFRecord files."""

from imfeed.tools.packing.writing import pack

__all__ = ["pack"]
