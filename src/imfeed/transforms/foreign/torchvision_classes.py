"""The equivalent of each of torchvision's transforms, v1 or v2."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from imfeed.engine.transform import Transform
from imfeed.transforms.color import (
    ColorJitter,
    Grayscale,
    Normalize,
    RandomChannelPermutation,
    RandomGrayscale,
    RandomPhotometricDistort,
)
from imfeed.transforms.containers import Compose
from imfeed.transforms.crops import CenterCrop, Pad, RandomCrop, RandomZoomOut
from imfeed.transforms.erasing import RandomErasing
from imfeed.transforms.fills import checked_fill
from imfeed.transforms.filters import GaussianBlur, RandomAdjustSharpness
from imfeed.transforms.flips import RandomHorizontalFlip, RandomVerticalFlip
from imfeed.transforms.foreign.counterparts import RGB
from imfeed.transforms.foreign.recognising import NoEquivalent
from imfeed.transforms.intensity import GaussianNoise
from imfeed.transforms.mixing import CutMix, MixUp
from imfeed.transforms.object_formats import FormatObjects
from imfeed.transforms.object_selection import RandomIoUCrop, SanitizeBoundingBoxes
from imfeed.transforms.perspective import RandomPerspective
from imfeed.transforms.policies import AutoAugment, RandAugment, TrivialAugmentWide
from imfeed.transforms.resizing import RandomResizedCrop, Resize
from imfeed.transforms.scales import RandomResize, RandomShortestSize, ScaleJitter
from imfeed.transforms.tones import RandomAutocontrast, RandomEqualize, RandomInvert, RandomPosterize, RandomSolarize
from imfeed.transforms.views import FiveCrop, TenCrop
from imfeed.transforms.warps import RandomAffine, RandomRotation

# These keep each argument as an attribute of its name.
_ALIKE = (
    *(CenterCrop, FiveCrop, TenCrop, Pad, RandomZoomOut, RandomHorizontalFlip, RandomVerticalFlip),
    *(RandomAffine, RandomRotation, RandomPerspective, RandAugment, TrivialAugmentWide, MixUp, CutMix),
    *(ColorJitter, Grayscale, RandomGrayscale, RandomChannelPermutation, RandomPhotometricDistort, RGB),
    *(GaussianBlur, GaussianNoise, RandomAdjustSharpness),
    *(RandomAutocontrast, RandomEqualize, RandomInvert, RandomPosterize, RandomSolarize),
)
_RESIZES = (Resize, RandomResizedCrop, RandomResize, RandomShortestSize, ScaleJitter)


def alike(kind: Any, theirs: Any, **given: Any) -> Transform:
    """Ours from their attributes. Arguments that must be named are imfeed's own additions."""
    names = (field.name for field in dataclasses.fields(kind) if not field.kw_only and field.name not in given)
    ours: Transform = kind(**{name: getattr(theirs, name) for name in names}, **given)
    return ours


def check_unchanged(theirs: Any) -> None:
    """v2 goes by private copies of some arguments, and so ignores a later change to the attribute."""
    own, stale = vars(theirs), None
    if "_fill" in own:
        fill = theirs.fill if isinstance(theirs.fill, dict) else {"others": theirs.fill}
        stale = "fill" if checked_fill("its fill", fill) != checked_fill("its fill", theirs._fill) else None
    elif "_log_ratio" in own:
        stale = None if np.allclose(theirs.ratio, np.exp(theirs._log_ratio.tolist())) else "ratio"
    elif "_dist" in own:
        stale = None if np.allclose(theirs.alpha, theirs._dist.concentration0.tolist()) else "alpha"
    if stale:
        raise NoEquivalent(f"its {stale} was changed after it was made, which torchvision ignores")


def _random_crop(theirs: Any) -> Transform:
    if theirs.padding and hasattr(theirs, "_fill"):  # v2 has put the sides in torch's order
        left, right, top, bottom = theirs.padding
        return alike(RandomCrop, theirs, padding=(left, top, right, bottom))
    return alike(RandomCrop, theirs)


def _auto_augment(theirs: Any) -> Transform:
    if (getattr(theirs, "policies", None) or theirs._policies) != theirs._get_policies(theirs.policy):
        raise NoEquivalent("its pairs of operations were changed")
    return alike(AutoAugment, theirs)


def _erasing(theirs: Any) -> Transform:
    return alike(RandomErasing, theirs, value="random" if theirs.value is None else theirs.value, inplace=False)


def _preset(theirs: Any, *, antialias: bool) -> Transform:
    resize = [Resize(theirs.resize_size, theirs.interpolation, antialias=antialias)] if theirs.resize_size else []
    crop = [CenterCrop(theirs.crop_size)] if hasattr(theirs, "crop_size") else []
    return Compose([*resize, *crop, Normalize(theirs.mean, theirs.std)])


# What `weights.transforms()` gives. They take Pillow images as well as tensors.
PRESETS = ("torchvision.ImageClassification", "torchvision.SemanticSegmentation")
# These are told whether to antialias.
RESIZES: dict[str, Callable[..., Transform]] = {
    **{f"torchvision.{kind.__name__}": partial(alike, kind) for kind in _RESIZES},
    **dict.fromkeys(PRESETS, _preset),
}
TORCHVISION: dict[str, Callable[[Any], Transform]] = {
    **{f"torchvision.{kind.__name__}": partial(alike, kind) for kind in _ALIKE},
    "torchvision.RandomCrop": _random_crop,
    "torchvision.AutoAugment": _auto_augment,
    "torchvision.RandomErasing": _erasing,
    "torchvision.Normalize": lambda theirs: Normalize(theirs.mean, theirs.std),
    "torchvision.RandomIoUCrop": lambda theirs: alike(RandomIoUCrop, theirs, sampler_options=theirs.options),
    "torchvision.SanitizeBoundingBoxes": lambda theirs: SanitizeBoundingBoxes(theirs.min_size, theirs.min_area),
    "torchvision.ConvertBoundingBoxFormat": lambda theirs: FormatObjects(
        getattr(theirs.format, "value", theirs.format).lower()
    ),
}
