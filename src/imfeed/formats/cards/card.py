"""Reads the `configs` in the YAML at the top of a README.

Of two names for one split, such as `test` and `eval`, the other becomes `eval_split`.
"""

import itertools
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from imfeed.core.errors import DataError
from imfeed.data.split_names import canonical
from imfeed.io.storage.mapped import FileBytes
from imfeed.io.text import check_decoded, decoded_lines

CARD_NAME = "README.md"

_CONFIGS = re.compile(r"""["']?configs["']?\s*:""")
_MOST_PATTERNS = 1_000_000
_FIX = "Fix it, or name the files to read with a glob."


class CardConfig(NamedTuple):
    name: str
    is_default: bool
    folder: str
    """Its `data_dir`, from which the patterns start."""
    patterns: dict[str, list[str]] | None
    """By split. None leaves the splits to the names of the files."""


def configs_in(path: Path, encoding: str) -> list[CardConfig]:
    """Empty for a README that has none, or that does not exist."""
    entries = _parsed(path, encoding) if os.path.isfile(path) else None
    if not entries or (isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)):
        return []  # old cards list only the names that a loading script knew
    if not (isinstance(entries, list) and all(isinstance(each, dict) and "config_name" in each for each in entries)):
        raise DataError(f"The configs in {path} must be a list whose entries each have a config_name. {_FIX}")
    configs, count = [], 0
    for entry in entries:
        configs.append(_config(entry, path))
        # A few YAML aliases can stand for billions of patterns.
        if (count := count + sum(map(len, (configs[-1].patterns or {}).values()))) > _MOST_PATTERNS:
            raise DataError(f"The configs in {path} have over {_MOST_PATTERNS:,} patterns. {_FIX}")
    return list({config.name: config for config in configs}.values())


def _parsed(path: Path, encoding: str) -> Any:
    """Only the block of `configs` is parsed, since the rest may list thousands of classes, or not be valid."""
    numbered = itertools.dropwhile(
        lambda line: not line[1].strip(), enumerate(decoded_lines(FileBytes(path).data, path, encoding), 1)
    )
    if next(numbered, (0, ""))[1].strip() != "---":
        return None
    header = itertools.takewhile(lambda line: line[1].rstrip() != "---", numbered)
    if (first := next((line for line in header if _CONFIGS.match(line[1])), None)) is None:
        return None
    block = [first, *itertools.takewhile(lambda line: not re.match(r"[\w\"']", line[1]), header)]
    for number, line in block:
        check_decoded(line, f"line {number} of {path}", encoding)
    import yaml

    try:
        # The base loader keeps all values as text, so that a config may be named 2017 or `no`.
        return yaml.load("\n".join(line for _, line in block), yaml.BaseLoader)["configs"]
    except (yaml.YAMLError, RecursionError, LookupError, TypeError, ValueError, OverflowError) as error:
        number = first[0] + getattr(getattr(error, "problem_mark", None), "line", 0)
        problem = getattr(error, "problem", None) or "it cannot be parsed"
        raise DataError(f"Line {number} of {path} is not valid YAML: {problem}. {_FIX}") from None


def _config(entry: dict[str, Any], path: Path) -> CardConfig:
    name, folder, files = entry["config_name"], entry.get("data_dir", ""), entry.get("data_files", "")
    if not (isinstance(name, str) and isinstance(folder, str)):
        raise DataError(f"Each config_name and data_dir in {path} must be text. {_FIX}")
    is_default = name == "default" or entry.get("default") in ("true", "True", "TRUE", "yes")
    patterns = None if _is_null(files) else _patterns(files, f"The data_files of the config {name!r} in {path}")
    return CardConfig(name, is_default, "" if _is_null(folder) else folder, patterns)


def _is_null(value: object) -> bool:
    return value in ("", "null", "~")


def _patterns(files: Any, subject: str) -> dict[str, list[str]]:
    by_split = isinstance(files, list) and any(isinstance(each, dict) for each in files)
    patterns: dict[str, list[str]] = {}
    for entry in files if by_split else [{"split": "train", "path": files}]:
        split, paths = (entry.get("split"), entry.get("path")) if isinstance(entry, dict) else (None, None)
        paths = [paths] if isinstance(paths, str) else paths
        if not (split and isinstance(split, str) and isinstance(paths, list) and set(map(type, paths)) == {str}):
            raise DataError(f"{subject} must be a pattern, a list of them, or a list of `split` and `path`. {_FIX}")
        if patterns.setdefault(split, paths) is not paths or sum(map(len, patterns.values())) > _MOST_PATTERNS:
            raise DataError(f"{subject} name the split {split!r} twice, or too many files. {_FIX}")
    named: dict[str, list[str]] = {}
    for split, paths in patterns.items():
        # `eval` and `test` both mean the test split, but side by side they are two.
        usual = canonical(split)
        is_taken = usual in named or (usual != split and usual in patterns)
        named[f"{split}_split" if is_taken else usual] = paths
    return named
