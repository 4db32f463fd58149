"""Tells masks from the images that they belong to, by names alone."""

import re
from collections.abc import Iterable

from imfeed.data.sources.file_blobs import FileGroup
from imfeed.data.split_names import split_of_folder, words
from imfeed.formats.folder_tree import Folder

_MASK = r"masks?|trimaps?|seg|segs|segmentations?|annot|annotations?|labels?|gt|ground_?truths?"
_IMAGE = r"images?|imgs?|jpegimages|jpe?gs?|pngs?|photos?|pictures?|pics|rgb|colou?r|originals?|frames|scans|data"
_OTHER_VIEW = r"depth|disparity|normals?|lr|hr"
_MASK_KIND = r"(?:[-_ ]?(?:class|object|fine|coarse))?"
_MASK_FOLDER = re.compile(rf"(?i)(.*?)[-_ ]?(?:{_MASK}|truth){_MASK_KIND}")
_LOOKED_AT = 1024
"""Where files come in pairs, the first and the last few dozen names show it."""


def _role(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?i)(?<![a-z])(?:{pattern})(?![a-z])")


_MASK_WORD, _PAIR_WORD = _role(_MASK), _role(f"{_MASK}|{_OTHER_VIEW}")
_ANY_ROLE = _role(f"{_MASK}|{_IMAGE}|{_OTHER_VIEW}|sat")
_HINTS = ("mask", "trimap", "seg", "annot", "label", "gt", "truth", "depth", "disp", "normal", "lr", "hr")
names_images = re.compile(_IMAGE, re.IGNORECASE).fullmatch
"""Whether a folder's name says only that it holds images."""
names_masks = re.compile(rf"(?!mask$)(?:{_MASK}){_MASK_KIND}", re.IGNORECASE).fullmatch
"""`mask` alone may be a class, as in photos of faces with and without one."""


def mask_folders(parent: Folder) -> list[str]:
    """The sub-folders whose names say so, and whose files are named as those of a folder of images beside them."""
    found = []
    for name, folder in parent.folders.items():
        if match := _MASK_FOLDER.fullmatch(name):
            owners = [each for other, each in parent.folders.items() if _holds_images_for(other, match[1])]
            groups = [group for owner in owners for group in owner.all_images()]
            own = folder.all_images()
            is_plain = name.lower() == "masks" and own and groups  # a mask for each object has a name of its own
            if is_plain or _are_paired(own, groups + [parent.images] * (not match[1])):
                found.append(name)
    return found


def _holds_images_for(name: str, prefix: str) -> bool:
    """`images` does for `masks`, `train` for `trainannot`, and `train_images` for `train_masks`."""
    own = [word for word in words(name) if not names_images(word)]
    is_plain = len(own) < len(words(name)) or bool(prefix and split_of_folder(name))
    return is_plain and own == words(prefix) and not _MASK_FOLDER.fullmatch(name)


def _are_paired(masks: list[FileGroup], images: list[FileGroup]) -> bool:
    probes = [name for group in masks[:8] for name in group.names.split("\0", 8)[:8]]
    stems = "\0".join(("", *(group.names for group in images)))
    found = [name for name in probes if f"\0{name.rpartition('.')[0]}." in stems]
    return 2 * len(found) > len(probes) or _mostly_have_partners(probes, stems.split("\0"))


def mask_files(group: FileGroup) -> list[str]:
    """Such as `7_mask.png` beside `7.jpg`. A JPEG of that name may as well show a person in a mask."""
    return _with_partners(group, _MASK_WORD, ("jpg", "jpeg"))


def second_views(group: FileGroup) -> list[str]:
    """Such as `7_depth.png` beside `7_color.png`, or `7_LR.png` beside `7_HR.png`."""
    return _with_partners(group, _PAIR_WORD, ())


def _with_partners(group: FileGroup, word: re.Pattern[str], but_suffixes: tuple[str, ...]) -> list[str]:
    ends = f"{group.names[:_LOOKED_AT]}\0{group.names[-_LOOKED_AT:]}".lower()
    if not (any(hint in ends for hint in _HINTS) and word.search(ends)):
        return []
    names = group.sorted_names()
    marked = [name for name in filter(word.search, names) if not name.lower().endswith(but_suffixes)]
    if len(marked) == len(names) and word is _PAIR_WORD:  # both of a pair are marked, so take those marked as the last
        last = word.findall(marked[-1].lower())
        marked = [name for name in marked if word.findall(name.lower()) == last]
    return marked if marked and _mostly_have_partners(marked, set(names) - set(marked)) else []


def _mostly_have_partners(names: list[str], others: Iterable[str]) -> bool:
    keys = set(map(_without_role, others)) - {""}
    paired = (_without_role(name) in keys or _before_role(name) in keys for name in names)
    return 2 * sum(paired) > len(names)


def _without_role(name: str) -> str:
    return " ".join(words(_ANY_ROLE.sub(" ", name.rpartition(".")[0])))


def _before_role(name: str) -> str:
    """`7_mask_2.png` is a further mask of `7.png`."""
    return _without_role(f"{_MASK_WORD.split(name)[0]}.")
