"""Pillow's TIFF reader, with a true message for valid files whose kind of pixels it does not know."""

from PIL import TiffImagePlugin
from PIL.TiffImagePlugin import BITSPERSAMPLE, EXTRASAMPLES, PLANAR_CONFIGURATION, SAMPLEFORMAT, SAMPLESPERPIXEL

from imfeed.io.decoding.header import ImageError

_NUMBERS = {2: "signed integers", 3: "floats"}


class TiffImageFile(TiffImagePlugin.TiffImageFile):
    def _setup(self) -> None:
        # Pillow would log an error of its own for each such file.
        is_interleaved = self.tag_v2.get(PLANAR_CONFIGURATION) != 2
        if is_interleaved and self.tag_v2.get(SAMPLESPERPIXEL, 1) > TiffImagePlugin.MAX_SAMPLESPERPIXEL:
            raise self._unknown_pixels()
        try:
            super()._setup()
        except SyntaxError as error:
            if str(error) in ("unknown pixel mode", "Invalid value for samples per pixel"):
                raise self._unknown_pixels() from error
            raise
        except IndexError as error:
            if not is_interleaved and self.tag_v2.get(EXTRASAMPLES):  # more planes than its mode has
                raise self._unknown_pixels() from error
            raise

    def _unknown_pixels(self) -> ImageError:
        bands, bits = self.tag_v2.get(SAMPLESPERPIXEL, 1), self.tag_v2.get(BITSPERSAMPLE, (1,))[0]
        numbers = _NUMBERS.get(self.tag_v2.get(SAMPLEFORMAT, (1,))[0], "integers")
        return ImageError(
            f"It is a TIFF image with {bands} band{'s' * (bands != 1)} of {bits}-bit {numbers}, which imfeed does not "
            "read. Read it with tifffile, choose 1, 3 or 4 bands, scale them to uint8, and use imfeed.from_arrays."
        )
