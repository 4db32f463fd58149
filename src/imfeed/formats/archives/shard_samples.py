"""The samples of WebDataset shards: which members belong together, and which of them are the image and the label."""

import json
import re
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.progress import progress
from imfeed.formats.archives import tars
from imfeed.formats.archives.dotted_keys import LABEL_FIELDS, Sample, with_whole_keys
from imfeed.formats.archives.member_index import Index
from imfeed.formats.archives.members import IN_TAR, Member, encoded_name
from imfeed.formats.options import LabelKey, keys_in
from imfeed.formats.tables.target_names import kind_named
from imfeed.io.file_names import has_image_suffix, is_hidden
from imfeed.io.storage.compressed import unpacked
from imfeed.io.storage.name_table import Names
from imfeed.io.text import UTF8, decoded

_JSON_LABELS = ("label", "cls", "class", "class_id")
_NUMBER_FIELDS = ("cls", "cls2")
_TAG_NAMES = ("tags", "labels")
_MENTIONS_A_LABEL = re.compile(rb'"(?:%b)"' % "|".join(_JSON_LABELS).encode())
_PICKLES = frozenset({"pyd", "pickle", "pkl", "pth", "pt"})
_MOST_LABEL_BYTES = 16 << 20
_LONGEST_NAME = 1000
_MOST_PROBLEMS = 5
_NO_SPAN = (-1, -1)
_LABELS = ("label", "labels")  # as arrays, these are rather a class or tags than a map of them
_MOST_FURTHER_IMAGES = 16
FIXED_COLUMNS = 11


def samples_of(
    members: Iterable[Member], image_keys: Sequence[str] = (), label_keys: Sequence[str] = ()
) -> list[Sample]:
    """Fields that lie apart are joined too, since `tar` does not sort. A repeated field gets an exclamation mark."""
    samples: list[Sample] = []
    latest: dict[str, Sample] = {}
    previous = None
    for member in members:
        folder, _, name = member.name.rpartition("/")
        stem, dot, field = name.partition(".")
        top = member.name.partition("/")[0]
        if member.method != IN_TAR or not (stem and dot) or (top.startswith("__") and top.endswith("__")):
            continue
        if folder and any(is_hidden(part) for part in folder.split("/") if part not in (".", "..")):
            continue
        key, field = f"{folder}/{stem}", field.lower()
        sample = latest.get(key)
        if sample is None or (field in sample and key != previous):
            sample = latest[key] = {}
            samples.append(sample)
        sample[f"{field}!" if field in sample else field], previous = member, key
    return with_whole_keys(samples, image_keys, [key.lower() for key in label_keys])


def qualifier_of(field: str) -> str:
    """`seg` for `seg.png`, and `png` for `png`."""
    return field.rpartition(".")[0] or field


@lru_cache(256)
def _is_further_image(field: str) -> bool:
    is_map = kind_named(qualifier_of(field)) != "image"
    return has_image_suffix(f".{field}") or (is_map and field.endswith(".npy") and qualifier_of(field) not in _LABELS)


def image_fields(sample: Sample) -> list[str]:
    """`jpg` is the image where `seg.png` lies beside it."""
    fields = [field for field in sample if has_image_suffix(f".{field}")]
    if len(fields) > 1:
        others = [field for field in fields if kind_named(qualifier_of(field)) == "image"]
        return [field for field in fields if "." not in field] or others or fields
    return fields or [field for field in ("image", "img") if field in sample]


def label_of(
    sample: Sample, data: memoryview, label_key: str | None, as_json: bool = False, encoding: str = UTF8
) -> tuple[str, str] | None:
    """Where the label lies, and its text. With `as_json` it may be any value. Raises ValueError with the cause."""
    more = _TAG_NAMES if as_json else ()
    for field in (*more, *LABEL_FIELDS) if label_key is None else (label_key.lower(),):
        if field in sample:
            if field.rpartition(".")[2] in _PICKLES:
                raise ValueError(f"has its label in a pickle ({field}), which could run code and is never read")
            text = _text(sample, field, data, UTF8 if field in _NUMBER_FIELDS else encoding)
            if as_json:
                return field, json.dumps(text)
            if not 0 < len(text) <= _LONGEST_NAME:
                raise ValueError(f"has neither a number nor a class name in its field {field}")
            return field, text
    if "json" not in sample:
        return None
    document = _bytes(sample["json"], data)
    if label_key is None and not (as_json or _MENTIONS_A_LABEL.search(document)):
        return None
    try:
        parsed = json.loads(document)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"has a json field that cannot be read ({error})") from None
    for key in (*more, *_JSON_LABELS) if label_key is None else (label_key.removeprefix("json."),):
        value = parsed
        for step in [key] if isinstance(parsed, dict) and key in parsed else key.split("."):
            value = value.get(step) if isinstance(value, dict) else None
        if as_json and value is not None:
            return f"json.{key}", json.dumps(value)
        if isinstance(value, str):
            return f"json.{key}", value
        if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
            return f"json.{key}", str(int(value))
        if value is not None and label_key is not None:
            raise ValueError(f"has {str(value)[:60]} under {key!r}, which is neither a whole number nor a class name")
    return None


def _text(sample: Sample, field: str, data: memoryview, encoding: str) -> str:
    content = _bytes(sample[field], data)
    try:
        return decoded(content, f"its field {field}", encoding).strip()
    except DataError as error:
        raise ValueError(f"has a label that cannot be read. {error}".removesuffix(".")) from None


def _bytes(member: Member, data: memoryview) -> bytes:
    if member.size > _MOST_LABEL_BYTES:
        raise ValueError(f"has {member.size:,} bytes where its label should be")
    return data[member.offset : member.offset + member.size].tobytes()


class Indexer:
    """A row is that of MemberBlobs, the spans of MemberFields, and the label's place in the metadata's `labels` or -1.

    After those `FIXED_COLUMNS` comes a span for each of the metadata's `further_images`.

    What cannot be read is left out and listed under `problems`, so that one index serves with and without skipping.
    """

    def __init__(self, image_key: str | None, label_key: LabelKey, as_json: bool, encoding: str) -> None:
        self._image_fields = image_key.lower().split(";") if image_key else []
        self._label_key, self._as_json, self._encoding = label_key, as_json, encoding
        self._rows, self._names = array("q"), list[bytes]()
        self._labels: dict[str, int] = {}
        self._label_places: set[str] = set()
        self._fields: set[str] = set()
        self._problems: list[str] = []
        self._further: dict[str, array[int]] = {}

    def index(self, shards: Sequence[Path]) -> Index:
        with progress(f"Indexing {shards[0].name}", len(shards), "shards") as advance:
            for number, path in enumerate(shards):
                self._add_shard(number, path)
                advance(1)
        metadata = {
            "labels": list(self._labels),
            "label_places": sorted(self._label_places),
            "fields": sorted(self._fields)[:30],
            "problems": self._problems[:_MOST_PROBLEMS],
            "problem_count": len(self._problems),
            "further_images": sorted(self._further),
        }
        rows = np.full((len(self._names), FIXED_COLUMNS + 2 * len(self._further)), -1, np.int64)
        rows[:, :FIXED_COLUMNS] = np.array(self._rows, np.int64).reshape(-1, FIXED_COLUMNS)
        for at, name in enumerate(sorted(self._further)):
            found, start = np.array(self._further[name], np.int64).reshape(-1, 3), FIXED_COLUMNS + 2 * at
            rows[found[:, 0], start : start + 2] = found[:, 1:]
        return Index(Names.of(self._names), rows, metadata)

    def _add_shard(self, number: int, path: Path) -> None:
        members: list[Member] = []
        data, whole = memoryview(b""), True
        try:
            data = unpacked(path, small_in_memory=False)[1].data
            members.extend(tars.members(path, data))  # which keeps those before any damage
        except DataError as error:
            if isinstance(error.__cause__, OSError):  # it may be readable next time
                raise
            self._problems.append(str(error))
            whole = False
        samples = samples_of(members, self._image_fields, keys_in(self._label_key))[: None if whole else -1]
        images = [self._image(sample, path) for sample in samples]
        usual = {field for sample, image in zip(samples, images, strict=True) if image for field in sample}
        for sample, image in zip(samples, images, strict=True):
            self._fields.update(sample)
            try:
                if repeated := [field for field in sample if field.endswith("!")]:
                    raise ValueError(f"has the field {repeated[0][:-1]} twice")
                if image:
                    self._add_sample(number, sample, image, data)
                elif usual and any("." in field for field in image_fields(sample)):
                    raise ValueError(f"has no {self._image_fields[0]}, only {', '.join(sample)}")
                elif not usual or not usual.isdisjoint(sample):  # a README is no sample
                    raise ValueError(f"has no image, only {', '.join(sample)}")
            except ValueError as cause:
                self._problems.append(f"The sample of {next(iter(sample.values())).name} in {path} {cause}.")

    def _image(self, sample: Sample, path: Path) -> Member | None:
        if self._image_fields:
            return next((sample[field] for field in self._image_fields if field in sample), None)
        fields = image_fields(sample)
        if len(fields) > 1:
            raise DataError(
                f"The sample of {sample[fields[0]].name} in {path} has several images ({', '.join(fields)}). "
                f"If they belong together, choose one, as with image_key={fields[0]!r}. "
                'If each is a sample of its own, pass format="archive", which reads only the images.'
            )
        return sample[fields[0]] if fields else None

    def _label(self, sample: Sample, data: memoryview) -> tuple[str, str] | None:
        if isinstance(self._label_key, str | None):
            return label_of(sample, data, self._label_key, self._as_json, self._encoding)
        found = [label_of(sample, data, key, as_json=True, encoding=self._encoding) for key in self._label_key]
        if None in found and any(found):
            raise ValueError(f"has nothing under {self._label_key[found.index(None)]!r}")
        return ("a list of keys", f"[{','.join(each[1] for each in found if each)}]") if any(found) else None

    def _add_sample(self, number: int, sample: Sample, image: Member, data: memoryview) -> None:
        code = -1
        if label := self._label(sample, data):
            place, text = label
            if place in _NUMBER_FIELDS and not (self._as_json or is_number(text)):
                raise ValueError(f"has {text[:60]!r} in its field {place}, which is not a whole number")
            self._label_places.add(place)
            code = self._labels.setdefault(text, len(self._labels))
        text_span = (member.offset, member.size) if (member := sample.get("txt")) else _NO_SPAN
        json_span = (member.offset, member.size) if (member := sample.get("json")) else _NO_SPAN
        self._rows.extend((number, *image.row, *text_span, *json_span, code))
        for field, member in sample.items():
            if member is not image and _is_further_image(field) and field not in self._image_fields:
                name = qualifier_of(field)
                if name in self._further or len(self._further) < _MOST_FURTHER_IMAGES:
                    self._further.setdefault(name, array("q")).extend((len(self._names), member.offset, member.size))
        self._names.append(encoded_name(image.name))


def is_number(text: str) -> bool:
    with suppress(ValueError):
        return "_" not in text and abs(int(text)) < 1 << 63
    return False
