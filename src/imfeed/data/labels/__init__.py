"""From labels as people store them to class numbers, tags or values, in one way for every format."""

from imfeed.data.labels.raw_labels import RawLabels
from imfeed.data.labels.reader import annotate, class_names

__all__ = ["RawLabels", "annotate", "class_names"]
