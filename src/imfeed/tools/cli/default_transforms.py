"""The transforms that commands use when the user names none."""

import imfeed
from imfeed import transforms as T
from imfeed.data.spatial.object_columns import ObjectColumn
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.arrays import lookalikes


def usual_augmentation(dataset: imfeed.Dataset) -> list[T.Transform]:
    """For small images, a shift by up to an eighth, and a flip unless they may be writing. For photos, ImageNet's."""
    shape = dataset._reader.common_shape(dataset._ids, guess=True)
    flip = [] if any(map(_has_unpaired_keypoints, dataset._fields.spatial.values())) else [T.RandomHorizontalFlip()]
    if shape is None or min(shape[:2]) > 256:
        return [T.RandomResizedCrop(224), *flip]
    crop = T.RandomCrop(shape[:2], padding=max(min(shape[:2]) // 8, 1))
    writing = shape[2] == 1 and tuple(dataset.classes or ()) != lookalikes.CLASSES["fashion-mnist"]
    return [crop] if writing else [crop, *flip]


def _has_unpaired_keypoints(field: SpatialField) -> bool:
    """A flip would not exchange their left and right."""
    columns = [each for each in field.columns.parts if isinstance(each, ObjectColumn)]
    return field.flip_pairs is None and any("keypoints" in column.table.arrays for column in columns)
