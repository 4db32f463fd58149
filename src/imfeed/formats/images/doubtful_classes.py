"""Warnings for folders that are read as classes or samples, though their names suggest something else."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from imfeed.core.errors import warn
from imfeed.data.labels import LabelReader
from imfeed.data.sources.file_blobs import FileGroup
from imfeed.data.split_names import split_in
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Selection
from imfeed.formats.images.folder_layout import Layout, only_child, past_wrappers, with_images
from imfeed.formats.images.tidying import AS_NAMED
from imfeed.formats.targets.pairing.role_words import names_a_group, names_images, names_maps

_names_no_class = re.compile(
    r"(?i)assets|docs?|figures|figs|runs|outputs?|results|checkpoints|wandb|thumbnails|thumbs|previews?|backups?|"
    r"images|imgs|data|dataset|hold_?out|held_?out|trainval|unseen|preds?|predictions"
).fullmatch
"""The folders of a project, and splits that have no usual name."""
_PAIRED = (("lr", "hr"), ("input", "target"))
_MOST_LOOKED_INTO = 16


def warn_of_doubts(layout: Layout, selection: Selection, labels: LabelReader) -> None:
    """With `format=` there are none. Classes are not doubted where the user has said what the labels are."""
    if selection.is_format_chosen:
        return
    account = selection.account
    # That call would also undo what tidying did.
    keeping = "" if account.earlier_call else f" To keep this reading, pass {AS_NAMED}."
    are_stated = labels.classes or labels.label_type == "value" or ("label", None) in account.field_origins
    if layout.classes and not are_stated and (doubt := next(_doubts_of_classes(layout), None)):
        warn(doubt + (keeping or " To keep these classes, name them in classes=."))
    _warn_of_splits_in_names(layout.groups, layout.folder.path)


def warn_of_class_names(names: Sequence[str], home: Path) -> None:
    """For folders that give the labels although a file describes their images."""
    if len(names) > 1 and (doubt := next(_doubts_of_names(list(names), home), None)):
        warn(f"{doubt} To keep these classes, name them in classes=.")


def _warn_of_splits_in_names(groups: Sequence[FileGroup], home: Path) -> None:
    """As in `cat/train_1.png` beside `cat/test_1.png`."""
    for group in groups[:_MOST_LOOKED_INTO]:
        if not split_in(_first_word(group.names[:256])):
            continue
        starts = sorted(set(map(_first_word, group.sorted_names())))
        if all(splits := set(map(split_in, starts))) and len(splits) > 1:
            warn(
                f"The names of the images in {group.folder} begin with {' and '.join(starts)}, but all are read as one "
                f"split. To keep them apart, load each with a glob, such as {str(home / '**' / f'{starts[-1]}*')!r}."
            )
            return


def _first_word(name: str) -> str:
    return re.split("[^A-Za-z]", name, maxsplit=1)[0]


def _reading(names: list[str], home: Path) -> str:
    return f"The folders in {home} ({', '.join(names[:3])}{', ...' * (len(names) > 3)}) are read as classes"


def _doubts_of_classes(layout: Layout) -> Iterator[str]:
    names, home = list(layout.classes), layout.folder
    first = home.folders[names[0]]
    reading = _reading(names, home.path)
    if len(names) == 1:
        inner = only_child(first)
        if names_images(names[0]) or (inner and names_images(inner.name)):
            yield (
                f"{first.path} is read as the only class, though it seems just to hold the images. "
                f"To read them without labels, load {str(first.path)!r}."
            )
        return
    if shared := _shared_sub_folders([home.folders[name] for name in names[:_MOST_LOOKED_INTO]]):
        yield (
            f"{reading}, but they hold the same sub-folders ({', '.join(shared[:3])}), which may be the classes. "
            f"To read those as classes, load each folder by its path, such as {str(first.path)!r}."
        )
    for name in names:
        if len(both := sorted(home.folders[name].folders.keys() & layout.classes.keys() - {name})) > 1:
            yield (
                f"{reading}, but {name} holds folders named as the other classes ({', '.join(both[:3])}), so it may "
                "be a copy or another split. Load it by its path, and move it away to read the others."
            )
    yield from _doubts_of_names(names, home.path)


def _doubts_of_names(names: list[str], home: Path) -> Iterator[str]:
    reading = _reading(names, home)
    if maps := next(filter(names_maps, names), None):
        images, field = names[names[0] == maps], "depth" if "depth" in maps.lower() else "segmentation"
        yield (
            f"{reading}, but {maps} seems to hold masks or depth maps. If so, say whose they are, as in "
            f'pairs={{"image": "{images}", "{field}": "{maps}"}}.'
        )
    if both := next((pair for pair in _PAIRED if {name.lower() for name in names} >= set(pair)), None):
        yield f"{reading}, but {' and '.join(both)} seem to hold pairs. Files are paired only if their names match."
    if stray := next(filter(_names_no_class, names), None):
        yield f"{reading}, but {stray} does not look like one. Load the folder that holds only the data by its path."
    if all(map(names_a_group, names)):
        yield (
            f"{reading}, but they are named like patients, recordings or parts. "
            "To drop these labels, use dataset.with_fields(label=None). To take them from a table, pass label_key=."
        )
    if all(name.isdecimal() for name in names) and names != (numeric := sorted(names, key=int)):
        moved = next(name for name, right in zip(names, numeric, strict=True) if name != right)
        yield (
            f"{reading}, and sorted as text, so {moved} gets the label {names.index(moved)}. "
            "To number them in numeric order, load again with classes=sorted(dataset.classes, key=int)."
        )


def _shared_sub_folders(classes: list[Folder]) -> list[str]:
    shared = set.intersection(*(set(with_images(past_wrappers(each))) for each in classes))
    return sorted(shared) if len(shared) > 1 else []
