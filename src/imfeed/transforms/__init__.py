"""Transforms, with torchvision's names, arguments and defaults. Every sample gets its own draw.

A list of transforms means what applying them one after another would mean.
"""

from typing import TYPE_CHECKING

from imfeed.transforms import _base
from imfeed.transforms._base import Transform
from imfeed.transforms._color import ColorJitter, Grayscale, Normalize, RandomGrayscale
from imfeed.transforms._containers import Compose, RandomApply, RandomChoice
from imfeed.transforms._crops import CenterCrop, Crop, Pad, RandomCrop
from imfeed.transforms._erasing import Cutout, RandomErasing
from imfeed.transforms._filters import GaussianBlur, RandomAdjustSharpness
from imfeed.transforms._flips import RandomHorizontalFlip, RandomRoll, RandomVerticalFlip
from imfeed.transforms._mixing import CutMix, MixUp
from imfeed.transforms._own import Map
from imfeed.transforms._policies import AutoAugment, RandAugment, TrivialAugmentWide
from imfeed.transforms._resizing import RandomResizedCrop, Resize
from imfeed.transforms._tones import RandomAutocontrast, RandomEqualize, RandomInvert, RandomPosterize, RandomSolarize
from imfeed.transforms._views import Views
from imfeed.transforms._warps import RandomAffine, RandomRotation

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Crop",
    "CutMix",
    "Cutout",
    "GaussianBlur",
    "Grayscale",
    "Map",
    "MixUp",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRoll",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "Transform",
    "TrivialAugmentWide",
    "Views",
]

if not TYPE_CHECKING:  # a type checker would take every name to exist

    def __getattr__(name: str) -> object:
        raise _base.missing_name(name, __all__)
