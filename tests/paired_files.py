"""Made-up folders of images with masks, depth maps and second images."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from image_files import encoded, scenery
from support import noise, write

TOP = Path("top")


def photo(seed, scale=1):
    return scenery(1, 16 * scale, seed=2 * seed)[0]


def index_mask(seed, classes=5):
    return (noise(4, 4, seed=seed) % classes).repeat(4, 0).repeat(4, 1)


def partner(field, seed, scale=1):
    if field == "target":
        return photo(seed, scale) // 2 + 100
    return index_mask(seed) if field == "segmentation" else index_mask(seed).astype(np.uint16) * 1000 + 7


def save(name, pixels):
    """Without loss, whatever the suffix."""
    write(TOP / name, encoded(pixels))


def lay_out(images, *, stems="1 2 3", scale=1, seed=0, **partners):
    """`images` and each partner are patterns for a stem. Returns what each image's sample must hold, by its path."""
    samples = {}
    for number, stem in enumerate(stems.split(), seed):
        sample = samples[images.format(stem)] = {"image": photo(number)}
        save(images.format(stem), sample["image"])
        for field, pattern in partners.items():
            sample[field] = partner(field, number, scale)
            save(pattern.format(stem), sample[field])
    return samples


def names_in(dataset):
    return [Path(os.path.relpath(path, TOP)).as_posix() for path in dataset.paths]


def assert_samples(dataset, expected):
    assert sorted(names_in(dataset)) == sorted(expected)
    for at, name in enumerate(names_in(dataset)):
        sample = {key: value for key, value in dataset.sample(at).items() if isinstance(value, np.ndarray)}
        assert sample.keys() == expected[name].keys()
        for field, pixels in expected[name].items():
            np.testing.assert_array_equal(sample[field], pixels, err_msg=f"{field} of {name}")


def opened(path, mode=None):
    with Image.open(path) as image:
        return np.asarray(image.convert(mode) if mode else image)
