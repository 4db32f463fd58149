"""Narrows a folder to the config that its card declares.

Tables and shards come in the order of the patterns, and sorted within each. With `data_dir` alone, that folder is read
by its own names.
"""

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from imfeed.core.arguments import suggestion
from imfeed.core.errors import DataError, warn
from imfeed.core.printing import and_more
from imfeed.data.split_names import split_in, split_of_folder
from imfeed.formats.cards.card import CARD_NAME, CardConfig, configs_in
from imfeed.formats.cards.card_patterns import CardFiles, PrunedFolder, files_of, folder_at
from imfeed.formats.clutter import is_clutter
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Format, Selection
from imfeed.formats.tables import csv_files, hugging_face
from imfeed.io.file_names import suffix_of
from imfeed.io.storage.compressed import head

_DESCRIPTIONS = frozenset({"csv", "tsv", "json", "jsonl", "txt", "md", "xml"})


class CardChoice(NamedTuple):
    selection: Selection
    image_folders: dict[str, Folder] | None = None
    """The folder of each split, where the card names image files that the folder's own layout would not give."""


def by_card(selection: Selection, config_name: object, chosen: Format | None) -> CardChoice:
    """The selection is unchanged where there is no card, or where the card says only what the names do."""
    if not (config_name is None or isinstance(config_name, str)):
        raise TypeError(f"config_name must be the name of a config, but is {config_name!r}.")
    if selection.folder is None and config_name is not None:
        raise ValueError("config_name= chooses among the configs of a Hugging Face repository. Give its folder.")
    if selection.folder is None or (chosen and chosen.name == "images" and config_name is None):
        return CardChoice(selection)
    snapshot = hugging_face.current_snapshot(selection.root) if "refs" in selection.folder.folders else ""
    top = folder_at(selection.folder, snapshot) or selection.folder
    card = top.path / CARD_NAME
    if not (configs := configs_in(card, selection.text_encoding)):
        return CardChoice(selection if config_name is None else _of_sub_folder(selection, top, config_name))

    @cache
    def files(name: str) -> dict[str, CardFiles]:
        return files_of_config(top, next(each for each in configs if each.name == name))

    config = chosen_config(configs, config_name, card, lambda name: any(files(name).values()), selection)
    if config is None:
        return CardChoice(selection)
    home = folder_at(top, config.folder) or top
    choice = (
        CardChoice(replace(selection, root=home.path, folder=home))
        if config.patterns is None
        else _of_files(selection, top, config, files(config.name), chosen, is_only=len(configs) == 1)
    )
    selection.account.use(card, f"the files of the config {config.name!r}")
    if choice.image_folders or choice.selection.folder is not selection.folder:
        read = choice.selection.files or [each.path for each in (choice.image_folders or {"": home}).values()]
        _leave_out_the_rest(top, read, f"not in the config {config.name!r}", selection)
        if config.patterns:
            _warn_of_strays(card, top, choice.selection, lambda: [files(each.name) for each in configs])
            selection.account.splits_from(f"the config {config.name!r} in {CARD_NAME}")
        selection.account.earlier_call = (
            'format="images"' if choice.image_folders else "a glob of the files as the source"
        )
    return choice


def files_of_config(top: Folder, config: CardConfig) -> dict[str, CardFiles]:
    patterns = config.patterns or {"train": ["**"]}
    home = folder_at(top, config.folder)
    return {split: files_of(home, each) if home else CardFiles() for split, each in patterns.items()}


def _of_sub_folder(selection: Selection, top: Folder, name: str) -> Selection:
    """The Parquet files that the Hub converts a repository to have no card, but a folder for each config."""
    if (folder := top.folders.get(name)) is None:
        raise ValueError(
            f"{top.path} has no card with configs, and no folder {name!r} to serve as config_name. "
            f"Its folders are {_listed(list(top.folders)) or 'none'}.{suggestion(name, list(top.folders))}"
        )
    _leave_out_the_rest(top, [folder.path], f"not in the config {name!r}", selection)
    return replace(selection, root=folder.path, folder=folder)


def _leave_out_the_rest(top: Folder, read: Sequence[Path], reason: str, selection: Selection) -> None:
    """Report what lies beside the files and folders that are read, or beside the folders above those."""
    kept = set(read)
    above = {parent for path in kept for parent in path.parents}
    waiting = [top] * (top.path not in kept)
    for folder in waiting:
        waiting += [each for each in folder.folders.values() if each.path in above and each.path not in kept]
        names = (*folder.folders, *itertools.filterfalse(is_clutter, folder.others), *folder.images.sorted_names())
        paths = (folder.path / name for name in names)
        selection.account.leave_out([path for path in paths if path not in kept and path not in above], reason)


def _warn_of_strays(
    card: Path, top: Folder, read: Selection, of_configs: Callable[[], list[dict[str, CardFiles]]]
) -> None:
    """A file that lies among the data and looks like it, but belongs to no config, may be one that the card forgot."""
    kinds = {(file.parent, file.suffix) for file in read.files}
    folders = filter(
        None, (folder_at(top, parent.relative_to(top.path).as_posix()) for parent in {parent for parent, _ in kinds})
    )
    beside = {folder.path / name for folder in folders for name in folder.others if not is_clutter(name)}
    if strays := {file for file in beside if (file.parent, file.suffix) in kinds} - set(read.files):
        strays -= {file for splits in of_configs() for files in splits.values() for file in files.others}
    if strays:
        warn(
            f"No config in {card} names {min(strays)} ({len(strays):,} such in all), so it is left out. "
            "To read it, load it by its path. To do without it, move it away."
        )


def chosen_config(
    configs: list[CardConfig],
    name: str | None,
    card: Path | str,
    has_files: Callable[[str], bool],
    selection: Selection,
    warn: Callable[[str], None] = warn,
) -> CardConfig | None:
    """People often download one config alone, and then that is the one."""
    names = [config.name for config in configs]
    if name is not None and name not in names:
        raise ValueError(f"{card} has no config {name!r}. It has {_listed(names)}.{suggestion(name, names)}")
    wanted = [each for each in configs if (each.is_default or len(configs) == 1 if name is None else each.name == name)]
    if len(wanted) == 1 and has_files(wanted[0].name):
        return wanted[0]
    selection.require_all_splits()
    present = [config for config in configs if has_files(config.name)]
    if name is not None:
        raise DataError(f"No file of the config {name!r} in {card} is there. Download its files.")
    if not present:
        warn(f"None of the files that {card} names is there, so the folder is read by its own names.")
        return None
    if len(present) > 1:
        cause = "its default one has no files here" if len(wanted) == 1 else "no single one is the default"
        raise DataError(
            f"{card} has the configs {_listed([each.name for each in present])}, and {cause}. "
            f"Choose one, as in config_name={present[0].name!r}."
        )
    if len(wanted) == 1:
        warn(
            f"No file of the default config {wanted[0].name!r} in {card} is there, so {present[0].name!r} is read. "
            f"To confirm that, pass config_name={present[0].name!r}."
        )
    return present[0]


def _of_files(
    selection: Selection,
    top: Folder,
    config: CardConfig,
    splits: dict[str, CardFiles],
    chosen: Format | None,
    *,
    is_only: bool,
) -> CardChoice:
    patterns, card = config.patterns or {}, top.path / CARD_NAME
    if any(split_in(pattern) != split for split in patterns for pattern in patterns[split]):
        selection.require_all_splits()  # files were fetched by their names, which do not tell the split here
    _check_complete(splits, card, selection)
    splits = {split: files for split, files in splits.items() if files}
    others = list(dict.fromkeys(file for files in splits.values() for file in files.others))
    containers = [file for file in others if not _is_description(file)]
    if sum(files.image_count for files in splits.values()) > len(containers):
        if chosen and chosen.name != "images":
            return CardChoice(selection)
        splits = {split: files for split, files in splits.items() if files.images}
        if _says_what_folders_do(splits, top, selection):
            return CardChoice(selection)
        selection.require_all_splits()
        return CardChoice(selection, {split: _folder_of(files, top) for split, files in splits.items()})
    data = containers or [file for file in others if csv_files.claims(file, b"")]
    if not data or (chosen and not any(chosen.claims(file, head(file)) for file in data)):
        return CardChoice(selection)  # such as JSON that describes the images beside it
    kept = set(data)
    declared = {split: own for split, files in splits.items() if (own := [f for f in files.others if f in kept])}
    named = replace(selection, origin="glob", root=top.path, folder=None, files=data)
    odd = [file for split in declared for file in declared[split] if named.split_of(file) != split]
    if is_only and not (containers or odd) and top.has_images():
        return CardChoice(selection)  # the images keep their order, and the tables label them
    if odd and list(patterns) == ["train"]:
        held_out = odd[0]
        warn(
            f"{card} puts {held_out} into the split 'train', though it is named for another. "
            f"To go by the names, open the files with a glob, such as {str(top.path / '**' / f'*{held_out.suffix}')!r}."
        )
    return CardChoice(replace(named, declared=declared))


def _check_complete(splits: dict[str, CardFiles], card: Path, selection: Selection) -> None:
    """People often download one split alone. A part of one is another matter."""
    for split, files in splits.items():
        if files and files.unmatched:
            selection.raise_or_warn(
                f"{card} puts {files.unmatched[0]!r} into the split {split!r}, but there is no such file.",
                'Download the rest, or pass on_error="skip" to go on without it.',
            )


def _is_description(file: Path) -> bool:
    return file.stem == "metadata" or (suffix_of(file.name) in _DESCRIPTIONS and not csv_files.claims_pixels(file, b""))


def _says_what_folders_do(splits: dict[str, CardFiles], top: Folder, selection: Selection) -> bool:
    """Whether the card names all images, each in a folder that is named for its split."""
    starts = {split: set(files.starts) for split, files in splits.items()}
    if not all(len(own) == 1 and split_of_folder(next(iter(own)).name) == split for split, own in starts.items()):
        return False
    are_siblings = len({folder.path.parent for own in starts.values() for folder in own}) == 1
    count = sum(files.image_count for files in splits.values())
    return are_siblings and top is selection.folder and count == sum(folder.images.count for folder in top.walk())


def _folder_of(files: CardFiles, top: Folder) -> Folder:
    """The split's images, below the deepest folder that all of its patterns start in and that holds its metadata."""
    starts = [*(folder.path for folder in files.starts), *(f.parent for f in files.others if f.stem == "metadata")]
    shared = Path(os.path.commonpath([path.relative_to(top.path) for path in starts]))
    return PrunedFolder(folder_at(top, shared.as_posix()) or top, files.images)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:20])) + and_more(len(names) - 20)
