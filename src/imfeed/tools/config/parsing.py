"""From a config file to plain values."""

import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from imfeed.core.arguments import suggestion
from imfeed.formats.detect.scene_files import is_scene

_MOST_BYTES = 16 << 20
_LANGUAGES = {".toml": "TOML", ".yaml": "YAML", ".yml": "YAML", ".json": "JSON"}


def _parsed(content: bytes, language: str) -> Any:
    if language == "TOML":
        return tomllib.loads(content.decode("utf-8-sig"))
    if language == "JSON":
        return json.loads(content, object_pairs_hook=_without_duplicates)
    from imfeed.tools.config.plain_yaml import parse

    return parse(content)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"The key {key!r} is given twice in one object. Keep one")
        table[key] = value
    return table


def is_config(path: Path) -> bool:
    """JSON and YAML go by their content, since NeRF's cameras, COCO's annotations and YOLO's data.yaml are such too."""
    suffix = path.suffix.lower()
    if suffix not in _LANGUAGES or not os.path.isfile(path):
        return False
    if suffix == ".toml":
        return True
    with path.open("rb") as file:
        start = file.read(1 << 20).replace(b"\0", b"")  # which makes ASCII of UTF-16 keys
    if suffix != ".json":
        top_level = (re.match(rb"""(?![ \t#])\W*(\w+)["']? *:""", line) for line in start.splitlines())
        keys = {match[1] for match in top_level if match}
        return bool(keys & {b"version", b"data"}) or not keys & {b"names", b"nc"}
    if re.search(rb'"(images|annotations|categories)"\s*:\s*\[', start):
        return False
    return bool(re.search(rb"""["'](version|data|source)["']\s*:""", start)) and not is_scene(path)


def read(path: Path) -> Any:
    if not path.exists():
        beside = [file.name for file in path.parent.glob("*.*") if file.suffix.lower() in _LANGUAGES]
        raise FileNotFoundError(f"There is no config {path}.{suggestion(path.name, beside)}")
    language = _LANGUAGES.get(path.suffix.lower())
    if language is None or not path.is_file():
        raise ValueError(f"{path} is not a config, which is a {', '.join(_LANGUAGES)} file. For data, use imfeed.load.")
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path} has over {_MOST_BYTES >> 20} MB, too much for a config. For many files, use a glob.")
    try:
        return _parsed(path.read_bytes(), language)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path} is not UTF-8 text, from line {line} on. Save it as UTF-8.") from None
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply to be a config.") from None
    except ValueError as error:
        cause = str(error).replace("Cannot overwrite a value", "A key is given twice")
        raise ValueError(f"{path} cannot be read as {language}: {cause}.") from None
