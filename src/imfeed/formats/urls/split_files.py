"""Which remote files one split can do without, going by their names as the formats do."""

import os
from pathlib import Path

from imfeed.data.split_names import split_in, split_of_folder
from imfeed.formats.detect.selecting import before_wildcards
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Selection
from imfeed.formats.images.folder_layout import split_folders, unwrapped
from imfeed.io.file_names import has_image_suffix, suffix_of
from imfeed.io.remote.remote_files import Listing

_DOCUMENTS = ("txt", "md", "json", "yaml", "yml", "pdf")


def root_of(listing: Listing) -> Path:
    """The folder, or the part of a pattern that all of its files share."""
    folders = [Path(name) if listing.kind == "folder" else Path(name).parent for name in listing.named]
    shared = Path(os.path.commonpath(folders))
    return before_wildcards(shared) if listing.kind == "glob" else shared


def of_other_splits(listing: Listing, split: str | None, *, are_shards_declared: bool = False) -> set[str]:
    """Nothing, unless names show that the split is there. A card may declare that the images are not the data."""
    if split is None or listing.kind in ("file", "list"):
        return set()
    root = root_of(listing)
    images = [name for name in listing.files if has_image_suffix(name)]
    others = [name for name in listing.files if not has_image_suffix(name) and not is_document(name)]
    if images and others:  # a table may take any split's images from any folder, so all images are fetched
        are_few = len(images) <= len(others) and not any(_of_file(name, root) for name in images)
        may_describe = any(not is_shard(name) or suffix_of(name) in ("parquet", "arrow") for name in others)
        if not are_shards_declared and (may_describe or not are_few):
            return set()
        images = []
    splits = _of_images(images, root) if images else {name: _of_file(name, root) for name in others}
    return {name for name, its in splits.items() if its not in (None, split)} if split in splits.values() else set()


def is_shard(name: str) -> bool:
    """Whether it is a file of samples, rather than a document or a description of images."""
    is_description = Path(name).stem == "metadata" or suffix_of(name) in ("csv", "tsv", "jsonl", "xml")
    return not (has_image_suffix(name) or is_document(name) or is_description)


def is_document(name: str) -> bool:
    return suffix_of(name) in _DOCUMENTS or Path(name).name.upper() in ("LICENSE", "README") or "list_eval" in name


def _of_file(name: str, root: Path) -> str | None:
    path = Path(name)
    if path.name.startswith("data_batch"):
        return "train"
    is_told = split_in(path.name) or any(map(split_of_folder, (root.name, *path.parent.relative_to(root).parts)))
    return Selection([], "glob", root).split_of(path) if is_told else None


def _of_images(names: list[str], root: Path) -> dict[str, str | None]:
    top = unwrapped(Folder.of_images(root, (Path(name).parts[len(root.parts) :] for name in names)))
    splits = {folder.path.name: split for split, folders in split_folders(top).items() for folder in folders}
    return {name: splits.get(Path(name).parts[len(top.path.parts)]) for name in names}
