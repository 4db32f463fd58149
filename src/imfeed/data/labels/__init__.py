"""From labels as people store them to class numbers, tags or values, in one way for every format.

A format finds `RawLabels`, and a `LabelReader` checks and numbers them.
"""

from imfeed.data.labels.raw_labels import RawLabels, TextPolicy, object_array, plain_cell
from imfeed.data.labels.reader import LabelReader, annotate, class_names

__all__ = ["LabelReader", "RawLabels", "TextPolicy", "annotate", "class_names", "object_array", "plain_cell"]
