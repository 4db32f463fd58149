"""Made-up JPEG files of every kind, and the JPEG kernel on one file."""

import struct

import numpy as np
import simplejpeg
from PIL import Image

from imfeed.data.pixels import Pixels
from imfeed.io.decoding.jpeg_boxes import JpegBoxes
from imfeed.runtime.kernels import jpeg_layout as layout

from image_files import encoded

SAMPLINGS = ("444", "422", "440", "420", "grey")


def random_jpeg(rng, sampling, height, width, *, quality=None, restarts=None, orientation=None):
    """Noise over smooth colours, with edges that overshoot. What is not given is drawn."""
    coarse = Image.fromarray(rng.integers(0, 256, (4, 5, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), int(rng.choice([0, 2]))))
    pixels = (smooth + rng.normal(0, rng.choice([0, 4, 30, 200]), smooth.shape)).clip(0, 255).astype(np.uint8)
    exif = Image.Exif()
    exif[0x0112], exif.endian = orientation or int(rng.choice([1, 1, *range(1, 9)])), str(rng.choice(["<", ">"]))
    options = {
        "quality": quality or int(rng.choice([1, 10, 50, 75, 90, 100])),
        "optimize": bool(rng.integers(2)) and height * width < 1 << 14,
        "restart_marker_blocks": int(rng.choice([0, 0, 1, 2, 7, 33])) if restarts is None else restarts,
        "exif": exif,
    }
    if quality is None and rng.random() < 0.1:  # steps above 255 need a table of 16 bits
        options |= {"quality": -1, "qtables": [rng.integers(1, 400, 64).tolist() for _ in range(2)]}
    if sampling == "grey":
        return encoded(pixels[..., 0], "JPEG", **options)
    if sampling != "440":
        return encoded(pixels, "JPEG", subsampling=":".join(sampling), **options)
    if not options["restart_marker_blocks"] and orientation == 1:
        return simplejpeg.encode_jpeg(pixels, max(options["quality"], 1), colorsubsampling="440")
    # Pillow cannot write 4:4:0. The blocks of a 4:2:2 file of the transposed size are as many, and serve in any order.
    data = bytearray(encoded(pixels.swapaxes(0, 1), "JPEG", subsampling="4:2:2", **options))
    frame = data.index(struct.pack(">HBHHB", 17, 8, width, height, 3))
    data[frame + 3 : frame + 10] = struct.pack(">HHBBB", height, width, 3, 1, 0x12)
    return bytes(data)


def random_box(rng, height, width):
    (top, bottom), (left, right) = (sorted(rng.choice(side + 1, 2, replace=False)) for side in (height, width))
    return top, left, bottom, right


def by_kernel(data, box=None, index=None, *, channels=3, exif_rotate=True, reduction=1):
    """The pixels, or None for a file that is left to the library; the index; and the file's row."""
    data = np.frombuffer(data, np.uint8)
    spans, boxes = np.array([[data.ctypes.data, len(data)]]), None if box is None else np.array([[*box, reduction]])
    batch = JpegBoxes(spans, boxes, channels, exif_rotate)
    indexes = batch.blank_indexes()
    if index is not None:
        indexes[:] = np.resize(index, len(indexes))
    memory, (row,) = batch.decode(indexes), batch.rows
    if row[layout.STATUS] == layout.FOR_THE_LIBRARY:
        return None, indexes, row
    return Pixels(row[[layout.ADDRESS]], row[np.newaxis, layout.LAYOUT :], channels, memory).image(0), indexes, row
