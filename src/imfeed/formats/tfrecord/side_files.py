"""What names and side files tell: TFDS's descriptions, ProGAN's resolutions and labels, class names."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.errors import DataError
from imfeed.data.labels import RawLabels
from imfeed.data.split_names import canonical
from imfeed.formats.arrays.npy import NPY_MAGIC, arrays_in
from imfeed.formats.format import errors_from, json_in, refusal
from imfeed.io.storage.compressed import head
from imfeed.io.text import decoded, decoded_lines

PROGAN_LABELS = "-rxx.labels"

_RESOLUTION = re.compile(r"(.*)-r(\d\d)\.tfrecords?")
_TFDS_NAME = re.compile(r"\w+-(\w+)\.tfrecord-\d+-of-\d+")
_SIZED_NAME = re.compile(r"(.*\d+x\d+)\.tfrecords?")
NOT_AS_DESCRIBED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)
_MOST_CLASSES = 1 << 22


class TfdsSplit(NamedTuple):
    files: list[Path]
    counts: list[int]
    """The records that each shard should hold."""


def tfds_splits(files: Sequence[Path]) -> dict[str, TfdsSplit] | None:
    """Every split that the folder's description lists, with those of its shards that are here."""
    matches = [_TFDS_NAME.fullmatch(file.name) for file in files]
    if not all(matches) or len({file.parent for file in files}) > 1:
        return None
    splits: dict[str, TfdsSplit] = {}
    with suppress(*NOT_AS_DESCRIBED):  # the shards can do without a description
        for split in json_in(files[0].parent / "dataset_info.json")["splits"]:
            splits[split["name"].strip()] = TfdsSplit([], list(map(int, split.get("shardLengths", ()))))
    for file, match in zip(files, matches, strict=True):
        if match:
            splits.setdefault(match[1], TfdsSplit([], [])).files.append(file)
    distinct = len(set(map(canonical, splits))) == len(splits)
    return {canonical(name): split for name, split in splits.items()} if distinct else None


def one_resolution(files: Sequence[Path], shape: tuple[int, ...] | None) -> list[Path]:
    """ProGAN's files are the same images at each size, not shards. The largest is read, unless `shape` chooses."""
    sets: dict[tuple[Path, str], dict[int, Path]] = {}
    for file in files:
        if match := _RESOLUTION.fullmatch(file.name):
            sets.setdefault((file.parent, match[1]), {})[2 ** int(match[2])] = file
    chosen = set()
    for sides in sets.values():
        if shape and len(sides) > 1 and shape[0] not in sides:
            raise ValueError(f"{sides[max(sides)].parent} has images with sides of {sorted(sides)}, not shape={shape}.")
        chosen.add(sides.get(shape[0] if shape else 0, sides[max(sides)]))
    return [file for file in files if file in chosen or not _RESOLUTION.fullmatch(file.name)]


def check_one_data_set(files: Sequence[Path]) -> None:
    """One folder often holds `celeba_64x64.tfrecords` beside `lsun_64x64.tfrecords`, and these are no shards."""
    kinds: dict[tuple[str, ...], Path] = {}
    for file in files:
        if match := _SIZED_NAME.match(file.name) or _RESOLUTION.fullmatch(file.name):
            kinds.setdefault((re.sub(r"\d+", "", match[1]), *re.findall(r"\d+x\d+", match[1])), file)
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise DataError(f"{first} and {second} seem to be different data sets. Open one, or list the files to join.")


def progan_labels(files: Sequence[Path], counts: Sequence[int]) -> RawLabels | None:
    """The rows of `name-rxx.labels`, which line up with the records."""
    parts = []
    for file, count in zip(files, counts, strict=True):
        match = _RESOLUTION.fullmatch(file.name)
        if not (match and (path := file.with_name(match[1] + PROGAN_LABELS)).is_file()):
            return None
        if not head(path).startswith(NPY_MAGIC):
            raise refusal(path, "an array of labels in NumPy's format. Copy it again")
        parts.append(arrays_in(path)[0].read()[1])
        if parts[-1].shape[:1] != (count,):
            raise DataError(
                f"{file} holds {count:,} records, but {path} has the shape {parts[-1].shape}. Export both again."
            )
    with errors_from(path):
        rows = np.concatenate(parts)
    return RawLabels(rows, lambda row: f"row {row} of {path}") if rows.size else None


def listed_classes(folders: Sequence[Path], label_key: str, encoding: str) -> tuple[str, ...] | None:
    """From TFDS's files, or from a `labels.txt` with a name on each line, which TF-Slim writes as `0:name`."""
    described = described_feature(folders[0], label_key).get("classLabel", {})
    listed = [folders[0] / f"{label_key.replace('/', '-')}.labels.txt", *(folder / "labels.txt" for folder in folders)]
    for path in listed:
        with suppress(OSError):
            text = "\n".join(decoded_lines(np.fromfile(path, np.uint8), path, encoding))
            lines = [line.strip() for line in text.strip().splitlines()]
            if lines and len(set(lines)) == len(lines):  # with repeats it lists samples, not classes
                decoded(path.read_bytes(), path, encoding)  # only a file that is used has to be valid
                numbered = all(line.startswith(f"{number}:") for number, line in enumerate(lines))
                return tuple(line.partition(":")[2] if numbered else line for line in lines)
    with suppress(*NOT_AS_DESCRIBED):
        if 0 < (count := int(described["numClasses"])) <= _MOST_CLASSES:
            return tuple(map(str, range(count)))  # as TFDS names them
    return None


def described_channels(folder: Path, image_key: str) -> int | None:
    with suppress(*NOT_AS_DESCRIBED):
        channels = int(described_feature(folder, image_key)["image"]["shape"]["dimensions"][-1])
        return channels if channels in (1, 3, 4) else None
    return None


def described_feature(folder: Path, key: str) -> dict[str, Any]:
    """What TFDS's features.json says of a feature."""
    with suppress(*NOT_AS_DESCRIBED):
        feature = json_in(folder / "features.json")
        for part in key.split("/"):
            feature = feature["featuresDict"]["features"][part]
        return dict(feature)
    return {}
