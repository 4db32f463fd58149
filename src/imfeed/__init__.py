"""imfeed turns the image data sets that you already have into split, normalised, augmented training batches."""

from imfeed import transforms
from imfeed.augmenting import augment
from imfeed.dataset import Dataset, concat, from_arrays, from_sequence
from imfeed.errors import DataError
from imfeed.loading.loader import Loader
from imfeed.opening import load

__version__ = "0.1.0"

__all__ = ["DataError", "Dataset", "Loader", "augment", "concat", "from_arrays", "from_sequence", "load", "transforms"]
