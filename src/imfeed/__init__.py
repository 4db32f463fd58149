"""imfeed turns the image data sets that you already have into split, normalised, augmented training batches."""

import importlib
from typing import TYPE_CHECKING

from imfeed import fields, transforms
from imfeed.core.errors import DataError, DataWarning
from imfeed.data import Dataset, concat, from_arrays, from_sequence
from imfeed.engine.augmenting import augment
from imfeed.formats.detect.plugins import register_format
from imfeed.formats.loading import load
from imfeed.loader.image_loader import Loader
from imfeed.loader.trainers import for_accelerate, for_keras, for_transformers

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "DataWarning",
    "Dataset",
    "Loader",
    "augment",
    "check",
    "concat",
    "fields",
    "for_accelerate",
    "for_keras",
    "for_transformers",
    "from_arrays",
    "from_config",
    "from_sequence",
    "from_table",
    "load",
    "nerf",
    "pack",
    "register_format",
    "transforms",
]

if TYPE_CHECKING:
    from imfeed import nerf
    from imfeed.formats.tables.frames import from_table
    from imfeed.tools.audit import check
    from imfeed.tools.config import from_config
    from imfeed.tools.packing import pack
else:
    _HOMES = {
        "check": "imfeed.tools.audit",
        "from_config": "imfeed.tools.config",
        "from_table": "imfeed.formats.tables.frames",
        "pack": "imfeed.tools.packing",
    }

    def __getattr__(name):
        """These and `nerf` are imported at their first use, so that other programs do not pay for them."""
        if name in _HOMES:
            return getattr(importlib.import_module(_HOMES[name]), name)
        if name != "nerf":
            raise AttributeError(f"module 'imfeed' has no attribute {name!r}")
        return importlib.import_module("imfeed.nerf")

    def __dir__():
        return sorted({*globals(), *__all__})
