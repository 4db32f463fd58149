"""Made-up deep images, and TIFF files of them."""

import io

import numpy as np

from support import extra


def values(height, width, bands, dtype="uint16", seed=0):
    """Noise over the whole range of the type."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return (rng.standard_normal((height, width, bands)) * 100).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (height, width, bands), dtype, endpoint=True)


def written(array, **options):
    content = io.BytesIO()
    extra("tifffile").imwrite(content, array, **options)
    return content.getvalue()


def tiff_of(image, *, planar=False, photometric="minisblack", **options):
    """One page, from H×W×C values."""
    if image.shape[2] == 1:
        return written(image[..., 0], photometric=photometric, **options)
    options.setdefault("extrasamples", [0] * (image.shape[2] - (3 if photometric == "rgb" else 1)))
    layout = "separate" if planar else "contig"
    stored = np.moveaxis(image, 2, 0) if planar else image
    return written(stored, photometric=photometric, planarconfig=layout, **options)
