"""Tells MNIST, Fashion-MNIST and KMNIST apart. They share file names and shapes, so only content can."""

import hashlib

import numpy as np

from imfeed.core.ndarrays import Array

CLASSES = {
    "mnist": tuple("0123456789"),
    "fashion-mnist": (
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ),
    "kmnist": ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"),
}
COUNTS = {"train": 60000, "test": 10000}

# The start of the SHA-256 of a split's labels as bytes, and of its first image.
_LABELS = {
    "1feba77c54802fa5": "mnist",
    "ddeff807876a9661": "mnist",
    "657fbd221bfc9f41": "fashion-mnist",
    "3d0e6c6ea990b53b": "fashion-mnist",
    "691c5342313eaef4": "kmnist",
}
_FIRST_IMAGES = {
    "23ceaef5eb61f0e7": "mnist",
    "8f6a418c9a639f9e": "mnist",
    "5bd44e331a6d6998": "fashion-mnist",
    "ffc7351ed0f8bae5": "fashion-mnist",
}


def _digest(values: Array) -> str:
    return hashlib.sha256(values.astype(np.uint8).tobytes()).hexdigest()[:16]


def by_labels(labels: Array | None) -> str | None:
    return _LABELS.get(_digest(labels)) if labels is not None and len(labels) in COUNTS.values() else None


def known_classes(images: Array, labels: Array | None) -> tuple[str, ...] | None:
    """The class names, if this is one of the three. Raises ValueError for one's images with another's labels."""
    of_labels = by_labels(labels)
    could_be = len(images) in COUNTS.values() and images.dtype == np.uint8
    of_images = _FIRST_IMAGES.get(_digest(images[0])) if could_be else None
    if of_labels and of_images and of_labels != of_images:
        raise ValueError(
            f"The images are those of {of_images}, but the labels those of {of_labels}. "
            "Their files have the same names, so keep each set in a folder of its own."
        )
    return CLASSES[of_labels] if of_labels else None
