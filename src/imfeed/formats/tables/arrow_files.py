"""Batches out of a Parquet or Arrow file, with a bound on how far it may expand."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from imfeed.core.errors import DataError, import_extra
from imfeed.formats.format import refusal
from imfeed.io.storage.compressed import MAX_EXPANSION, unpacked

PARQUET_MAGIC, ARROW_MAGIC, STREAM_MAGIC = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"

_LEAST_LIMIT = 1 << 26
_BYTES_IN_A_BATCH = 1 << 23
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3


class ArrowFile:
    """The file is mapped. The batches of an uncompressed Arrow file are views of that map."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._arrow = import_extra("pyarrow", f"Reading {path}")
        self.store, self.data = unpacked(path)
        self._limit = max(MAX_EXPANSION * path.stat().st_size, _LEAST_LIMIT)
        start, end = self.data[:8].tobytes(), self.data[-8:].tobytes()
        ends = {PARQUET_MAGIC: PARQUET_MAGIC, ARROW_MAGIC: ARROW_MAGIC, STREAM_MAGIC: STREAM_MAGIC + bytes(4)}
        self._magic = next((magic for magic in ends if start.startswith(magic)), b"")
        if not self._magic:
            raise refusal(path, "a Parquet or Arrow file. Download or copy it again")
        if not end.endswith(ends[self._magic]):  # a stream that is cut between two batches would merely be shorter
            raise DataError(
                f"{path} lacks its end, as after an interrupted download or a writer that was not closed. "
                "Download or write it again."
            )
        with self._blamed():
            self.schema = self._parquet().schema_arrow if self._magic == PARQUET_MAGIC else self._ipc().schema

    def batches(self, names: Sequence[str]) -> Iterator[Any]:
        self.store.check_unchanged()
        size = 0
        with self._blamed():
            for batch in self._parquet_batches(names) if self._magic == PARQUET_MAGIC else self._ipc_batches(names):
                batch.validate(full=True)
                size += max(batch.nbytes, batch.num_rows)
                self._check_size(size)
                yield batch.select(names)

    def _parquet(self) -> Any:
        parquet = import_extra("pyarrow.parquet", f"Reading {self.path}")
        return parquet.ParquetFile(self._reader(), pre_buffer=False, page_checksum_verification=True)

    def _parquet_batches(self, names: Sequence[str]) -> Iterator[Any]:
        file, wanted = self._parquet(), set(names)
        paths = [file.schema.column(at).path for at in range(file.metadata.num_columns)]
        leaves = [at for at, path in enumerate(paths) if path in wanted or any(path.startswith(f"{n}.") for n in names)]
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            size = sum(max(each.total_uncompressed_size, each.num_values) for each in map(group.column, leaves))
            self._check_size(size)
            # With a dictionary, every row of a batch may be as large as the whole group.
            rows = min(_BYTES_IN_A_BATCH * group.num_rows, self._limit) // max(size, 1)
            yield from file.iter_batches(max(rows, 1), [number], names, use_threads=False)

    def _ipc(self, names: Sequence[str] = ()) -> Any:
        ipc = self._arrow.ipc
        fields = [self.schema.names.index(name) for name in names]
        options = ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        return (ipc.open_file if self._magic == ARROW_MAGIC else ipc.open_stream)(self._reader(), options=options)

    def _ipc_batches(self, names: Sequence[str]) -> Iterator[Any]:
        size = 0
        with suppress(self._arrow.ArrowException, OSError, struct.error):  # damage is for the reader to report
            for message in self._arrow.ipc.MessageReader.open_stream(self._reader(8 * (self._magic == ARROW_MAGIC))):
                size = max(size, _unpacked_size(message))
        self._check_size(size)
        reader = self._ipc(names if size else ())  # choosing columns saves unpacking the others, but makes a copy
        yield from map(reader.get_batch, range(reader.num_record_batches)) if self._magic == ARROW_MAGIC else reader

    def _reader(self, start: int = 0) -> Any:
        return self._arrow.BufferReader(self._arrow.py_buffer(self.data[start:]))

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise DataError(
                f"{self.path} unpacks to over {MAX_EXPANSION} times its size. "
                "If that is right, save it as an Arrow file without compression."
            )

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (self._arrow.ArrowException, OSError, UnicodeDecodeError) as error:
            raise DataError(f"{self.path} is damaged ({str(error).strip()}). Download or copy it again.") from error


def _unpacked_size(message: Any) -> int:
    """What a compressed batch says that it unpacks to. pyarrow allocates that much, and has no way to ask first."""
    flat = message.metadata.to_pybytes()

    def read(code: str, at: int) -> int:
        return int(struct.unpack_from(code, flat, at)[0])

    def field(table: int, number: int) -> int:
        """Where a field of a FlatBuffers table lies, or 0."""
        slots = table - read("<i", table)
        offset = read("<H", slots + 4 + 2 * number) if 4 + 2 * number < read("<H", slots) else 0
        return offset and table + offset

    def follow(at: int) -> int:
        return at + read("<I", at)

    root = follow(0)
    kind = read("<B", field(root, 1))
    if kind not in (_DICTIONARY_BATCH, _RECORD_BATCH):
        return 0
    batch = follow(field(root, 2))
    if kind == _DICTIONARY_BATCH:
        batch = follow(field(batch, 1))
    if not field(batch, 3):
        return 0
    buffers = follow(field(batch, 2))
    spans = struct.iter_unpack("<qq", flat[buffers + 4 : buffers + 4 + 16 * read("<I", buffers)])
    return sum(max(struct.unpack_from("<q", message.body, start)[0], 0) for start, size in spans if size)
