"""`tiny-nerf`: 106 small views of the Lego scene, as the authors of NeRF published them.

The file has no published hash, so a download is checked by its size, its arrays' shapes and its zip checksums.
"""

import zipfile
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.formats.arrays.npy import arrays_in
from imfeed.formats.catalog.download import fetch_split, is_official
from imfeed.formats.catalog.entries import CatalogEntry, Download, squashed
from imfeed.formats.catalog.places import download_folder, places

_SHAPES = {"images": (106, 100, 100, 3), "poses": (106, 4, 4), "focal": ()}


def _is_valid(path: Path) -> bool:
    try:
        if {array.key: array.shape for array in arrays_in(path) if array.dtype.kind == "f"} != _SHAPES:
            return False
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except DataError:
        return False


_FILE = Download("tiny_nerf_data.npz", 12727482, "", _is_valid)
_MIRRORS = (
    "https://cseweb.ucsd.edu/~viscomp/projects/LF/papers/ECCV20/nerf/",
    "https://people.eecs.berkeley.edu/~bmild/nerf/",
)
ENTRY = CatalogEntry("tiny-nerf", "scene", _MIRRORS, {"train": (_FILE,)}, "", (_FILE.name, f"tiny-nerf/{_FILE.name}"))


def is_its_name(source: object) -> bool:
    return isinstance(source, str) and squashed(source) == squashed(ENTRY.name)


def located(root: Path | None, download: bool) -> Path:
    """A copy that is already here, or else a download. The user's own copy is taken as it is."""
    for place, _ in places(ENTRY, root):
        if place.is_file() and (not place.is_relative_to(download_folder(ENTRY, None)) or is_official(place, _FILE)):
            return place.absolute()
    return fetch_split(ENTRY, "train", root, download=download)[0]
