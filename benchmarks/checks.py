"""Whether a contender's batch is the workload's. Each check takes N×H×W×C floats, and raises if it is not."""

from itertools import product
from typing import Any

import numpy as np


def _require(holds: Any, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def _levels(batch: np.ndarray, mean: Any, std: Any) -> np.ndarray:
    """On 0..255 again."""
    levels = (batch * np.float64(std) + np.float64(mean)) * 255
    darkest, brightest = levels.min((0, 1, 2)), levels.max((0, 1, 2))
    _require(np.allclose(darkest, 0, atol=1) and np.allclose(brightest, 255, atol=1), "it is normalised otherwise")
    return levels


def _pixels(batch: np.ndarray, mean: Any, std: Any) -> np.ndarray:
    levels = _levels(batch, mean, std)
    _require(np.allclose(levels, levels.round(), atol=0.01), "its values are not those of 8-bit pixels")
    return levels.round().astype(np.uint8)


def _require_shuffled(places: list[int], count: int) -> None:
    _require(np.ptp(places) > count / 2 and places != sorted(places), "it is not shuffled")


def whole_images(batch: np.ndarray, images: np.ndarray, mean: Any, std: Any) -> None:
    """The images are noise, so that a few of its pixels identify one."""
    pixels = _pixels(batch, mean, std)
    known = {image[0, :9].tobytes(): place for place, image in enumerate(images)}
    places = [known.get(image[0, :9].tobytes(), 0) for image in pixels]
    _require(np.array_equal(pixels, images[places]), "it holds an image that the data set does not")
    _require_shuffled(places, len(images))


def padded_crops(batch: np.ndarray, images: np.ndarray, padding: int, mean: Any, std: Any) -> None:
    """Finds the image, shift and flip of every sample."""
    side, shifts = images.shape[1], range(2 * padding + 1)
    middle = side // 2
    known = {image[middle, middle : middle + 3].tobytes(): place for place, image in enumerate(images)}

    def origin(sample: np.ndarray) -> tuple[int, int, int, int]:
        for direction, down, across in product((1, -1), shifts, shifts):
            crop, row, column = sample[:, ::direction], middle + padding - down, middle + padding - across
            if (place := known.get(crop[row, column : column + 3].tobytes())) is not None:
                padded = np.pad(images[place], ((padding, padding), (padding, padding), (0, 0)))
                if np.array_equal(crop, padded[down : down + side, across : across + side]):
                    return place, direction, down, across
        raise ValueError("it holds an image that is no crop of one in the data set")

    places, *draws = zip(*map(origin, _pixels(batch, mean, std)), strict=True)
    _require([len(set(each)) for each in draws] == [2, len(shifts), len(shifts)], "samples share their crop or flip")
    _require_shuffled(list(places), len(images))


def resized_crops(batch: np.ndarray, mean: Any, std: Any) -> None:
    """The files are copies of a hundred photos, so a batch has many duplicates unless each sample has its own crop."""
    _levels(batch, mean, std)
    unmirrored = {min(image.tobytes(), image[:, ::-1].tobytes()) for image in batch}
    _require(len(unmirrored) >= len(batch) - 2, "samples share their crop")
