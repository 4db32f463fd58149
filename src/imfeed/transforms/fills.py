"""The colour beyond an image, in the forms that torchvision accepts. None is 0."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from imfeed.core.arguments import as_tuple, real_number, suggestion
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.transforms.parameters import channel_values

Fill: TypeAlias = float | Sequence[float] | Mapping[Any, Any] | None

_KINDS = {"image": "image", "Image": "image", "Tensor": "image", "mask": "mask", "Mask": "mask", "others": "others"}
_NEVER_FILLED = ("BoundingBoxes", "KeyPoints", "Video")


@dataclass(frozen=True)
class FillWithMask:
    image: tuple[float, ...] | None
    mask: int

    def __repr__(self) -> str:
        return repr({"image": self.image, "mask": self.mask})


def checked_fill(name: str, value: Any) -> tuple[float, ...] | FillWithMask | None:
    if value is None or isinstance(value, FillWithMask):
        return value
    if not isinstance(value, Mapping):
        return channel_values(name, value)
    fills: dict[str, Any] = {}
    for key, given in value.items():
        word = key.__name__ if isinstance(key, type) else key
        if word in _NEVER_FILLED:
            continue
        if word not in _KINDS:
            raise ValueError(
                f'{name} has the key {key!r}. The keys are "image", "mask" and "others", or torchvision\'s types.'
                f"{suggestion(word, ('image', 'mask', 'others'))}"
            )
        colour = None if given is None else channel_values(name, given)
        if fills.setdefault(_KINDS[word], colour) != colour:
            raise ValueError(f"{name} has two values for the {_KINDS[word]}, {fills[_KINDS[word]]} and {colour}.")
    image: tuple[float, ...] | None = fills.get("image", fills.get("others"))
    mask, *further = set(fills.get("mask", fills.get("others")) or (0.0,))
    if not further and mask.is_integer() and fills.keys() - {"image"}:
        return FillWithMask(image, int(real_number(f"{name} for masks", mask, -(2**31), 2**31 - 1)))
    if "mask" in fills:
        raise ValueError(f"{name} for masks must be one whole number, but is {fills['mask']}.")
    return image


def image_fill(plan: PlanBuilder, fill: Any) -> tuple[float, ...]:
    """Empty for None. A fill for masks goes into the plan's geometry."""
    if isinstance(fill, FillWithMask):
        if plan.geometry is not None:
            plan.geometry.mask_fills[plan.name] = fill.mask
        fill = fill.image
    return () if fill is None else as_tuple(fill)
