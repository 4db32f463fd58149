"""How `cache(max_side=)` shrinks images, and the maps that go with them."""

from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import CHANNEL_COUNTS, Array, Integers


class Shrinking(NamedTuple):
    max_side: int | None = None
    scale: int = 1
    """A second image stays this many times as large as its image, which `max_side` refers to."""
    is_nearest: bool = False
    """Classes and depths must not be averaged."""

    def __str__(self) -> str:
        """What tells this cache from others of the same data."""
        if self.max_side is None:
            return ""
        return f", max_side={self.max_side}{f' times {self.scale}' * (self.scale > 1)}{', nearest' * self.is_nearest}"

    def sizes(self, sizes: Integers) -> Integers:
        longer = sizes.max(axis=1, keepdims=True)
        if self.max_side is None or longer.max() <= self.max_side * self.scale:
            return sizes
        own, own_longer = sizes // self.scale, np.maximum(longer // self.scale, 1)
        scaled = np.maximum((own * self.max_side + own_longer // 2) // own_longer, 1)
        return np.where(longer > self.max_side * self.scale, scaled * self.scale, sizes)

    def shrunk(self, image: Array) -> Array:
        """A contiguous H×W×C array."""
        height, width = self.sizes(np.array([image.shape[:2]]))[0].tolist()
        if (height, width) == image.shape[:2]:
            return np.ascontiguousarray(image)
        return self.resized(image, height, width)

    def resized(self, image: Array, height: int, width: int) -> Array:
        return (nearest_exact if self.is_nearest else _bilinear)(image, height, width)


def nearest_exact(values: Array, height: int, width: int) -> Array:
    """Resize the first two axes. Each output shows the pixel that its centre lies in."""
    for axis, size in enumerate((height, width)):
        values = values.take((2 * np.arange(size) + 1) * values.shape[axis] // (2 * size), axis)
    return values


def _bilinear(image: Array, height: int, width: int) -> Array:
    from PIL import Image

    if image.dtype != np.uint8 or image.shape[2] not in CHANNEL_COUNTS:
        planes = (Image.fromarray(plane.astype(np.float32, order="C")) for plane in np.moveaxis(image, 2, 0))
        floats = np.dstack([np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in planes])
        return (floats if image.dtype.kind == "f" else np.rint(floats)).astype(image.dtype, order="C")
    if image.shape[2] == 4:  # Pillow would weigh the colours by alpha, which the transforms do not
        return np.dstack([_bilinear(image[..., :3], height, width), _bilinear(image[..., 3:], height, width)])
    pillow_image = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    return np.asarray(pillow_image.resize((width, height), Image.Resampling.BILINEAR)).reshape(height, width, -1)
