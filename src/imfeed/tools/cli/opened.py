"""The data that a command works on, opened from a source, from several, or from a config."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import imfeed
from imfeed.data.split_names import canonical, split_in, split_of_folder
from imfeed.data.splits import Splits
from imfeed.io.file_names import has_image_suffix
from imfeed.io.remote.address import Address, is_url
from imfeed.tools.config import Config, is_config


@dataclass(frozen=True)
class Opened:
    name: str
    splits: Mapping[str, imfeed.Dataset]
    """The split that was asked for, or all."""
    config: Config | None = None

    def first(self) -> tuple[str, imfeed.Dataset]:
        """The split that was asked for, or else `train` if there is one."""
        return next(iter(self.splits.items()))


def names_config(source: tuple[str, ...]) -> bool:
    return len(source) == 1 and is_config(Path(source[0]).expanduser())


def open_source(source: tuple[str, ...], split: str | None, options: dict[str, Any]) -> Opened:
    if names_config(source):
        config = Config(source[0], **options)
        splits = config.datasets if split is None else {canonical(split): config.datasets[split]}
        return Opened(source[0], splits, config)
    what = source[0] if len(source) == 1 else source
    splits = imfeed.load(what, **options) if split is None else {canonical(split): imfeed.load(what, split, **options)}
    name = str(Address.of(what)) if is_url(what) else source[0] if len(source) == 1 else f"{len(source)} files"
    return Opened(name, splits)


def open_with_train(source: tuple[str, ...], split: str | None, options: dict[str, Any]) -> Opened:
    """For the audit: `train` comes along with the split that is asked for."""
    data = _open_by_names(source, options)
    if split is None:
        return data
    data.splits[split]  # a split that does not exist is an error now, rather than a finding
    openers = {
        name: partial(data.splits.__getitem__, name) for name in data.splits if name in ("train", canonical(split))
    }
    return replace(data, splits=Splits(openers, "leave out --split"))


def _open_by_names(source: tuple[str, ...], options: dict[str, Any]) -> Opened:
    """Each file joins the split that its name gives. As one list they would be one split, which hides every leak."""
    groups: dict[str, list[str]] = {}
    paths = [Path(Address.of(each).local_name if is_url(each) else each).absolute() for each in source]
    depth = len(Path(os.path.commonpath(paths)).parts)
    for each, path in zip(source, paths, strict=True):
        named = None if has_image_suffix(path.name) else split_in(path.name)
        folders = filter(None, map(split_of_folder, reversed(path.parts[depth:-1])))
        groups.setdefault(named or next(folders, "train"), []).append(each)
    if len(groups) == 1:
        return open_source(source, None, options)
    openers = {split: partial(_only_split, files, options) for split, files in groups.items()}
    return Opened(f"{len(source)} files", Splits(openers, "name its files too"))


def _only_split(files: list[str], options: dict[str, Any]) -> imfeed.Dataset:
    splits: Mapping[str, imfeed.Dataset] = imfeed.load(files[0] if len(files) == 1 else files, **options)
    if len(splits) > 1:
        raise ValueError(f"{files[0]} holds several splits ({', '.join(splits)}). Check it by itself.")
    return next(iter(splits.values()))
