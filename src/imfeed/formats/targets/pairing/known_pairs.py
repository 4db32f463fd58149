"""Well-known data sets whose masks need more than the names of their files can say.

Cityscapes takes `*_labelIds.png` from `gtFine`, or from `gtCoarse` if that is alone, and the masks of its `test` are
placeholders. DRIVE takes `1st_manual`, since its `mask` marks only the field of view.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from imfeed.data.spatial_field import IGNORE
from imfeed.formats.folder_tree import Folder


@dataclass(frozen=True)
class KnownPairs:
    name: str
    sign: str
    """A regular expression for the end of the path of a mask."""
    pairs: Mapping[str, str]
    classes: tuple[str, ...] | None = None
    mapping: Mapping[int, int] | None = None
    ignore: int = IGNORE
    unread: Mapping[str, str] = field(default_factory=dict)
    """What the files with some suffix beside the masks are."""

    def fits(self, mask: str) -> bool:
        return re.search(rf"{self.sign}$", mask.replace(os.sep, "/")) is not None


_CITYSCAPES = {
    7: "road",
    8: "sidewalk",
    11: "building",
    12: "wall",
    13: "fence",
    17: "pole",
    19: "traffic light",
    20: "traffic sign",
    21: "vegetation",
    22: "terrain",
    23: "sky",
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
_TRAIN_IDS = dict.fromkeys([*range(34), 255], IGNORE) | {stored: at for at, stored in enumerate(_CITYSCAPES)}


def _cityscapes(kind: str) -> KnownPairs:
    pairs, names = {"image": "leftImg8bit", "segmentation": f"{kind}_labelIds"}, tuple(_CITYSCAPES.values())
    unread = {"json": "the polygons that the masks were drawn from"}
    return KnownPairs("Cityscapes", rf"_{kind}_labelIds\.png", pairs, names, _TRAIN_IDS, unread=unread)


KNOWN_PAIRS = (
    _cityscapes("gtFine"),
    _cityscapes("gtCoarse"),
    KnownPairs(
        "ADE20K",
        r"/annotations/(training|validation)/ADE_(train|val)_\d+\.png",
        {"segmentation": "annotations"},
        ("unlabelled", *map(str, range(1, 151))),
        ignore=0,
    ),
    KnownPairs(
        "Oxford Pets",
        r"/annotations/trimaps/[A-Za-z_]+_\d+\.png",
        {"segmentation": "trimaps"},
        ("unused", "pet", "background", "border"),
    ),
    # Its folder `mask` marks the camera's field of view.
    KnownPairs(
        "DRIVE",
        r"/1st_manual/\d\d_manual1\.\w+",
        {"image": "images", "segmentation": "1st_manual"},
        ("background", "vessel"),
    ),
)
_HOMES = frozenset({"gtFine", "gtCoarse", "annotations", "1st_manual"})


def known_pairs_in(top: Folder) -> KnownPairs | None:
    homes = [folder.folders[name] for folder in top.walk() for name in _HOMES & folder.folders.keys()]
    paths = [
        f"/{each.path.relative_to(home.path.parent).as_posix()}/{name}"
        for home in homes
        for each in home.walk()
        for name in each.images.names.split("\0", 64)[:64]
    ]
    return next((each for each in KNOWN_PAIRS if any(map(each.fits, paths))), None)
