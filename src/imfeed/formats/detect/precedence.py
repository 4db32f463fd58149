"""The table of formats, which settles every question of precedence.

A file belongs to the first row that claims it. Where files of several formats lie together, the lowest priority number
is the data, and two formats with the same number are an error. A format whose files are not all equally sure to be
data has several rows, of which the last claims all of its files. A Hugging Face card outranks the table, since
`open_path` narrows a folder to the files that its card declares before it looks here.
"""

from pathlib import Path

from imfeed.formats import tfrecord
from imfeed.formats.archives import tars, webdataset
from imfeed.formats.arrays import cifar, emnist, hdf5, idx, mat, numpy_files, pickles, stl10
from imfeed.formats.descriptions import list_files
from imfeed.formats.format import Format
from imfeed.formats.images import archived_folders, celeba, image_folders, lsun
from imfeed.formats.tables import arrow, csv_files
from imfeed.formats.targets.coco import coco_format
from imfeed.formats.targets.yolo import yolo_format
from imfeed.io.file_names import suffix_of


def _emnist_unless_named_zip(path: Path, start: bytes) -> bool:
    return suffix_of(path.name) != "zip" and emnist.claims(path, start)


# 1      Data wherever it lies, unless its name says that it accompanies images, as `mean.npy` does.
# 2      Image files.
# 10-29  Often the source or the metadata of the data beside it.
TABLE = (
    Format("tfrecord", 1, tfrecord.claims, tfrecord.open_splits),
    Format("numpy", 1, numpy_files.claims, numpy_files.open_splits),
    Format("emnist", 1, emnist.claims_loose, emnist.open_splits),
    Format("emnist", 1, _emnist_unless_named_zip, emnist.open_splits, only_in="glob"),
    Format("emnist", 10, emnist.claims, emnist.open_splits),
    Format("stl10", 11, stl10.claims, stl10.open_splits),
    Format("mat", 12, mat.claims, mat.open_splits, suffix="mat"),
    Format("idx", 1, idx.claims, idx.open_splits),
    Format("cifar", 1, cifar.claims, cifar.open_splits),
    Format("celeba", 1, celeba.claims, celeba.open_splits, owns_images=True),
    Format("lsun", 1, lsun.claims, lsun.open_splits),
    Format("images", 2, image_folders.claims, image_folders.open_splits, owns_images=True),
    Format("archive", 20, archived_folders.claims, archived_folders.open_splits),
    Format("webdataset", 20, tars.claims, webdataset.open_splits),  # `open_path` tells these from archives
    Format("parquet", 13, arrow.claims_parquet, arrow.open_splits),
    Format("arrow", 14, arrow.claims_arrow, arrow.open_splits),
    Format("csv", 15, csv_files.claims_pixels, csv_files.open_splits, only_in="folder"),
    Format("csv", 23, csv_files.claims, csv_files.open_splits),
    Format("hdf5", 21, hdf5.claims_images, hdf5.open_splits),
    Format("hdf5", 24, hdf5.claims, hdf5.open_splits),
    Format("pickle", 22, pickles.claims_images, pickles.open_splits),
    Format("pickle", 25, pickles.claims, pickles.open_splits),
    Format("list", 26, list_files.claims, list_files.open_splits),
    Format("coco", 27, coco_format.claims, coco_format.open_splits, owns_images=True),
    Format("yolo", 28, yolo_format.claims, yolo_format.open_splits, owns_images=True),
)
PLUGIN_PRIORITY = 30  # last, so that installing a package never changes how other data is read

FORMATS = {row.name: row for row in TABLE}
IMAGES, ARCHIVE, WEBDATASET = FORMATS["images"], FORMATS["archive"], FORMATS["webdataset"]
