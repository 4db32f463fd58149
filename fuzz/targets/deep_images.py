"""Image files that are read at their own bit depth."""

from functools import partial

import imagecodecs
import numpy as np

from fuzz.trials import Case, load_and_read

from tiffs import tiff_of, values, written

_NATIVELY = partial(load_and_read, bit_depth="native")


def tiff_cases(_):
    yield Case({"1.tif": tiff_of(values(3, 4, 13), metadata=None)})
    yield Case({"1.tif": tiff_of(values(3, 4, 2, "float32"), planar=True, bigtiff=True)}, partial(_NATIVELY, nan=0))
    yield Case({"1.tif": tiff_of(values(3, 20, 3, "int16") // 4096, tile=(16, 16), compression="zlib", byteorder=">")})
    turned = tiff_of(values(4, 3, 1), compression="lzw", rowsperstrip=2, extratags=[(274, "H", 1, 6)])
    yield Case({"1.tif": turned}, _NATIVELY)
    for options in ({"imagej": True}, {"ome": True}, {}):
        stack = np.moveaxis(values(3, 5, 2), 2, 0)
        yield Case({"1.tif": written(stack, metadata={"axes": "CYX"}, **options)}, _NATIVELY)


def deep_png_cases(_):
    for bands in (1, 2, 3):
        yield Case({"1.png": bytes(imagecodecs.png_encode(values(3, 4, bands).squeeze()))}, _NATIVELY)
    yield Case({"1.ppm": b"P6 2 2 65535\n" + values(2, 2, 3).tobytes()}, _NATIVELY)
    yield Case({"1.pgm": b"P2\n# text\n2 2 4095\n0 17 300 4095\n"}, _NATIVELY)
