"""Transforms, with torchvision's names, arguments and defaults. Every sample gets its own draw.

A list of transforms means what applying them one after another would mean.
"""

from imfeed.transforms._base import Transform
from imfeed.transforms._color import Grayscale, Normalize
from imfeed.transforms._crops import CenterCrop, Crop, Pad, RandomCrop
from imfeed.transforms._flips import RandomHorizontalFlip, RandomRoll, RandomVerticalFlip
from imfeed.transforms._mixing import CutMix, MixUp
from imfeed.transforms._own import Map
from imfeed.transforms._resizing import RandomResizedCrop, Resize
from imfeed.transforms._views import Views

__all__ = [
    "CenterCrop",
    "Crop",
    "CutMix",
    "Grayscale",
    "Map",
    "MixUp",
    "Normalize",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRoll",
    "RandomVerticalFlip",
    "Resize",
    "Transform",
    "Views",
]
