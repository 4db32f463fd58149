"""Writes data sets as TFRecord files."""

from imfeed.packing.writing import pack

__all__ = ["pack"]
