"""Finds Pascal VOC's annotations in a folder of images."""

from collections.abc import Sequence
from pathlib import Path

from imfeed.core.errors import warn
from imfeed.data.split_names import split_in, words
from imfeed.formats.descriptions.known_layouts import layouts_in
from imfeed.formats.targets.contract import FoundTargets, OpenedSplit, TargetFields, TargetSearch
from imfeed.formats.targets.label_index import LabelIndex, has_files, within
from imfeed.formats.targets.pairing.role_words import names_images
from imfeed.formats.targets.split_lists import StrayImages
from imfeed.formats.targets.voc.voc_fields import VocFields
from imfeed.formats.targets.voc.voc_sets import VocRoot, VocSplits
from imfeed.formats.targets.voc.voc_xml import is_voc_xml

_CVAT_TASKS = ("Main", "Segmentation", "Action", "Layout")


def find(search: TargetSearch) -> FoundTargets | None:
    roots = [root for folder in search.folders if folder.folders and (root := VocRoot.at(folder))]
    folders = search.folders if has_files(search.folders, "xml") else []
    index = LabelIndex(folders, "xml", within(folders))
    is_voc = bool(index) and index.mostly(is_voc_xml)
    if is_voc and "objects" in search.taken:
        index.leave_out(search.selection.account)
    if not is_voc or "objects" in search.taken:
        index = LabelIndex([], "xml", within([]))
    has_masks = any(root.masks for root in roots) and "segmentation" not in search.taken
    if not (has_masks or any(index.covers(root.images.images.folder) for root in roots)):
        if not (index and _annotates_all(index, search)):
            return None
        roots = []
    search.selection.require_all_splits()
    index.report(search.selection.account)
    task = search.options.task or ("segmentation" if has_masks or search.options.instance_masks else "detection")
    if search.options.task == "segmentation" and not any(root.masks or root.instances for root in roots):
        raise ValueError(f'{search.top.path} has no masks in SegmentationClass. Leave out task="segmentation".')
    with_masks = has_masks and task == "segmentation" and "segmentation" not in (search.options.pairs or ())
    fields, hidden = VocFields(search, index, roots, with_masks=with_masks), _mask_folders(search, roots, with_masks)
    sets = VocSplits(roots, task, search.selection)
    if not ((sets.lists or sets.left_out) and sets.splits.images):
        lone = [root.sets.path / task / "default.txt" for root in roots if root.sets for task in _CVAT_TASKS]
        search.selection.account.leave_out(lone := list(filter(Path.is_file, lone)), "a list of all images")
        return FoundTargets(fields.names, fields.of, [*hidden, *lone])
    sets.report(is_task_chosen=search.options.task is not None)
    strays = StrayImages(sets.splits, [each for root in roots for each in root.images.walk()])

    def attach(split: OpenedSplit) -> TargetFields:
        strays.warn_once(split.top)
        return fields.of(split)

    return FoundTargets(fields.names, attach, hidden, sets.splits.openers(sets.origin))


def _annotates_all(index: LabelIndex, search: TargetSearch) -> bool:
    """Sets for classification, such as ImageNet and Oxford Pets, have boxes for only some images, as an extra."""
    if any(layouts_in(search.top)):
        return False
    names = {each.name for each in search.folders if each.images.count}
    if sum(not (split_in(name) or any(map(names_images, words(name)))) for name in names) > 1:  # class folders
        return len(index) >= sum(each.images.count for each in search.folders if not split_in(each.name))
    return 2 * len(index) >= sum(images.images.count for images, _ in index.pairs)


def _mask_folders(search: TargetSearch, roots: Sequence[VocRoot], with_masks: bool) -> list[Path]:
    """Accounts for them."""
    account, paths = search.selection.account, []
    is_undecided = not (search.options.task or search.options.pairs)
    for root in roots:
        for name, folder in root.folder.folders.items():
            if name in (search.options.pairs or {}).values():
                continue
            if folder is root.masks and with_masks:
                account.use(folder.path, "masks")
            elif folder is root.instances and search.options.instance_masks:
                account.use(folder.path, "instance masks")
            elif folder is root.masks:
                account.leave_out(folder.path, "masks, which task= or pairs= has passed over")
            elif folder is root.instances:
                account.leave_out(folder.path, "instance masks, which are read with instance_masks=True")
            elif name.lower().startswith("segmentation") or name.lower().endswith("visualization"):
                account.leave_out(folder.path, "further masks, or pictures of them")
                if folder.has_images() and not name.lower().endswith("visualization") and is_undecided:
                    advice = f"For its masks, pass pairs={{'segmentation': {name!r}}}."
                    warn(f'{folder.path} is not read. {advice} To do without them, pass task="segmentation".')
            else:
                continue
            paths.append(folder.path)
    return paths
