"""Every format, in the order in which they may claim a file."""

from imfeed.formats import cifar, idx, numpy_files, tfrecord
from imfeed.formats.base import Format

FORMATS = {
    format.name: format
    for format in (
        Format("tfrecord", tfrecord.claims, tfrecord.open_splits),
        Format("numpy", numpy_files.claims, numpy_files.open_splits),
        Format("idx", idx.claims, idx.open_splits),
        Format("cifar", cifar.claims, cifar.open_splits),
    )
}
