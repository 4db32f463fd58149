"""Second images that are given as arrays, tensors or Pillow images."""

from typing import Any

import numpy as np

from imfeed.data.annotations import Annotations
from imfeed.data.conversion import as_nhwc, batch_layout, to_eight_bit, white_level
from imfeed.data.sources.sequence import image_array
from imfeed.data.sources.source import Source
from imfeed.data.sources.stored import StoredSource
from imfeed.data.spatial.map_columns import ArrayMaps


def held_images(images: Any, name: str) -> Source:
    """As `from_arrays` and `from_sequence` read them. `name` is the field's. Raises ValueError with the fault."""
    try:
        if isinstance(images, np.ndarray) and images.dtype != object:
            pixels = as_nhwc(images, batch_layout(images.shape, None))
            return StoredSource([to_eight_bit(pixels, quantize=False)], Annotations())
        arrays = [image_array(images[at]) for at in range(len(images))]
        if len(counts := {array.shape[2] for array in arrays}) > 1:
            raise ValueError(f"The images have {' and '.join(map(str, sorted(counts)))} channels. Give all the same.")
        wide = [array for array in arrays if array.dtype != np.uint8]
        white = white_level(wide) if wide else None  # one for all, since a dark image fits either scale
        return ArrayMaps([to_eight_bit(array, quantize=False, white=white) for array in arrays], name)
    except (TypeError, ValueError) as error:
        cause = str(error).replace("Pass quantize=True", "Wrap them in imfeed.from_arrays(..., quantize=True)")
        cause = cause.replace('pass bit_depth="native"', 'wrap them in imfeed.from_arrays(..., bit_depth="native")')
        raise ValueError(f"{name} cannot be used as second images. {cause}") from None
