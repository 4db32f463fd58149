"""Transforms, with torchvision's names, arguments and defaults. Every sample gets its own draw.

A list of transforms means what applying them one after another would mean.
"""

from imfeed.transforms._base import Transform
from imfeed.transforms._color import Normalize
from imfeed.transforms._crops import CenterCrop, Pad, RandomCrop
from imfeed.transforms._flips import RandomHorizontalFlip, RandomVerticalFlip

__all__ = [
    "CenterCrop",
    "Normalize",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomVerticalFlip",
    "Transform",
]
