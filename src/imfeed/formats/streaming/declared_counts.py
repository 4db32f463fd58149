"""How many samples each shard holds, where the data says so itself."""

import io
import json
import posixpath
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from imfeed.core.errors import DataError, import_extra
from imfeed.formats.shards import SHARD
from imfeed.formats.streaming.shard_listing import ShardClient, beside
from imfeed.formats.tables.arrow_files import PARQUET_MAGIC
from imfeed.io.remote.address import Address
from imfeed.io.remote.client import Remote, concurrently

_NOT_AS_DESCRIBED = (LookupError, TypeError, ValueError, AttributeError, RecursionError)
_Counts = tuple[list[int], str] | None


def declared_counts(client: ShardClient, format: str, files: Sequence[Remote]) -> _Counts:
    """The counts and where they are from. None unless every shard has one."""
    if format == "parquet":
        return _from_footers(client, files)
    readers = {"dataset_info.json": _tfds} if format == "tfrecord" else {"sizes.json": _open_clip, "_info.json": _timm}
    for name, read in readers.items():
        places = [beside(file.address, name) for file in files]
        documents = {place: _document(client, place) for place in dict.fromkeys(places)}
        with suppress(*_NOT_AS_DESCRIBED):
            tables = {place: read(document) for place, document in documents.items()}
            return [_count(tables[place](_name(file))) for place, file in zip(places, files, strict=True)], name
    if format == "webdataset":
        with suppress(*_NOT_AS_DESCRIBED):
            count = partial(_img2dataset, client)
            return [count(files[0]), *concurrently(count, files[1:])], "each shard's _stats.json"
    return None


def _name(file: Remote) -> str:
    return posixpath.basename(file.address.local_name)


def _document(client: ShardClient, address: Address) -> Any:
    with suppress(*_NOT_AS_DESCRIBED):
        return json.loads(client.description(address) or b"")
    return None


def _count(value: object) -> int:
    """TFDS writes numbers as text."""
    if not isinstance(value, int | str) or isinstance(value, bool) or not 0 <= int(value) < 1 << 48:
        raise ValueError
    return int(value)


def _open_clip(document: Any) -> Callable[[str], object]:
    return dict(document).__getitem__


def _timm(document: Any) -> Callable[[str], object]:
    lists = ((split["filenames"], split["shard_lengths"]) for split in document["splits"].values())
    return {name: count for names, counts in lists for name, count in zip(names, counts, strict=True)}.__getitem__


def _tfds(document: Any) -> Callable[[str], object]:
    lengths = {split["name"].strip(): split["shardLengths"] for split in document["splits"]}

    def count(name: str) -> object:
        match = SHARD.fullmatch(name)
        if not match or len(own := lengths[match[1].rpartition(".")[0].partition("-")[2]]) != int(match[3]):
            raise ValueError
        return own[int(match[2])]

    return count


def _img2dataset(client: ShardClient, file: Remote) -> int:
    return _count(_document(client, beside(file.address, f"{_name(file).partition('.')[0]}_stats.json"))["successes"])


def _from_footers(client: ShardClient, files: Sequence[Remote]) -> _Counts:
    if (first := _rows(client, files[0])) is None:
        return None
    counts = [first, *concurrently(partial(_rows, client), files[1:])]
    return None if None in counts else ([count or 0 for count in counts], "the Parquet footers")


def _rows(client: ShardClient, file: Remote) -> int | None:
    """None where the server sends only whole files."""
    arrow, parquet = (import_extra(name, f"Reading {file.address}") for name in ("pyarrow", "pyarrow.parquet"))
    size = file.size or 0
    end = client.read(file.address, max(size - 8, 0), size) if size else b""
    if (size > 8 and end.startswith(PARQUET_MAGIC)) or len(end) > 8:
        return None
    length = int.from_bytes(end[:4], "little")
    if end[4:] != PARQUET_MAGIC or not 0 < length <= size - 12:
        raise DataError(f"{file.address} lacks the end of a Parquet file, as after an interrupted upload.")
    try:
        footer = PARQUET_MAGIC + client.read(file.address, size - 8 - length, size)
        return int(parquet.read_metadata(io.BytesIO(footer)).num_rows)
    except arrow.ArrowException as error:
        raise DataError(f"{file.address} is damaged ({str(error).strip()}). Upload it again.") from None
