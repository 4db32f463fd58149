"""A mask's `mapping` as TOML and JSON can write it, where every key is text."""

import re
from collections.abc import Mapping
from typing import Any


def with_parsed_mapping(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with the keys of their `mapping` as stored values and colours."""
    if not isinstance(given := arguments.get("mapping"), Mapping):
        return arguments
    mapping = {}
    for key, label in given.items():
        stored = _parsed(key) if isinstance(key, str) else key
        if stored in mapping:
            raise ValueError(f"In mapping, the key {key!r} means the same as an earlier one. Keep one.")
        mapping[stored] = label
    return arguments | {"mapping": mapping}


def _parsed(key: str) -> int | tuple[int, ...]:
    if re.fullmatch(r"#[0-9a-fA-F]{6}", key):
        return tuple(bytes.fromhex(key[1:]))
    if re.fullmatch(r"-?\d+|\d+ *, *\d+ *, *\d+", key):
        return tuple(map(int, key.split(","))) if "," in key else int(key)
    raise ValueError(f'In mapping, the key {key!r} is neither a value such as "7", nor a colour such as "#804080".')
