"""The folders that Hugging Face's tools write: which of their files are the data, and of which split."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.data.split_names import canonical, split_in, split_of_folder
from imfeed.formats.format import Selection, json_in
from imfeed.formats.shards import SHARD, check_one_split, missing_shards

_CLUTTER = re.compile(r"cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow|tmp\w{8}")
_SHARD_NUMBER = re.compile(r"(-\d+-of-\d+)(-[0-9a-f]+)?(?=\.\w+$)")


def is_blob(path: Path) -> bool:
    """The hub's cache keeps content under hashes, which say nothing of splits. The links in `snapshots` do."""
    return path.parent.name == "blobs" and (path.parent.parent / "snapshots").is_dir()


def data_files(selection: Selection) -> list[Path]:
    """Without the results of `map` and `shuffle`, the shards of an earlier save, and older snapshots."""
    if selection.origin in ("file", "list"):
        return list(selection.files)
    files = [file for file in selection.files if not _CLUTTER.fullmatch(file.name)]
    for folder in {file.parent for file in files}:
        with suppress(LookupError, TypeError):
            saved = {each["filename"] for each in json_in(folder / "state.json")["_data_files"]}
            files = [file for file in files if file.parent != folder or file.name in saved]
    with suppress(OSError, ValueError):
        current = selection.root / "snapshots" / (selection.root / "refs" / "main").read_text("ascii").strip()
        files = [file for file in files if current in file.parents] or files
    if not files:
        raise DataError(f"{selection.files[0]} is a by-product of the datasets library. Open the data's own folder.")
    return files


def splits_named(files: Sequence[Path], selection: Selection) -> dict[Path, str | None]:
    """Each file's split, or None where nothing names one. Beside `train`, any name is a split's."""
    if selection.origin == "list":
        return dict.fromkeys(files, "train")
    stems = {file: _SHARD_NUMBER.sub("", file.name).rpartition(".")[0] for file in files}
    sharded = {file for file in files if _SHARD_NUMBER.search(file.name)}
    by_stem = {file.parent for file in sharded if split_of_folder(stems[file])}
    by_folder = {file.parent.parent for file in files if file.parent != selection.root and _is_split(file.parent)}
    splits: dict[Path, str | None] = {}
    for file in files:
        if described := _described_split(file.absolute().parent, stems[file]):
            splits[file] = canonical(described)
        elif file in sharded and file.parent in by_stem:
            splits[file] = canonical(stems[file])
        elif file.parent.parent in by_folder and file.parent != selection.root and not split_in(file.name):
            splits[file] = split_of_folder(file.parent.name) or file.parent.name
        else:
            split = selection.split_of(file)
            splits[file] = split if split != "train" or split_in(file.name) or _is_split(file.parent) else None
    return splits


def check_one_config(splits: dict[Path, str | None], root: Path) -> None:
    """Sibling folders that are not splits are configs or versions, and often hold the same images."""

    def config(file: Path) -> Path:
        own = file.parent != root and (_is_split(file.parent) or file.parent.name == splits[file])
        return file.parent.parent if own else file.parent

    if len(configs := sorted(set(map(config, splits)))) > 1:
        raise DataError(
            f"{root} holds {len(configs)} configs or versions, such as {configs[0]} and {configs[1]}. "
            "Open one of them, or join them with a glob."
        )


def check_shards(files: Sequence[Path], split: str, selection: Selection) -> None:
    check_one_split(files, split, selection)
    if selection.origin != "folder":
        return
    bare = [file.with_name(_SHARD_NUMBER.sub(r"\1", file.name)) for file in files]
    totals = {(match[1], match[3]) for file in bare if (match := SHARD.fullmatch(file.name))}
    if len(set(bare)) < len(bare) or len({stem for stem, _ in totals}) < len(totals):
        raise DataError(
            f"{files[0].parent} holds two sets of shards for {split!r}, so samples would occur twice. "
            "Remove the older set, or name the files to read with a glob."
        )
    if gap := missing_shards(bare):
        selection.raise_or_warn(gap, "Copy the rest, or name the files to read with a glob or a list.")


def _is_split(folder: Path) -> bool:
    return split_of_folder(folder.absolute().name) is not None


def _described_split(folder: Path, stem: str) -> str | None:
    with suppress(LookupError, TypeError):
        if folder.name in json_in(folder.parent / "dataset_dict.json")["splits"]:
            return folder.name
    with suppress(LookupError, TypeError):
        # Both halves of a train_test_split say that they are `train`, so the folder's name comes first.
        said = json_in(folder / "state.json")["_split"]
        return split_in(folder.name) or split_in(said)
    with suppress(LookupError, TypeError):
        named = [name for name in json_in(folder / "dataset_info.json")["splits"] if stem.endswith(f"-{name}")]
        return max(map(str, named), key=len, default=None)
    return None
