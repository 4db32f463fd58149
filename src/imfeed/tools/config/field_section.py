"""The table `with_fields`: masks, depth maps and second images that a config adds to its data."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from imfeed import fields
from imfeed.data import Dataset
from imfeed.data.split_names import canonical
from imfeed.data.splits import Splits, unfetched_in
from imfeed.tools.config.data_section import HOW_TO_SPLIT
from imfeed.tools.config.location import Location, keywords
from imfeed.tools.config.mask_mapping import with_parsed_mapping

_KINDS = {name: getattr(fields, name) for name in ("Segmentation", "Depth", "Image", "Objects")}
_EXAMPLE = '{ Segmentation = { source = "masks" } }'


def with_added_fields(
    data: Mapping[str, Dataset], table: Any, location: Location, folder: Path
) -> Mapping[str, Dataset]:
    """The keys are checked at once, and the files are looked for when a split is opened."""
    added: dict[str, dict[str, Any]] = {split: {} for split in data}
    for name, given in location.table(table, f"{{ segmentation = {_EXAMPLE} }}").items():
        for split, field in _by_split(given, location / name, folder, list(data)).items():
            added[split][name] = field

    def opened(split: str) -> Dataset:
        dataset = data[split]
        for name, make in added[split].items():
            with (location / name).named_in_errors():
                dataset = dataset.with_fields(**{name: make and make()})
        return dataset

    return Splits({split: partial(opened, split) for split in data}, HOW_TO_SPLIT, unfetched_in(data))


def _by_split(given: Any, location: Location, folder: Path, splits: list[str]) -> dict[str, Any]:
    """For each split that gets the field, a function that makes it, or None to remove it."""
    if given is None or given is False:  # TOML has no null
        return dict.fromkeys(splits)
    table = location.table(given, _EXAMPLE)
    location.check_keys(table, _KINDS)
    if len(table) != 1:
        raise location.error(f"A field is a table of one kind with its arguments below it, as in {_EXAMPLE}.")
    ((name, arguments),) = table.items()
    kind, location = _KINDS[name], location / name
    arguments = location.table(arguments, '{ source = "masks" }')
    location.check_keys(arguments, *keywords(kind))
    with location.named_in_errors():
        arguments = with_parsed_mapping(arguments)
    if (source := arguments.pop("source", None)) is None:
        return dict.fromkeys(splits, partial(kind, **arguments))
    sources = dict.fromkeys(splits, source)
    if isinstance(source, Mapping):
        sources = {canonical(split): own for split, own in (location / "source").table(source, "").items()}
        (location / "source").check_keys(sources, splits)
    return {
        split: partial(kind, _paths(own, location / "source", folder), **arguments) for split, own in sources.items()
    }


def _paths(source: Any, location: Location, folder: Path) -> Path | list[Path]:
    if isinstance(source, str | os.PathLike):
        return folder / os.path.expanduser(source)
    if isinstance(source, list | tuple) and all(isinstance(each, str | os.PathLike) for each in source):
        return [folder / os.path.expanduser(each) for each in source]
    raise location.error('Expected a folder in quotes, a list of files, or a table such as { train = "masks/train" }.')
