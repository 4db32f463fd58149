"""The operations of a Touch stage in plain NumPy, on one H×W×C image."""

import numpy as np

from imfeed.arrays import Array
from imfeed.plan import operations


def touched(image: Array, operation: int) -> Array:
    if operation == operations.NOTHING or image.shape[2] == 1:
        return image
    grey = image[..., :3] @ (np.array([19595, 38470, 7471]) / 65536)
    result = image.copy()
    result[..., :3] = (np.floor(grey + 0.5) if image.dtype == np.uint8 else grey)[..., np.newaxis]
    return result
