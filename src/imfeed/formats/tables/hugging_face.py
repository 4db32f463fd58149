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


def current_snapshot(root: Path) -> str:
    """The path from a repository in the hub's cache to its snapshot of `main`. It is empty for any other folder."""
    with suppress(OSError, ValueError):
        return f"snapshots/{(root / 'refs' / 'main').read_text('ascii').strip()}"
    return ""


def data_files(selection: Selection) -> list[Path]:
    """Without the results of `map` and `shuffle`, the shards of an earlier save, and older snapshots."""
    if selection.origin in ("file", "list"):
        return list(selection.files)
    files = [file for file in selection.files if not _CLUTTER.fullmatch(file.name)]
    for folder in {file.parent for file in files}:
        with suppress(LookupError, TypeError):
            saved = {each["filename"] for each in json_in(folder / "state.json")["_data_files"]}
            files = [file for file in files if file.parent != folder or file.name in saved]
    if snapshot := current_snapshot(selection.root):
        files = [file for file in files if selection.root / snapshot in file.parents] or files
    selection.account.leave_out(set(selection.files) - set(files), "a by-product or an older version of the data")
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
            name = _without_parts(file.parent.name)
            splits[file] = split_of_folder(name) or name
        elif _is_converted(file.parent):
            splits[file] = canonical(_without_parts(file.parent.absolute().name))
        else:
            split = selection.split_of(file)
            splits[file] = split if split != "train" or split_in(file.name) or _is_split(file.parent) else None
    return splits


def check_one_config(splits: dict[Path, str | None], root: Path) -> None:
    """Sibling folders that are not splits are configs or versions, and often hold the same images."""

    def config(file: Path) -> Path:
        own = file.parent != root and (_is_split(file.parent) or _without_parts(file.parent.name) == splits[file])
        return file.parent.parent if own else file.parent

    if len(configs := sorted(set(map(config, splits)))) > 1:
        are_named = all(each.parent == root for each in configs)
        remedy = f"Choose one, as in config_name={configs[0].name!r}" if are_named else "Open one of them"
        raise DataError(
            f"{root} holds {len(configs)} configs or versions, such as {configs[0]} and {configs[1]}. {remedy}. "
            "Join them with a glob only if they hold different images."
        )


def check_shards(files: Sequence[Path], split: str, selection: Selection) -> None:
    check_one_split(files, split, selection)
    if selection.origin != "folder" and not selection.declared:
        return
    bare = list(map(_without_hash, files))
    totals = {(match[1], match[3]) for file in bare if (match := SHARD.fullmatch(file.name))}
    if len(set(bare)) < len(bare) or len({stem for stem, _ in totals}) < len(totals):
        raise DataError(
            f"{files[0].parent} holds two sets of shards for {split!r}, so samples would occur twice. "
            "Remove the older set, or name the files to read with a glob."
        )
    if selection.declared:  # a card may name some shards of a set on purpose, so those beside them count too
        beside = [_without_hash(file) for folder in {file.parent for file in files} for file in folder.iterdir()]
        bare = [file for file in beside if (match := SHARD.fullmatch(file.name)) and (match[1], match[3]) in totals]
    if gap := missing_shards(bare):
        selection.raise_or_warn(gap, "Copy the rest, or name the files to read with a glob.")


def _without_hash(shard: Path) -> Path:
    return shard.with_name(_SHARD_NUMBER.sub(r"\1", shard.name))


def _without_parts(name: str) -> str:
    """The Hub's conversion calls a split `partial-train` if it took only the start, or `train-part0` if it is big."""
    return re.sub(r"^partial-|-part\d+$", "", name)


def _is_converted(folder: Path) -> bool:
    return _is_split(folder) and _without_parts(folder.absolute().name) != folder.absolute().name


def _is_split(folder: Path) -> bool:
    return split_of_folder(_without_parts(folder.absolute().name)) is not None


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
