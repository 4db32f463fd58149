"""What is known of shards without fetching them. Users keep it beside their data, so every version stays readable."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from imfeed.core.errors import DataError
from imfeed.data.streamed.shard_store import ShardSurvey
from imfeed.formats.streaming.shard_names import SHARD_FORMATS

MANIFEST_NAME = "imfeed-index.json"
_VERSION = 1
_LABEL_OPTIONS = ("image_key", "label_key", "label_type", "text_encoding", "channels", "bit_depth", "bands")
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class ShardEntry:
    size: int
    samples: int
    crc32c: int
    highest_label: int


@dataclass(frozen=True)
class Manifest:
    format: str
    options: dict[str, Any]
    """Those of `load` for which the classes, the highest labels and the channels hold."""
    classes: tuple[str, ...] | None
    channels: int | None
    shards: dict[str, ShardEntry]
    """By path from the manifest's folder."""

    def survey(self, names: Iterable[str], options: Mapping[str, Any]) -> ShardSurvey | None:
        """None where the data is read in another way than it was for the manifest."""
        entries = list(map(self.shards.get, names))
        if None in entries or label_options(options) != self.options:
            return None
        return ShardSurvey(self.classes, max(entry.highest_label for entry in filter(None, entries)), self.channels)

    def to_bytes(self) -> bytes:
        """With a line for each shard, for the sake of diffs."""
        head = json.dumps({"version": _VERSION, **vars(self), "shards": []}).removesuffix("]}")
        lines = (json.dumps({"name": name, **asdict(entry)}) for name, entry in self.shards.items())
        return "".join((head, "\n", ",\n".join(lines), "\n]}\n")).encode()

    @classmethod
    def from_bytes(cls, content: bytes, where: object) -> "Manifest":
        try:
            saved = json.loads(content)
            if _checked(saved, "version", int) != _VERSION:
                raise DataError(
                    f"{where} has version {saved['version']}, and this imfeed reads up to {_VERSION}. Upgrade imfeed."
                )
            listed = _checked(saved, "shards", list)
            if len(shards := dict(map(_entry, listed))) < max(len(listed), 1):
                raise ValueError("it lists no shard, or one twice")
            classes = saved.get("classes") and tuple(map(str, _checked(saved, "classes", list)))
            channels = saved.get("channels") and _checked(saved, "channels", int)
            if (format := _checked(saved, "format", str)) not in SHARD_FORMATS:
                raise ValueError(f"its 'format' is {format!r:.60}")
            return cls(format, _checked(saved, "options", dict), classes or None, channels, shards)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{where} is damaged ({error}). Write it again with `imfeed index`.") from None


def label_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON gives them back."""
    given = {name: options[name] for name in _LABEL_OPTIONS if options.get(name) is not None}
    return dict(json.loads(json.dumps(given, default=list)))


def _entry(saved: object) -> tuple[str, ShardEntry]:
    name = _checked(saved, "name", str)
    entry = ShardEntry(*(_checked(saved, key, int) for key in ("size", "samples", "crc32c", "highest_label")))
    if {"", ".", ".."} & set(name.split("/")) or not 0 <= entry.samples <= entry.size < 1 << 48:
        raise ValueError(f"it lists {name!r:.100} with {entry.samples} samples in {entry.size} bytes")
    return name, entry


def _checked(saved: object, key: str, kind: type[_Value]) -> _Value:
    value = saved.get(key) if isinstance(saved, dict) else None
    if type(value) is not kind:
        raise ValueError(f"its {key!r} is {value!r:.60}")
    return value
