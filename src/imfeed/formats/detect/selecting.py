"""From what the user wrote (a file, a folder, a glob, braces or a list) to a Selection."""

import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path

from imfeed.core.arguments import suggestion
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Selection
from imfeed.formats.matches import Matches, is_glob, matches
from imfeed.io import braces


def select(source: Path | Iterable[Path]) -> Selection:
    if not isinstance(source, Path):
        files = [_existing(path) for file in source for path in _expanded(file.expanduser())]
        if not files:
            raise ValueError("The list of files is empty.")
        return Selection(files, "list", files[0].parent, is_named=True)
    path = source.expanduser()
    if path.is_dir():
        return Selection([], "folder", path, folder=Folder(path))
    if path.exists() or not is_pattern(str(path)):
        return Selection([_existing(path)], "file", path.parent, is_named=True)
    return _of_pattern(path)


def is_pattern(text: str) -> bool:
    return is_glob(text) or "{" in text


def _expanded(path: Path) -> list[Path]:
    """What the braces stand for. Those in the name of a file or folder that exists are a part of the name."""
    if "{" not in str(path) or path.exists():
        return [path]
    folder = next((parent for parent in path.parents if parent.is_dir()), Path(path.anchor))
    return [folder / name for name in braces.expand(str(path.relative_to(folder)))]


def _existing(path: Path) -> Path:
    if not path.exists():
        beside = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
        if any(re.fullmatch(rf"{re.escape(path.name)}-\d+-of-\d+", name) for name in beside):
            raise FileNotFoundError(f"There is no file {path}, but there are shards. Open them as '{path}-*'.")
        raise FileNotFoundError(f"There is no file or folder {path}.{suggestion(path.name, beside[:5000])}")
    if not path.is_file():
        raise ValueError(f"{path} is not a file. To join folders, load each and use imfeed.concat.")
    return path


def _of_pattern(pattern: Path) -> Selection:
    has_wildcards = _root_of(pattern) != pattern
    if has_wildcards and (found := _matches(pattern)):
        return Selection(found, "glob", _root_of(pattern))
    paths = _expanded(pattern)
    parts = zip(*(_root_of(path.parent).parts for path in paths), strict=False)
    root = Path(*(same[0] for same in itertools.takewhile(lambda names: len(set(names)) == 1, parts)))
    if not has_wildcards:
        return Selection(list(map(_existing, paths)), "glob", root, is_named=True)
    files: list[Path] = []
    for path in paths:
        if not (own := [path] if path.is_file() else _matches(path)):
            raise FileNotFoundError(f"No file matches {path}.")
        files += own
    return Selection(list(dict.fromkeys(files)), "glob", root)


def before_wildcards(pattern: Path) -> Path:
    return Path(*itertools.takewhile(lambda part: not is_glob(part), pattern.parts))


def _root_of(pattern: Path) -> Path:
    """The part before the wildcards. The name of a folder that exists, such as `data [2024]`, has none."""
    existing = (each for each in pattern.parents if os.path.isdir(each) and not {"*", "**"} & set(each.parts))
    folder = pattern if os.path.isdir(pattern) else next(existing, Path(pattern.anchor))
    return folder / before_wildcards(pattern.relative_to(folder))


def _matches(pattern: Path) -> Matches:
    root = _root_of(pattern)
    return Matches({}, []) if root == pattern else matches(root, pattern.parts[len(root.parts) :])
