"""Finds YOLO's labels in a folder of images."""

from collections.abc import Sequence
from pathlib import Path

from imfeed.core.errors import DataError, warn
from imfeed.formats.clutter import OUTPUT_FOLDERS, PROGRAM_OUTPUT
from imfeed.formats.folder_tree import Folder
from imfeed.formats.targets.contract import FoundTargets, OpenedSplit, TargetFields, TargetSearch
from imfeed.formats.targets.label_index import LabelIndex, has_files, within
from imfeed.formats.targets.split_lists import StrayImages, lines_in
from imfeed.formats.targets.yolo.yolo_fields import YoloFields
from imfeed.formats.targets.yolo.yolo_images import YamlImages
from imfeed.formats.targets.yolo.yolo_rows import is_yolo_rows
from imfeed.formats.targets.yolo.yolo_yaml import DataYaml, is_data_yaml, read_data_yaml

_MOST_YAMLS = 32
_CLASS_LISTS = ("classes.txt", "class_names.txt", "classnames.txt", "_darknet.labels")
_SETTINGS = ("obj.data", "notes.json")  # darknet's and Label Studio's


def find_declared(search: TargetSearch) -> FoundTargets | None:
    """With a `data.yaml`."""
    if "objects" in search.taken or not (files := _yamls(search)):
        return None
    selection, folder_at = search.selection, within(search.folders)
    selection.require_all_splits()
    try:
        data = read_data_yaml(files[0], selection.text_encoding)
    except DataError as error:
        warn(f"{error} Until then it is not used.")
        return None
    images = YamlImages(data, selection, folder_at)
    index = LabelIndex(images.folders.values() or search.folders, "txt", folder_at)
    if not index and not any(each.name == "labels" and not each.has_images() for each in search.folders):
        _warn_of_lost_labels(search, data)
        return None
    if not (images.folders or index.mostly(is_yolo_rows)):
        return None
    images.warn_of_unfound()
    if len(files) > 1:
        warn(f"{files[0]} is read, and not {files[1]}. To read that one, load it by its path.")
    selection.account.use([data.path, *images.lists], "the classes and splits of YOLO's labels")
    selection.account.leave_out(files[1:], f"{data.path.name} is used instead")
    selection.account.leave_out(_class_lists(search.folders), f"{data.path.name} is used instead")
    return _found(search, index, data, images if images.splits.images else None)


def find(search: TargetSearch) -> FoundTargets | None:
    """Without one. Only their content tells labels from captions."""
    if not has_files(search.folders, "txt"):
        return None
    index = LabelIndex(search.folders, "txt", within(search.folders))
    if not (index and index.mostly(is_yolo_rows)):
        return None
    if "objects" in search.taken:
        index.leave_out(search.selection.account)
        return None
    search.selection.require_all_splits()
    return _found(search, index, _class_list(search), None)


def _found(search: TargetSearch, index: LabelIndex, data: DataYaml | None, images: YamlImages | None) -> FoundTargets:
    account = search.selection.account
    index.report(account, [*_class_lists(search.folders), *(images.lists if images else ())])
    settings = [each.path / name for each in search.folders for name in _SETTINGS if name in each.others]
    account.leave_out(settings, "the settings of a program")
    fields = YoloFields(index, data, search.selection, search.options, search.classes)
    strays = StrayImages(images.splits) if images else None

    def attach(split: OpenedSplit) -> TargetFields:
        if strays:
            strays.warn_once(split.top)
        return fields.of(split.source, split.paths)

    hidden = [each.path for _, each in index.pairs if not each.has_images() and each is not search.top]
    hidden = [path for path in hidden if not index.has_unmatched(path)]
    output = [each for each in search.folders[1:] if each.name in OUTPUT_FOLDERS]
    output = [each for each in output if not any(index.covers(inner.images.folder) for inner in each.walk())]
    account.leave_out([each.path for each in output], PROGRAM_OUTPUT)
    hidden += [each.path for each in output]
    splits = images.splits.openers(data.path.name) if images and data else None
    return FoundTargets(fields.names, attach, hidden, splits)


def _warn_of_lost_labels(search: TargetSearch, data: DataYaml) -> None:
    """Class folders, masks and XML come with such a file too. Where there is nothing else, the labels were lost."""
    is_plain = all("images" in each.path.parts[-2:] for each in search.folders if each.images.count)
    if is_plain and not has_files(search.folders, "xml"):
        warn(f"{data.path} names classes, but no label file is found. That of images/a.jpg belongs in labels/a.txt.")


def _yamls(search: TargetSearch) -> list[Path]:
    """The likeliest first."""
    depth = len(search.top.path.parts)
    files = [
        folder.path / name
        for folder in search.folders
        for name in folder.others
        if name[-5:].lower().endswith((".yaml", ".yml")) and OUTPUT_FOLDERS.isdisjoint(folder.path.parts[depth:])
    ]
    files.sort(key=lambda path: (len(path.parts), path.stem not in ("data", "dataset")))
    return list(filter(is_data_yaml, files[:_MOST_YAMLS]))


def _class_lists(folders: Sequence[Folder]) -> list[Path]:
    return [
        folder.path / name
        for folder in folders
        for name in folder.others
        if name.lower() in _CLASS_LISTS or name.endswith(".names")
    ]


def _class_list(search: TargetSearch) -> DataYaml | None:
    """labelImg writes one into each folder, and lengthens it as classes are added."""
    lists = {}
    for path in _class_lists(search.folders):
        try:
            lists[path] = lines_in(path, search.selection.text_encoding)
        except DataError as error:
            warn(f"{error} Until then it is not used.")
    search.selection.account.use(_class_lists(search.folders), "the classes of YOLO's labels")
    if not any(lists.values()):
        return None
    path, names = max(lists.items(), key=lambda item: len(item[1]))
    if other := next((other for other, own in lists.items() if own != names[: len(own)]), None):
        warn(
            f"{path} and {other} number the classes differently, and all labels are named by the first. "
            "Load each folder by its path, or renumber the labels."
        )
    return DataYaml(path, dict(enumerate(names)))
