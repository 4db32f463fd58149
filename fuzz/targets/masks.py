"""Masks and depth maps, which are decoded to their stored values and not as photos are."""

import io

import numpy as np

import imfeed
from fuzz.trials import Case
from imfeed import fields
from imfeed import transforms as T

from image_files import encoded
from labelled_images import HEIGHT, WIDTH, block, palette_png


def read_maps(path, _on_error):
    """Its neighbour has a say in the rule for the values."""
    files = [path, path.with_stem("b")]
    photos = imfeed.from_arrays(np.zeros((2, HEIGHT, WIDTH, 3), np.uint8))
    for name, wrapper in (("segmentation", fields.Segmentation), ("depth", fields.Depth)):
        if name == "segmentation" or path.stem == "deep":
            dataset = photos.with_fields(**{name: wrapper(files)})
            list(imfeed.Loader(dataset, 2, transforms=[T.Resize((3, 5))], fields=("image", name), threads=0))


def masks_cases(_):
    indices, array = block(2), io.BytesIO()
    np.save(array, indices.astype(np.int16))
    colours = np.dstack([indices, block(7), block(0)])
    seeds = [
        ("a.png", encoded(indices)),
        ("a.png", palette_png(indices)),
        ("a.png", encoded(indices > 0)),
        ("a.png", encoded(colours)),
        ("a.png", encoded(np.dstack([colours, block(255)]))),
        ("a.gif", encoded(indices, "GIF")),
        ("a.bmp", encoded(indices, "BMP")),
        ("a.jpg", encoded(block(255), "JPEG")),
        ("deep.png", encoded(indices.astype(np.uint16) * 200)),
        ("deep.tif", encoded(indices.astype(np.float32), "TIFF")),
        ("deep.npy", array.getvalue()),
    ]
    for name, content in seeds:
        yield Case({name: content, f"b.{name[-3:]}": content}, read_maps)
