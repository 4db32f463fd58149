"""The images that unpacking an archive would give. Names only ever label bytes: nothing is written under them.

A link to a file stands for that file. A link to a folder, or `..` in a name, is an error. Of a repeated name the last
counts, with a warning.
"""

import posixpath
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Integers
from imfeed.data.split_names import split_in, split_of_folder, words
from imfeed.formats.archives import tars, zips
from imfeed.formats.archives.annotation_members import annotation_among
from imfeed.formats.archives.archive_bytes import Archive
from imfeed.formats.archives.member_index import Index, cached_index, subject_of
from imfeed.formats.archives.members import (
    FOLDER,
    IN_TAR,
    LINK,
    UNSUPPORTED,
    Member,
    content,
    decoded_name,
    encoded_name,
)
from imfeed.formats.folder_tree import is_image, unread_images
from imfeed.formats.format import is_tar
from imfeed.io.file_names import has_image_suffix, is_hidden, suffix_of
from imfeed.io.storage.compressed import head, unpacked
from imfeed.io.storage.name_table import Names

_MOST_HOPS = 40
_DEEPEST = 100
_FEW_IMAGES = 8
_MUCH_DATA = 1 << 20
_TABLE_SUFFIXES = ("csv", "tsv", "parquet")
_SHARD_SUFFIXES = ("cls", "cls2", "class", "label", "json", "txt")
_PART_WORDS = ("part", "shard", "batch", "chunk", "images", "img", "data", "of")
_CAMERAS = ("transforms_train.json", "transforms.json", "poses_bounds.npy")


class ArchiveContents(NamedTuple):
    names: list[str]
    """Those of the images, sorted."""
    rows: Integers
    """For each image, the row that MemberBlobs needs."""
    others: list[str]
    """A few of the members that are no images, for messages. So are the rest."""
    tables: list[str]
    archives: list[str]
    annotations: list[str]


def contents_of(path: Path) -> ArchiveContents:
    index = cached_index("archive-index", subject_of([path]), [path], partial(_built, path))
    for problem in index.metadata["warnings"]:
        warn(problem)
    names = [decoded_name(index.names[at]) for at in range(len(index.names))]
    return ArchiveContents(names, index.rows, *(index.metadata[key] for key in ArchiveContents._fields[2:]))


def _built(path: Path) -> Index:
    archive = Archive(path)
    listed = zips.members(archive) if zips.claims(path, head(path)) else tars.members(path, unpacked(path)[1].data)
    problems: list[str] = []
    files = _by_name(path, listed, problems)
    if not any(map(has_image_suffix, files)):
        files = _with_inner_tars(path, files, problems)
    has_links = any(member.method == LINK for member in files.values())
    folders = {name[:at] for name in files for at in range(len(name)) if name[at] == "/"} if has_links else set()
    images, others = {}, {}
    for name in sorted(files):
        if any(map(is_hidden, name.split("/"))):
            continue
        member = _followed(path, name, files, folders, problems)
        if member.method == UNSUPPORTED and has_image_suffix(name):
            raise DataError(f"{path} is encrypted, or packed with a method other than deflate. Unpack it.")
        if is_image(posixpath.basename(name), partial(_start, archive, member)):
            images[name] = member
        else:
            others[name] = member.size
    if unread := unread_images((path, name) for name in others):
        problems.append(unread)
    if cameras := [name for name in others if posixpath.basename(name) in _CAMERAS]:
        problems.append(
            f"{path} seems to be a NeRF scene, and is read without its cameras ({cameras[0]}). "
            "For those, unpack it and use imfeed.nerf.load."
        )
    largest = max(others, key=others.__getitem__, default="")
    if 0 < len(images) < _FEW_IMAGES and others.get(largest, 0) > _MUCH_DATA:
        problems.append(f"Only the {len(images)} image files in {path} are read. To read {largest}, unpack it.")
    archives = [name for name in others if tars.SUFFIX.search(name) or suffix_of(name) == "zip"]
    tables = [name for name in others if suffix_of(name) in _TABLE_SUFFIXES and "submission" not in name.lower()]
    rows = np.array([(0, *member.row) for member in images.values()], np.int64).reshape(-1, 6)
    metadata = {"warnings": problems[:5], "others": list(others)[:5], "tables": tables[:1], "archives": archives[:1]}
    annotations = annotation_among(images, others, lambda name: _start(archive, files[name]))
    metadata["annotations"] = [annotations] if annotations else []
    return Index(Names.of(map(encoded_name, images)), rows, metadata)


def _by_name(path: Path, members: Iterable[Member], problems: list[str]) -> dict[str, Member]:
    files: dict[str, Member] = {}
    repeated = []
    for member in members:
        if member.method == FOLDER:
            continue
        parts = [part for part in member.name.split("/") if part not in ("", ".")]
        if ".." in parts or len(parts) > _DEEPEST:
            cause = "leads out of the archive" if ".." in parts else f"is over {_DEEPEST} folders deep"
            raise DataError(f"The name {member.name[:200]!r} in {path} {cause}. Pack it again from inside its folder.")
        name = "/".join(parts)
        if name in files and files[name].row != member.row and has_image_suffix(name):
            repeated.append(name)
        files[name] = member
    if repeated:
        problems.append(
            f"{path} holds {repeated[0]} more than once ({len(repeated):,} repeats in all). "
            "The last of each name is read, as after unpacking."
        )
    return files


def _with_inner_tars(path: Path, files: dict[str, Member], problems: list[str]) -> dict[str, Member]:
    """ImageNet's training tar holds a plain tar for each class. Each is read in place, as the folder of its name."""
    inner = {name: each for name, each in files.items() if each.method == IN_TAR and suffix_of(name) == "tar"}
    if not inner:
        return files
    data, found = unpacked(path)[1].data, [each for name, each in files.items() if name not in inner]
    for name, outer in inner.items():
        part = data[outer.offset : outer.offset + outer.size]
        if not is_tar(part[:512].tobytes()):
            found.append(outer)
            continue
        members = _by_name(path / name, tars.members(path / name, part), problems)
        if len([each for each in members if suffix_of(each) in _SHARD_SUFFIXES]) > len(members) / 4:
            return files  # these are shards, whose labels would be lost
        folder = posixpath.join(posixpath.dirname(name), _folder_for(Path(name).stem, members))
        found += [
            Member(f"{folder}/{each}", member.method, outer.offset + member.offset, *member[3:])
            for each, member in members.items()
        ]
    return _by_name(path, found, problems)


def _folder_for(stem: str, names: Iterable[str]) -> str:
    """The folder that an inner tar stands for. It is none for a numbered part, or where the tar holds that folder."""
    tops = {name.partition("/")[0] for name in names if "/" in name}
    if any(not (word.isdigit() or word in _PART_WORDS or split_in(word)) for word in words(stem)):
        return "" if tops == {stem} else stem
    return "" if any(map(split_of_folder, tops)) else split_in(stem) or ""


def _followed(path: Path, name: str, files: dict[str, Member], folders: set[str], problems: list[str]) -> Member:
    """A link that leads to no member stays a link, so that it is reported by name when it is read."""
    member, place = files[name], name
    for _ in range(_MOST_HOPS):
        if member.method != LINK:
            return member
        place = posixpath.normpath(posixpath.join(posixpath.dirname(place), member.target))
        if place == "." or name.startswith(f"{place}/"):  # a circle, which a folder's listing passes over too
            return member
        if place in folders:
            raise DataError(
                f"{name} in {path} is a link to a folder. Unpack the archive, or pack it again with links followed."
            )
        if place not in files:
            break
        member = files[place]
    if not suffix_of(posixpath.basename(name)):
        problems.append(f"{name} in {path} is a link to something that the archive does not hold, and is left out.")
    return member


def _start(archive: Archive, member: Member) -> bytes:
    with suppress(ValueError):
        if member.method != UNSUPPORTED:
            return content(archive, member.row, only_start=True)
    return b""
