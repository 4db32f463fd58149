"""Wrappers that state a field's kind, for `Dataset.with_fields` and for the labels of `from_arrays`."""

from imfeed.fields.label_kinds import Tags, Value
from imfeed.fields.maps import Depth, Image, Segmentation
from imfeed.fields.objects import Objects

__all__ = ["Depth", "Image", "Objects", "Segmentation", "Tags", "Value"]
