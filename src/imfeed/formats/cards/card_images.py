"""Opens the image files that a card names: each split as a folder of its own, with one numbering of classes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from imfeed.core.errors import DataError
from imfeed.data.sources.source import Source
from imfeed.data.spatial.shared_rules import share_rules
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Format, Openers, Selection


def open_split_folders(images: Format, folders: Mapping[str, Folder], selection: Selection, **options: Any) -> Openers:
    """Reads these folders as the splits, whatever their names."""
    described = {split for split, top in folders.items() if any(folder.others for folder in top.walk())}

    def openers(split: str, shared: Mapping[str, Any]) -> Openers:
        own = replace(selection, root=folders[split].path, folder=folders[split], is_pruned=True)
        # A test split often has no table, and then there is no column for the keys to name.
        keys = {"image_key": None, "label_key": None} if described and split not in described else {}
        return images.open(own, **{**options, **keys, **shared})

    @cache
    def by_itself(split: str) -> Openers:
        return openers(split, {})

    @cache
    def opened(split: str, **shared: Any) -> Any:
        if len(inner := openers(split, shared) if shared else by_itself(split)) > 1:
            raise DataError(
                f"The card puts {folders[split].path} into the split {split!r}, but that holds the splits "
                f"{', '.join(inner)}. Fix the card, or open that folder by its path."
            )
        return next(iter(inner.values()))()

    inner = {split: by_itself(split) for split in folders}  # now, so that the account has the files that they use
    if list(inner) == ["train"] and len(inner["train"]) > 1:
        return inner["train"]  # test images stay out of training, though a card that says `**` would join them
    return {split: partial(_alike, split, list(folders), opened, options) for split in folders}


def _alike(split: str, splits: list[str], opened: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    """The split with the classes of training, and in colour if any split is."""
    own, shared = opened(split), {}
    every = {}
    for name in splits:
        try:
            every[name] = opened(name)
        except DataError:  # a broken split must not block the others
            continue
    named = {name: source.annotations.classes for name, source in every.items() if source.annotations.classes}
    classes = named.get("train") or tuple(sorted({name for each in named.values() for name in each}))
    if split in named and named[split] != classes:
        shared["classes"] = classes
    _check_one_format(every)
    if options.get("channels") is None and own.channels < (most := max(each.channels for each in every.values())):
        shared["channels"] = most
    found = {field.classes for field in _fields(every.values()) if field.kind == "objects" and field.classes}
    if len(found) > 1 and not named:
        shared["classes"] = tuple(sorted({name for each in found for name in each}))
    own = opened(split, **shared)
    share_rules(own.extra_fields or {}, {name: source.extra_fields or {} for name, source in every.items()})
    return own


def _check_one_format(splits: Mapping[str, Source]) -> None:
    """Grey and colour can be evened out, and nothing else."""
    found = {name: (source.channels, source.dtype.name) for name, source in splits.items()}
    if len(formats := set(found.values())) > 1 and formats != {(1, "uint8"), (3, "uint8")}:
        listed = ", ".join(f"{name!r} has {channels} of {dtype}" for name, (channels, dtype) in found.items())
        raise DataError(f"The splits that the card names differ in their bands: {listed}. Load each by its own path.")


def _fields(sources: Iterable[Source]) -> list[SpatialField]:
    return [
        each for source in sources for each in (source.extra_fields or {}).values() if isinstance(each, SpatialField)
    ]
