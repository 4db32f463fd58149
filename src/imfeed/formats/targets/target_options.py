"""The options of `load` that annotated layouts use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from imfeed.core.arguments import flag, one_of, whole_number
from imfeed.data.spatial.mask_rules import mapping_rule
from imfeed.data.split_names import words
from imfeed.formats.tables.table_objects import checked_box_format

PAIR_FIELDS = ("segmentation", "depth", "target")
MASK_OPTIONS = ("mapping", "ignore", "segmentation_classes")


@dataclass(frozen=True)
class TargetOptions:
    """Each attribute is an option of a folder of images. List it in the row of every layout that uses it."""

    instance_masks: bool = False
    class_masks: bool = False
    pairs: Mapping[str, str] | None = None
    input_half: str | None = None
    mapping: Mapping[Any, int] | None = None
    ignore: int | None = None
    segmentation_classes: Sequence[str] | None = None
    box_format: str | None = None
    task: str | None = None

    def __post_init__(self) -> None:
        checked_box_format(self.box_format)
        if self.pairs is not None:
            _check_pairs(self.pairs)
        if self.input_half is not None:
            one_of("input_half", self.input_half, ("left", "right"))
        if self.mapping is not None:
            mapping_rule(self.mapping)
        if self.ignore is not None and whole_number("ignore", self.ignore, -(2**31)) >= 2**31:
            raise ValueError(f"ignore must fit 32 bits, but is {self.ignore}.")
        flag("instance_masks", self.instance_masks)
        flag("class_masks", self.class_masks)
        if self.task is not None:
            one_of("task", self.task, ("detection", "segmentation"))

    def given(self) -> list[str]:
        """The names of those that the user set."""
        return [each.name for each in fields(self) if getattr(self, each.name) is not each.default]


def _check_pairs(pairs: object) -> None:
    if not (isinstance(pairs, Mapping) and all(isinstance(name, str) and words(name) for name in pairs.values())):
        raise TypeError(
            "pairs must give a folder's name, or a word in the names of files, for each field, as in "
            f'{{"image": "low", "target": "high"}}, but is {pairs!r:.80}.'
        )
    for key, name in pairs.items():
        one_of("Each key of pairs", key, ("image", *PAIR_FIELDS))
        if "/" in name or "\\" in name:
            raise ValueError(f"pairs takes the name of one folder, at any depth, but {name!r} is a path.")
    if len({tuple(words(name)) for name in pairs.values()}) < len(pairs):
        raise ValueError(f"pairs must have another name for each field, but is {pairs!r}.")
