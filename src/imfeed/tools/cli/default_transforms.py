"""The transforms that commands use when the user names none."""

import imfeed
from imfeed import transforms as T
from imfeed.formats.arrays import lookalikes


def usual_augmentation(dataset: imfeed.Dataset) -> list[T.Transform]:
    """For small images, a shift by up to an eighth, and a flip unless they may be writing. For photos, ImageNet's."""
    shape = dataset._reader.common_shape(dataset._ids, guess=True)
    if shape is None or min(shape[:2]) > 256:
        return [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    crop = T.RandomCrop(shape[:2], padding=max(min(shape[:2]) // 8, 1))
    writing = shape[2] == 1 and tuple(dataset.classes or ()) != lookalikes.CLASSES["fashion-mnist"]
    return [crop] if writing else [crop, T.RandomHorizontalFlip()]
