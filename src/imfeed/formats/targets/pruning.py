"""Takes what an annotated layout hides out of a tree."""

from collections.abc import Collection
from pathlib import Path

from imfeed.data.sources.file_blobs import FileGroup
from imfeed.formats.folder_tree import Folder


def without(top: Folder, hidden: Collection[Path]) -> Folder:
    """The tree without these files and folders. It is the same object if there are none."""
    by_parent: dict[Path, set[str]] = {}
    for path in hidden:
        by_parent.setdefault(path.parent, set()).add(path.name)
    touched = {above for parent in by_parent for above in (parent, *parent.parents)}

    def pruned(folder: Folder) -> Folder:
        if folder.path not in touched:
            return folder
        names, images = by_parent.get(folder.path, set()), folder.images
        if images.count and names - folder.folders.keys():
            images = FileGroup.of(folder.path, [name for name in images.names.split("\0") if name not in names])
        folders = {name: pruned(each) for name, each in folder.folders.items() if name not in names}
        return folder.holding(images, folders, [name for name in folder.others if name not in names])

    return pruned(top)
