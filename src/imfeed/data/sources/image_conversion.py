"""For sources that read an array for each sample: one conversion for all, settled by a few of them."""

from collections.abc import Sequence

import numpy as np

from imfeed.core.native_values import as_dtype, native_dtype
from imfeed.core.ndarrays import Array
from imfeed.data.conversion import doubt_contrast, to_eight_bit, white_level
from imfeed.data.pixel_options import PixelOptions


class ImageConversion:
    """`probes` are H×W×C arrays, and `scale` those of them that tell whether 8-bit white is 1 or 255.

    Both making and calling it raise ValueError or TypeError with the fault.
    """

    def __init__(
        self, probes: Sequence[Array], scale: Sequence[Array], options: PixelOptions, *, quantize: bool, name: object
    ) -> None:
        options.check_quantize(quantize)
        self._options, self._quantize = options, quantize
        self.stored_channels = int(probes[0].shape[2]) if probes else 3
        self.channels = len(options.bands_among(self.stored_channels))
        self._stored = probes[0].dtype if probes else np.dtype(np.uint8)
        self.dtype = native_dtype(self._stored) if options.is_native else np.dtype(np.uint8)
        self._white = white_level(scale) if scale and not options.is_native else None
        if quantize:
            doubt_contrast(name, probes)

    def __call__(self, image: Array) -> Array:
        if not self._options.is_native:
            return self._options.applied(to_eight_bit(image, quantize=self._quantize, white=self._white))
        if native_dtype(image.dtype) != self.dtype:
            raise ValueError(f"Its pixels are {image.dtype}, but the first image's are {self._stored}. Give one type.")
        if self._options.bands:  # first, since the others need not fit the type
            image = image[..., list(self._options.bands_among(image.shape[2]))]
        return PixelOptions(nan=self._options.nan).applied(as_dtype(image, self.dtype))
