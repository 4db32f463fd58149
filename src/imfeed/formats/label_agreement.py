"""What holds for the labels of every format's splits, checked as each split is opened."""

from collections.abc import Collection

from imfeed.core.errors import warn
from imfeed.data import Dataset


class LabelAgreement:
    def __init__(self, splits: Collection[str], label_type: str | None) -> None:
        self._label_type = label_type
        self._must_have_labels = set(splits) if len(splits) == 1 else {"train"}
        self._classes: dict[str, list[str]] = {}

    def check(self, split: str, dataset: Dataset) -> None:
        if self._label_type and split in self._must_have_labels and not dataset._fields.label.has_labels():
            warn(
                f"label_type={self._label_type!r} has no effect, since no labels were found for {split!r}, and each "
                "will be -1. explain() shows what was read. Name their column with label_key=, or use with_fields."
            )
        if own := dataset.classes:
            if other := next((name for name, theirs in self._classes.items() if theirs != own), None):
                warn(
                    f"The splits {other!r} and {split!r} have different classes, so a label means different things in "
                    "each. Give both one list with classes=."
                )
            self._classes[split] = own
