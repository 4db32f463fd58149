"""The transforms that commands use when the user names none."""

import imfeed
from imfeed import transforms as T
from imfeed.formats import lookalikes


def usual_augmentation(dataset: imfeed.Dataset) -> list[T.Transform]:
    """A shift by up to an eighth of the image, and a flip unless the images are of digits or writing."""
    shape = dataset.shape
    if shape is None:
        raise ValueError("The images differ in size.")
    crop = T.RandomCrop(shape[:2], padding=max(min(shape[:2]) // 8, 1))
    writing = shape[2] == 1 and tuple(dataset.classes or ()) != lookalikes.CLASSES["fashion-mnist"]
    return [crop] if writing else [crop, T.RandomHorizontalFlip()]


def fitted_normalize(dataset: imfeed.Dataset) -> T.Normalize:
    mean, std = dataset.stats()
    return T.Normalize(mean, [spread or 1.0 for spread in std])
