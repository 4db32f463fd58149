"""Data sets in `.npy` and `.npz` files."""

import re
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from imfeed.formats.arrays.named_arrays import open_arrays
from imfeed.formats.arrays.npy import NPY_MAGIC, ZIP_MAGIC, arrays_in
from imfeed.formats.arrays.saved_array import Container
from imfeed.formats.folder_tree import is_companion
from imfeed.io.file_names import has_image_suffix

_SUFFIX = re.compile(r"\.np[yz](\.gz)?$", re.IGNORECASE)

open_splits = partial(open_arrays, Container(_SUFFIX, arrays_in))


def claims(path: Path, start: bytes) -> bool:
    zipped = start.startswith(ZIP_MAGIC) and re.match(rb"[^\0/]{1,200}?\.npy", start[30:]) is not None
    return start.startswith(NPY_MAGIC) or bool(_SUFFIX.search(path.name)) or (zipped and not _packs_images(path))


def _packs_images(path: Path) -> bool:
    """Whether the arrays in a zip only accompany its image files."""
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError, OSError), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        arrays = [name for name in names if name.endswith(".npy") and "/" not in name]
        return all(map(is_companion, arrays)) and any(map(has_image_suffix, names))
    return False
