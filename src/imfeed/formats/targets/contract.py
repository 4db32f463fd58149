"""What an annotated layout is given, and what it returns."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from imfeed.data.field import Field
from imfeed.data.sources.encoded import EncodedSource, SplitOpeners
from imfeed.data.sources.file_blobs import FileBlobs
from imfeed.data.sources.source import Source
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Selection
from imfeed.formats.targets.target_options import TargetOptions

TargetFields: TypeAlias = Mapping[str, Field | SpatialField]


@dataclass(frozen=True)
class TargetSearch:
    """What `find` is given. It is called for every folder of images, unless the user passed `format=`.

    So it decides from the names in the tree, which is already listed, and opens a file only where a name gives cause.
    Before it returns a result, it reports its files to `selection.account`, and calls `selection.require_all_splits()`
    if one split depends on the files of another.
    """

    top: Folder
    """The tree, without what earlier layouts have hidden."""
    selection: Selection
    options: TargetOptions
    classes: tuple[str, ...] | None = None
    """The user's `classes=`."""
    taken: frozenset[str] = frozenset()
    """The fields that earlier layouts give. A layout that has only these to offer leaves its files out."""
    image_key: str | None = None

    @cached_property
    def folders(self) -> list[Folder]:
        """Every folder of the tree, parents first."""
        return list(self.top.walk())


@dataclass(frozen=True)
class OpenedSplit:
    name: str
    source: EncodedSource
    blobs: FileBlobs
    top: Folder
    """The tree without what any layout hides."""

    @cached_property
    def paths(self) -> list[str]:
        """The absolute path of each sample, by id."""
        groups = self.blobs.groups
        if not groups:
            return list(map(self.blobs.path, range(len(self.blobs))))
        return [f"{group.folder}{os.sep}{name}" for group in groups for name in group.sorted_names()]


@dataclass(frozen=True)
class FoundTargets:
    """With `names` and `attach` alone, the splits, their order and their ids are those of the ordinary reading."""

    names: Collection[str]
    """The fields that `attach` may give."""
    attach: Callable[[OpenedSplit], TargetFields]
    """Called when a split is opened, whichever layout chose its images, so it matches them by path. It gives a value
    for every sample, or no field at all. A plain `Field` becomes a column. Of two layouts' fields, the first counts."""
    hidden: Collection[Path] = ()
    """Files and folders that later layouts and the ordinary reading must not see: masks, second images, own lists.
    Each is `folder.path` or `folder.path / name`, for a folder of the tree."""
    splits: SplitOpeners | None = None
    """The images of each split, in place of the ordinary reading, as `FileBlobs` or `ListedFiles`. The first layout
    to give them decides. States of earlier releases still resume where the images and their order are the same."""
    replace_source: Callable[[OpenedSplit], Source] | None = None
    """For a layout whose image is only a part of each file."""
    tree: Folder | None = None
    """In place of the search's, for a layout that does more to it than to hide files."""
    replaced_columns: Collection[str] = ()
    """Columns of the ordinary reading that only name the files of its fields. A split with such fields drops them."""


@dataclass(frozen=True)
class AnnotatedLayout:
    """A row of the table in `layout_table`."""

    name: str
    find: Callable[[TargetSearch], FoundTargets | None]
    options: tuple[str, ...] = ()
    """The attributes of `TargetOptions` that it uses. One that no layout of the folder uses is refused."""
