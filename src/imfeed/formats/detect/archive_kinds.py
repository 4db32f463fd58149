"""What detection needs to know of zip and tar files: only their members tell shards from packed folders."""

from collections.abc import Collection
from pathlib import Path

from imfeed.formats.archives import tars, webdataset
from imfeed.formats.detect.precedence import ARCHIVE, IMAGES, WEBDATASET
from imfeed.formats.detect.searches import several_formats
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Format
from imfeed.io.file_names import has_image_suffix
from imfeed.io.storage.compressed import head


def by_members(format: Format, files: Collection[Path], chosen: Format | None, options: Collection[str]) -> Format:
    """The format that reads these files, which is `format` unless they are archives."""
    if format is IMAGES and files and all(not has_image_suffix(f.name) and ARCHIVE.claims(f, head(f)) for f in files):
        return ARCHIVE
    shards = [file for file in files if tars.claims(file, head(file))] if format is ARCHIVE and not chosen else []
    if not (shards and ("image_key" in options or "label_key" in options or webdataset.are_shards(shards))):
        return format
    if zips := sorted(set(files) - set(shards)):
        raise several_formats({WEBDATASET.name: shards, ARCHIVE.name: zips})
    return WEBDATASET


def numbered_tars(folder: Folder) -> list[str]:
    return [name for name in folder.others if tars.SUFFIX.search(name) and webdataset.is_numbered(Path(name))]
