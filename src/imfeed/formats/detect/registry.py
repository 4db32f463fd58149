"""Every format, in the order in which they may claim a file."""

from dataclasses import replace

from imfeed.formats import tfrecord
from imfeed.formats.archives import tars, webdataset
from imfeed.formats.arrays import cifar, emnist, idx, mat, numpy_files, stl10
from imfeed.formats.format import Format
from imfeed.formats.images import archived_folders, celeba, image_folders, lsun
from imfeed.formats.tables import arrow, csv_files

FORMATS = {
    format.name: format
    for format in (
        Format("tfrecord", tfrecord.claims, tfrecord.open_splits),
        Format("numpy", numpy_files.claims, numpy_files.open_splits),
        Format("emnist", emnist.claims, emnist.open_splits),
        Format("stl10", stl10.claims, stl10.open_splits),
        Format("mat", mat.claims, mat.open_splits),
        Format("idx", idx.claims, idx.open_splits),
        Format("cifar", cifar.claims, cifar.open_splits),
        Format("celeba", celeba.claims, celeba.open_splits, owns_images=True),
        Format("lsun", lsun.claims, lsun.open_splits),
        Format("images", image_folders.claims, image_folders.open_splits),
        Format("archive", archived_folders.claims, archived_folders.open_splits),
        Format("webdataset", tars.claims, webdataset.open_splits),
        Format("parquet", arrow.claims_parquet, arrow.open_splits),
        Format("arrow", arrow.claims_arrow, arrow.open_splits),
        Format("csv", csv_files.claims, csv_files.open_splits),
    )
}

YIELDING = {
    "emnist": FORMATS["emnist"],
    "stl10": FORMATS["stl10"],
    "mat": FORMATS["mat"],
    "parquet": FORMATS["parquet"],
    "arrow": FORMATS["arrow"],
    "csv": replace(FORMATS["csv"], claims=csv_files.claims_pixels),
}
"""These often lie beside other data as its notes or its source, so in a folder they count only where there is none."""

LEADING = [
    replace(FORMATS["emnist"], claims=emnist.claims_loose),
    *(format for name, format in FORMATS.items() if name not in ("images", "archive", "webdataset", *YIELDING)),
]
"""What a folder is searched for first."""
