"""Pillow's TIFF reader, with a true message for valid files that it has no 8-bit reading of."""

from importlib.util import find_spec

from PIL import TiffImagePlugin
from PIL.TiffImagePlugin import (
    BITSPERSAMPLE,
    COMPRESSION,
    EXTRASAMPLES,
    PHOTOMETRIC_INTERPRETATION,
    PLANAR_CONFIGURATION,
    SAMPLEFORMAT,
    SAMPLESPERPIXEL,
)

from imfeed.io.decoding.header import ImageError

_NUMBERS = {2: "signed integers", 3: "floats"}


class TiffImageFile(TiffImagePlugin.TiffImageFile):
    def _open(self) -> None:
        assert self.fp
        if self.fp.read(4) == b"MM\0+":  # Pillow would take it for a classic TIFF
            raise _no_eight_bit_reading("big-endian BigTIFF image")
        self.fp.seek(0)
        super()._open()

    def _setup(self) -> None:
        tags = self.tag_v2
        is_interleaved, bands = tags.get(PLANAR_CONFIGURATION) != 2, tags.get(SAMPLESPERPIXEL, 1)
        if bands == 1 and not is_interleaved:  # it means nothing for one band, but Pillow would read only bytes
            tags[PLANAR_CONFIGURATION] = 1
        if (compression := tags.get(COMPRESSION, 1)) not in TiffImagePlugin.COMPRESSION_INFO:
            raise _no_eight_bit_reading(f"TIFF image with compression number {compression}")
        # Pillow would log an error of its own for each such file.
        if is_interleaved and bands > TiffImagePlugin.MAX_SAMPLESPERPIXEL:
            raise self.unknown_pixels()
        # It takes uncompressed planes for plain bytes, whatever they hold.
        is_plain = tags.get(BITSPERSAMPLE, (1,))[0] <= 8 and tags.get(PHOTOMETRIC_INTERPRETATION) != 0
        if not is_interleaved and compression == 1 and bands > 1 and not is_plain:
            raise self.unknown_pixels()
        try:
            super()._setup()
        except SyntaxError as error:
            if str(error) in ("unknown pixel mode", "Invalid value for samples per pixel"):
                raise self.unknown_pixels() from error
            raise
        except IndexError as error:
            if not is_interleaved and tags.get(EXTRASAMPLES):  # more planes than its mode has
                raise self.unknown_pixels() from error
            raise

    def unknown_pixels(self) -> ImageError:
        bands, bits = self.tag_v2.get(SAMPLESPERPIXEL, 1), self.tag_v2.get(BITSPERSAMPLE, (1,))[0]
        numbers = _NUMBERS.get(self.tag_v2.get(SAMPLEFORMAT, (1,))[0], "integers")
        return _no_eight_bit_reading(f"TIFF image with {bands} band{'s' * (bands != 1)} of {bits}-bit {numbers}")


def _no_eight_bit_reading(what: str) -> ImageError:
    advice = (
        'The images here are read as 8-bit. Remove it, or pass bit_depth="native" if the others are like it.'
        if find_spec("tifffile")
        else "Such files are read with tifffile, which is not installed. Run: pip install tifffile"
    )
    return ImageError(f"It is a {what}, which has no 8-bit reading. {advice}")
