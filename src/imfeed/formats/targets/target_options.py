"""The options of `load` that annotated layouts use."""

from dataclasses import dataclass, fields

from imfeed.core.arguments import flag


@dataclass(frozen=True)
class TargetOptions:
    """Each attribute is an option of a folder of images. List it in the row of every layout that uses it."""

    instance_masks: bool = False
    class_masks: bool = False

    def __post_init__(self) -> None:
        flag("instance_masks", self.instance_masks)
        flag("class_masks", self.class_masks)

    def given(self) -> list[str]:
        """The names of those that the user set."""
        return [each.name for each in fields(self) if getattr(self, each.name) is not each.default]
