"""Made-up image files and folders of them."""

import io

import numpy as np
from PIL import Image

from support import noise, write


def encoded(pixels, kind="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def by_pillow(data, mode="RGB"):
    with Image.open(io.BytesIO(data)) as image:
        return np.atleast_3d(np.asarray(image.convert(mode)))


def write_images(root, names, shape=(6, 5, 3), seed=0):
    """A lossless image of noise under each name, whatever its suffix. Returns the H×W×C pixels by name."""
    pixels = {name: noise(*shape, seed=seed + number) for number, name in enumerate(names)}
    for name, image in pixels.items():
        write(root / name, encoded(image))
    return {name: np.atleast_3d(image) for name, image in pixels.items()}


def half_a_jpeg(size=64):
    whole = encoded(noise(size, size, 3), "JPEG")
    return whole[: len(whole) // 2]


def assert_images(dataset, expected):
    expected = list(expected)
    assert len(dataset) == len(expected)
    for (image, _), reference in zip(dataset, expected, strict=True):
        np.testing.assert_array_equal(image, reference, strict=True)


def scenery(count, size=32, channels=3, seed=0):
    """Unrelated smooth images, which survive JPEG as photos do."""
    coarse = noise(count, 6, 6, 1, seed=seed) // 2 + noise(count, 6, 6, channels, seed=seed + 1) // 2
    enlarged = (Image.fromarray(image.squeeze()).resize((size, size), Image.Resampling.BILINEAR) for image in coarse)
    return np.stack([np.atleast_3d(image) for image in enlarged])
