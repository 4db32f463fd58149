"""imfeed turns the image data sets that you already have into split, normalised, augmented training batches."""

import importlib
from typing import TYPE_CHECKING

from imfeed import transforms
from imfeed.augmenting import augment
from imfeed.config import from_config
from imfeed.dataset import Dataset, concat, from_arrays, from_sequence
from imfeed.errors import DataError
from imfeed.loading.keras_adapter import for_keras
from imfeed.loading.loader import Loader
from imfeed.opening import load
from imfeed.packing import pack

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "Dataset",
    "Loader",
    "augment",
    "check",
    "concat",
    "for_keras",
    "from_arrays",
    "from_config",
    "from_sequence",
    "load",
    "nerf",
    "pack",
    "transforms",
]

if TYPE_CHECKING:
    from imfeed import nerf
    from imfeed.audit import check
else:

    def __getattr__(name):
        """`nerf` and `check` are imported at their first use, so that other programs do not pay for them."""
        if name == "check":
            return importlib.import_module("imfeed.audit").check
        if name != "nerf":
            raise AttributeError(f"module 'imfeed' has no attribute {name!r}")
        return importlib.import_module("imfeed.nerf")
