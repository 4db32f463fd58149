"""Every format, in the order in which they may claim a file."""

from imfeed.formats import celeba, cifar, idx, image_folders, lsun, numpy_files, tfrecord
from imfeed.formats.base import Format

FORMATS = {
    format.name: format
    for format in (
        Format("tfrecord", tfrecord.claims, tfrecord.open_splits),
        Format("numpy", numpy_files.claims, numpy_files.open_splits),
        Format("idx", idx.claims, idx.open_splits),
        Format("cifar", cifar.claims, cifar.open_splits),
        Format("celeba", celeba.claims, celeba.open_splits, owns_pictures=True),
        Format("lsun", lsun.claims, lsun.open_splits),
        Format("images", image_folders.claims, image_folders.open_splits),
    )
}
