"""What layouts share that choose the images of their splits themselves."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from imfeed.core.errors import DataError, warn
from imfeed.data.annotations import Annotations
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import SplitOpeners
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.formats.clutter import OUTPUT_FOLDERS, PROGRAM_OUTPUT
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Selection
from imfeed.formats.targets.label_index import image_paths
from imfeed.io.text import decoded


def lines_in(path: Path, encoding: str) -> list[str]:
    """Those that are not blank, stripped."""
    try:
        text = decoded(path.read_bytes(), path, encoding)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Restore it.") from error
    if "\0" in text:
        raise DataError(f'{path} is not {encoding.upper()} text. If it is UTF-16, pass text_encoding="utf-16".')
    return list(filter(None, map(str.strip, re.split("[\r\n]", text))))


@dataclass
class ListedSplits:
    selection: Selection
    images: dict[str, dict[str, None]] = field(default_factory=dict)
    """The paths of each split, in order and each once."""
    _faults: dict[str, str] = field(default_factory=dict)

    def add(self, split: str, paths: Iterable[str]) -> None:
        if own := dict.fromkeys(paths):
            self.images.setdefault(split, {}).update(own)

    def add_listed(self, split: str, file: Path, found: Mapping[str, str | None]) -> None:
        """`found` has the path of each entry of a list, or None."""
        missing = [entry for entry, path in found.items() if path is None]
        self.add(split, filter(None, found.values()))
        if missing and len(missing) == len(found):
            warn(f"None of the images that {file} names is found, such as {missing[0]!r:.200}, so it is not used.")
        elif missing:
            self._faults[split] = (
                f"{file} names images that are not found: {missing[0]!r:.200} ({len(missing):,} in all)."
            )

    def unlisted(self, folders: Iterable[Folder]) -> list[str]:
        """The images directly in these folders that no split has."""
        listed = set[str]().union(*self.images.values())
        return [path for folder in folders for path in image_paths(folder) if path not in listed]

    def openers(self, origin: str) -> SplitOpeners:
        self.selection.account.splits_from(origin)
        for (name, own), (other, theirs) in itertools.combinations(self.images.items(), 2):
            if shared := own.keys() & theirs.keys():
                warn(
                    f"The splits {name!r} and {other!r} share images, such as {min(shared)} ({len(shared):,} in all), "
                    f"so scores on one say little after training on the other. They come from {origin}."
                )
        return {split: partial(self._open, split, origin) for split in self.images}

    def _open(self, split: str, origin: str) -> tuple[Blobs, Annotations]:
        if split in self._faults:
            self.selection.raise_or_warn(self._faults[split], 'Restore them, or pass on_error="skip" to do without.')
        subject = f"{self.selection.root.absolute()} ({split}, from {origin})"
        return ListedFiles(self.images[split], subject), Annotations()


class StrayImages:
    """Folders that no split has an image from. Later layouts may take them for masks, so the warning has to wait."""

    def __init__(self, splits: ListedSplits, but: Sequence[Folder] = ()) -> None:
        self._used = {path.rpartition(os.sep)[0] for paths in splits.images.values() for path in paths}
        self._used |= {folder.images.folder for folder in but}
        self._account = splits.selection.account

    def warn_once(self, top: Folder) -> None:
        folders = [each for each in top.walk() if each.images.count and each.images.folder not in self._used]
        self._used |= {each.images.folder for each in folders}
        output = [each for each in folders if OUTPUT_FOLDERS.intersection(each.path.parts[len(top.path.parts) :])]
        self._account.leave_out([each.path for each in output], PROGRAM_OUTPUT)
        if strays := [path for each in folders if each not in output for path in image_paths(each)]:
            warn(
                f"Images that belong to no split are left out: {strays[0]} ({len(strays):,} in all). To read them, "
                "load their folder by its path."
            )
