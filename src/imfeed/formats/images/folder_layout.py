"""Which sub-folders of a folder of images are splits, and which are classes.

Two folders for one split, such as `test_a` and `test_b`, keep their names. `train` and `test` together among other
classes stay classes, with a warning. `cat/train` beside `cat/test` is an error, since each needs a glob of its own.
"""

from collections import Counter
from dataclasses import dataclass

from imfeed.core.errors import DataError, warn
from imfeed.data.sources.file_blobs import FileGroup
from imfeed.data.split_names import split_in, split_of_folder, words
from imfeed.formats.folder_tree import Folder

_WRAPPERS = ("images", "image", "imgs", "img")


@dataclass(frozen=True)
class Layout:
    """The images of one split: by class, or without labels."""

    folder: Folder
    classes: dict[str, list[FileGroup]]
    unlabelled: list[FileGroup]

    @property
    def groups(self) -> list[FileGroup]:
        return self.unlabelled or [group for groups in self.classes.values() for group in groups]


def with_images(folder: Folder) -> dict[str, Folder]:
    return {name: below for name, below in folder.folders.items() if below.has_images()}


def only_child(folder: Folder) -> Folder | None:
    """The one sub-folder that holds all the images, if there is such a one."""
    children = {} if folder.images.count else with_images(folder)
    return children.popitem()[1] if len(children) == 1 else None


def innermost(folder: Folder) -> Folder:
    """The deepest folder that holds all the images."""
    while child := only_child(folder):
        folder = child
    return folder


def unwrapped(folder: Folder) -> Folder:
    """Past folders that only wrap the splits or classes, as unpacking an archive leaves them."""
    inner = folder
    while child := only_child(inner):
        if split_of_folder(child.name):
            return inner
        inner = child
    return folder if inner.images.count and not split_folders(inner) else inner


def split_folders(folder: Folder) -> dict[str, list[Folder]]:
    """The sub-folders by the split that they stand for. Empty where they are classes, one of which may be `train`."""
    if folder.holds_splits:
        return {name: [child] for name, child in with_images(folder).items()}
    if not any(map(split_in, folder.folders)):
        return {}
    children = with_images(folder)
    named = {name: split for name in children if (split := split_of_folder(name))}
    if not named:
        named = _paired_splits(list(children))
    elif len(named) < len(children):
        inner = [past_wrappers(children[name]) for name in named]
        nested = [len(with_images(each)) > 1 and not each.images.count for each in inner]
        several, outnumbered = len(set(named.values())) > 1, len(children) > 2 * len(named)
        if not ((several and any(nested)) or ((several or all(nested)) and not outnumbered)):
            return {}
    splits: dict[str, list[Folder]] = {}
    for name, child in children.items() if named else ():
        splits.setdefault(named.get(name, name), []).append(child)
    return splits


def _paired_splits(names: list[str]) -> dict[str, str]:
    """`seg_train` beside `seg_test` are splits, and `bullet_train` beside `test_tube` are not."""
    rests = {name: tuple(word for word in words(name) if not split_in(word)) for name in names if split_in(name)}
    counts = Counter(rests.values())
    if len(names) > 2 * len(rests) or min(counts.values(), default=0) < 2:
        return {}
    # trainA, trainB, testA and testB keep their names.
    return {name: (split_in(name) or name) if len(counts) == 1 else name for name in rests}


def layout_of(folder: Folder, *, keep_all: bool) -> Layout:
    """Where images lie both in the folder and below it, the more numerous count, unless all must be kept."""
    folder = past_wrappers(folder)
    classes = {name: groups for name, below in folder.folders.items() if (groups := below.all_images())}
    loose, nested = folder.images.count, sum(group.count for groups in classes.values() for group in groups)
    if not loose:
        _check_for_joined_splits(folder)
        return _by_class(folder, classes)
    if keep_all or not nested:
        return Layout(folder, {}, folder.all_images())
    if loose < nested:
        warn_of_loose(folder, "class")
        _check_for_joined_splits(folder)
        return _by_class(folder, classes)
    warn(
        f"{folder.path} is read as one flat folder, so {nested:,} images in its sub-folders ({', '.join(classes)}) "
        f"are left out. To read all, load {str(folder.path / '**' / '*')!r}."
    )
    return Layout(folder, {}, [folder.images])


def _by_class(folder: Folder, classes: dict[str, list[FileGroup]]) -> Layout:
    """Folders that may be splits stay classes, so that they can be told apart."""
    layout = Layout(folder, classes, [])
    return Layout(folder, {}, layout.groups) if folder.holds_parts and not any(map(split_in, classes)) else layout


def _check_for_joined_splits(folder: Folder) -> None:
    """Classes that are named as splits, or that each hold splits, would bring test images into training."""
    near = dict.fromkeys((folder, *folder.folders.values()))
    for each in near | dict.fromkeys(deeper for deeper in folder.walk() if len(deeper.folders) > 1):
        named = {split_of_folder(name): below for name, below in each.folders.items() if split_of_folder(name)}
        splits = [below.path for below in named.values() if below.has_images()]
        if len(splits) > 1 and each is not folder and each in near:
            example = str(folder.path / "*" / splits[0].name / "*")
            advice = (
                f"Load each with a glob, such as {example!r}."
                if any(below.images.count for below in named.values())
                else f"Load the folder that holds the splits, such as {str(each.path)!r}."
            )
            raise DataError(
                f"{splits[0]} and {splits[1]} look like splits within a class, and read together they would put test "
                f"images into training. {advice}"
            )
        if len(splits) > 1:
            warn(
                f"{splits[0]} and {splits[1]} look like splits, but are read together, with the sub-folders of "
                f"{folder.path} as classes. To keep them apart, load each split by its path or with a glob."
            )
            return


def past_wrappers(folder: Folder) -> Folder:
    """The lone sub-folder in `train/train` or `val/images` is no class."""
    while (child := only_child(folder)) and child.name.lower() in (folder.name.lower(), *_WRAPPERS):
        folder = child
    return folder


def warn_of_loose(folder: Folder, kind: str) -> None:
    if folder.images.count:
        warn(
            f"Images that lie directly in {folder.path} belong to no {kind} and are left out: "
            f"{folder.images.sorted_names()[0]} ({folder.images.count:,} in all). Move them to a {kind}'s folder."
        )
