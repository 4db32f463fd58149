"""Transforms, with torchvision's names, arguments and defaults. Every sample gets its own draw.

A list of transforms means what applying them one after another would mean.
"""

from typing import TYPE_CHECKING

from imfeed.engine.transform import Transform
from imfeed.engine.transform import missing_name as _missing_name
from imfeed.transforms.color import (
    ColorJitter,
    Grayscale,
    Normalize,
    RandomChannelPermutation,
    RandomGrayscale,
    RandomPhotometricDistort,
)
from imfeed.transforms.containers import Compose, RandomApply, RandomChoice
from imfeed.transforms.crops import CenterCrop, Crop, Pad, RandomCrop, RandomZoomOut
from imfeed.transforms.custom import CustomTransform
from imfeed.transforms.erasing import Cutout, RandomErasing
from imfeed.transforms.filters import GaussianBlur, RandomAdjustSharpness
from imfeed.transforms.fitting import Letterbox, ToBucket
from imfeed.transforms.flips import RandomHorizontalFlip, RandomRoll, RandomVerticalFlip
from imfeed.transforms.foreign.translation import from_torchvision
from imfeed.transforms.intensity import GaussianNoise, IntensityWindow, Standardize
from imfeed.transforms.mixing import CutMix, MixUp
from imfeed.transforms.object_formats import FormatObjects
from imfeed.transforms.object_selection import RandomIoUCrop, SanitizeBoundingBoxes
from imfeed.transforms.perspective import RandomPerspective
from imfeed.transforms.policies import AutoAugment, RandAugment, TrivialAugmentWide
from imfeed.transforms.resizing import RandomResizedCrop, Resize
from imfeed.transforms.scales import RandomResize, RandomShortestSize, ScaleJitter
from imfeed.transforms.timm_policies import TimmAugment
from imfeed.transforms.tones import RandomAutocontrast, RandomEqualize, RandomInvert, RandomPosterize, RandomSolarize
from imfeed.transforms.user_function import Map, MapSample
from imfeed.transforms.views import FiveCrop, TenCrop, Views
from imfeed.transforms.warps import RandomAffine, RandomRotate90, RandomRotation

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Crop",
    "CustomTransform",
    "CutMix",
    "Cutout",
    "FiveCrop",
    "FormatObjects",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "IntensityWindow",
    "Letterbox",
    "Map",
    "MapSample",
    "MixUp",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRoll",
    "RandomRotate90",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "Standardize",
    "TenCrop",
    "TimmAugment",
    "ToBucket",
    "Transform",
    "TrivialAugmentWide",
    "Views",
    "from_torchvision",
]

if not TYPE_CHECKING:  # a type checker would take every name to exist

    def __getattr__(name: str) -> object:
        raise _missing_name(name, __all__)
