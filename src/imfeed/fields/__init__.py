"""Wrappers that state a field's kind, for `Dataset.with_fields` and for the labels of `from_arrays`."""

from imfeed.fields.label_kinds import Tags, Value

__all__ = ["Tags", "Value"]
