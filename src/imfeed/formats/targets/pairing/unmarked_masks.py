"""Masks whose names have no role word, as `7.png` or `7_1stHO.png` beside `7.jpg`. They are only warned of."""

import re
from collections.abc import Iterable
from itertools import islice

from imfeed.core.errors import warn
from imfeed.data.sources.file_blobs import FileGroup
from imfeed.formats.folder_tree import Folder
from imfeed.formats.targets.pairing.pixel_evidence import PixelEvidence
from imfeed.io.file_names import without_suffix

_FOLDERS, _PROBES = 4, 16


def warn_of_unmarked_masks(folders: Iterable[Folder]) -> None:
    for folder in islice((each for each in folders if each.images.count > 1), _FOLDERS):
        if not (pairs := _png_beside_jpeg(folder.images)):
            continue
        paths = [(str(folder.path / image), str(folder.path / partner)) for image, partner in pairs]
        if PixelEvidence(paths).shows_maps:
            image, partner = pairs[0]
            word = without_suffix(partner).removeprefix(without_suffix(image)).strip("-_. ") or ".png"
            warn(
                f"{paths[0][1]} may be the mask of {image}, but both are read as samples. To pair them, pass "
                f'pairs={{"segmentation": "{word}"}}, or "depth" for depth maps. Otherwise pass format="images".'
            )
            return


def _png_beside_jpeg(files: FileGroup) -> list[tuple[str, str]]:
    """Some JPEGs, each with a PNG whose name begins with its stem. Empty unless most PNGs have such a one."""
    count = files.names.count(".png\0") + files.names.count(".PNG\0") + files.names.endswith((".png", ".PNG"))
    if not files.count <= 3 * count < 3 * files.count:
        return []
    names = set(files.names.split("\0"))
    maps = sorted(name for name in names if name.endswith((".png", ".PNG")))
    probes, pairs = maps[:: len(maps) // _PROBES + 1], []
    for name in probes:
        starts = [name[: found.start()] for found in re.finditer(r"[-_. ]", name)]
        photos = (f"{start}.{suffix}" for start in reversed(starts) for suffix in ("jpg", "JPG", "jpeg"))
        if photo := next(filter(names.__contains__, photos), None):
            pairs.append((photo, name))
    return pairs if 2 * len(pairs) > len(probes) else []
