"""Which files are shards, in which format and of which split. It goes by names alone, as the formats do."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from imfeed.core.arguments import one_of
from imfeed.core.errors import DataError, warn
from imfeed.formats.archives import tars
from imfeed.formats.cards.card import CARD_NAME
from imfeed.formats.cards.card_selection import by_card
from imfeed.formats.clutter import is_clutter
from imfeed.formats.detect.selecting import select
from imfeed.formats.format import Selection
from imfeed.formats.shards import check_one_split, missing_shards
from imfeed.formats.tables import hugging_face
from imfeed.formats.tfrecord import side_files
from imfeed.io.file_names import suffix_of

_PATTERNS = {
    "webdataset": tars.SUFFIX,
    "parquet": re.compile(r"\.parquet$", re.IGNORECASE),
    "tfrecord": re.compile(r"(\.(tfrecords?|tfrec)(-\d+-of-\d+)?|-\d{5}-of-\d{5})(\.(gz|gzip|z|zz|zlib))?$", re.I),
}
SHARD_FORMATS = tuple(_PATTERNS)
_DESCRIPTIONS = ("json", "txt", "idx")


class ShardNames(NamedTuple):
    format: str
    splits: dict[str, list[str]]
    unnamed: frozenset[str]
    """Those whose names tell no split."""
    selection: Selection


def format_by_name(name: str) -> str | None:
    return next((format for format, pattern in _PATTERNS.items() if pattern.search(name)), None)


def shards_among(
    names: Sequence[str], pointed: Selection, format: str | None, config_name: object, card: Callable[[], bytes | None]
) -> ShardNames:
    """`names` are paths from the root of `pointed`, which says how the user chose them. `card` reads the README."""
    if format is not None:
        one_of("The format of streamed data", format, SHARD_FORMATS)
    declared = None
    if pointed.origin == "folder" and (CARD_NAME in names or config_name is not None):
        names, declared = _by_card(names, pointed, config_name, card())
    elif config_name is not None:
        raise ValueError("config_name= chooses among the configs of a Hugging Face repository. Give its folder.")
    format, names = _of_one_format(names, pointed, format)
    files = {pointed.root / name: name for name in names}
    by_split = {split: [pointed.root / name for name in own] for split, own in (declared or {}).items()}
    selection = replace(pointed, files=list(files), declared=by_split or None)
    unnamed: frozenset[str] = frozenset()
    if format == "parquet" and not declared:
        named = hugging_face.splits_named(list(files), selection)
        if selection.origin == "folder":
            hugging_face.check_one_config(named, selection.root)
        unnamed = frozenset(files[file] for file in files if named[file] is None)
        for file, split in named.items():
            by_split.setdefault(split or "train", []).append(file)
    elif format == "tfrecord" and selection.origin != "list" and (tfds := side_files.tfds_splits(list(files))):
        by_split = {name: split.files for name, split in tfds.items()}
    else:
        by_split = selection.by_split()
    splits = {split: [files[file] for file in own] for split, own in by_split.items()}
    return ShardNames(format, splits, unnamed, selection)


def check_complete(shards: ShardNames, split: str) -> None:
    files = [shards.selection.root / name for name in shards.splits[split]]
    check_one_split(files, split, shards.selection)
    if shards.selection.origin == "folder" and not shards.selection.declared and (gap := missing_shards(files)):
        shards.selection.raise_or_warn(gap, "Upload the rest, or name the shards to read with a glob or braces.")


def _of_one_format(names: Sequence[str], pointed: Selection, format: str | None) -> tuple[str, list[str]]:
    if format and pointed.is_named:
        return format, list(names)
    # img2dataset writes a table of addresses and captions, `00000.parquet`, beside `00000.tar`.
    tables = {f"{name[:-4]}.parquet" for name in names if name.endswith(".tar") and format != "parquet"}
    formats = {name: format_by_name(name) for name in names if name not in tables}
    found = sorted(set(filter(None, formats.values())))
    if format is None and len(found) > 1:
        raise DataError(f"{pointed.root} holds shards in the formats {' and '.join(found)}. Choose with format=.")
    format = format or next(iter(found), None)
    others = [name for name, own in formats.items() if own is None]
    if format not in found or (others and pointed.is_named):
        raise DataError(
            f"{pointed.root / (others or names)[0]} is not named as a shard is. Only WebDataset tars, Parquet and "
            "TFRecord files can be streamed. If it is one, name the files and pass format=. Else leave out stream=True."
        )
    unused = [name for name in others if not (suffix_of(name) in _DESCRIPTIONS or is_clutter(PurePosixPath(name).name))]
    if unused:
        warn(f"{pointed.root / unused[0]} ({len(unused):,} such in all) is no shard, and so is not streamed.")
    assert format
    return format, [name for name, own in formats.items() if own == format]


def _by_card(
    names: Sequence[str], pointed: Selection, config_name: object, card: bytes | None
) -> tuple[list[str], dict[str, list[str]] | None]:
    """The files of the config, and those of each split if the card says. It is read in a folder of empty files."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, pointed.root.name)
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(card or b"" if name == CARD_NAME else b"")
        try:
            chosen = by_card(replace(select(root), skip_errors=pointed.skip_errors), config_name, None).selection
        except (DataError, ValueError) as error:
            raise type(error)(str(error).replace(str(root), str(pointed.root))) from None
    if not chosen.declared:
        return [name for name in names if chosen.root in (root / name).parents], None
    declared = {split: [file.relative_to(root).as_posix() for file in own] for split, own in chosen.declared.items()}
    return list(dict.fromkeys(name for own in declared.values() for name in own)), declared
