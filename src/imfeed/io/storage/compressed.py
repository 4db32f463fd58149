"""A file's bytes whether or not it is compressed. A large one is unpacked once, into the cache."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Bytes
from imfeed.core.progress import progress
from imfeed.io.storage.cache import cache_folder, cached, file_version
from imfeed.io.storage.mapped import FileBytes, MemoryBytes, Store

MAX_EXPANSION = 2000
"""The highest compression ratio accepted. Deflate cannot reach it, and xz and bzip2 only on contrived data."""

Codec: TypeAlias = Callable[[IO[bytes]], Any]

_CODECS: dict[bytes, Codec] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
}
_SMALL = 1 << 20
_MOST_IN_MEMORY = 1_000_000_000
_CHUNK = 1 << 20
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, OSError)


class ZlibStream(io.RawIOBase):
    """The codec of a bare zlib stream. Its two-byte header is too weak to detect, so a format must ask for it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._state = file, zlib.decompressobj()

    def read(self, size: int = _CHUNK) -> bytes:
        while not self._state.eof:
            packed = self._state.unconsumed_tail or self._file.read(_CHUNK)
            if chunk := self._state.decompress(packed, size):
                return chunk
            if not packed:
                raise EOFError
        if self._state.unused_data or self._file.read(1):
            raise zlib.error("more bytes follow the end of its zlib stream")
        return b""


@contextmanager
def _opened(path: Path, codec: Codec | None = None) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The file, and the stream of its unpacked bytes, which is the file itself if it is not compressed."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        raise
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error
    with file:
        start = file.peek(8)
        codec = codec or next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)
        with codec(file) if codec else file as stream:
            yield file, stream


def head(path: Path, size: int = 512, codec: Codec | None = None) -> bytes:
    """The first unpacked bytes, or none if they cannot be read."""
    try:
        with _opened(path, codec) as (_, stream):
            return stream.read(size)
    except (*_DAMAGE, DataError):
        return b""


def unpacked(
    path: Path, limit: int | None = None, codec: Codec | None = None, *, small_in_memory: bool = True
) -> tuple[Store, Bytes]:
    """The file's unpacked bytes and their store. Unpacking stops soon after `limit` bytes."""
    with _opened(path, codec) as (file, stream):
        if stream is file:
            store = FileBytes(path)
            return store, store.data
    size, memory = path.stat().st_size, io.BytesIO()
    unpack = partial(_unpack, path, limit=limit, codec=codec)
    if size <= _SMALL and small_in_memory:
        unpack(memory)
    else:
        try:
            entry = cached("unpacked", str(path.resolve()), file_version(path), unpack, bulky=True)
            return entry.file, entry.content
        except OSError as error:
            failure = error.strerror or str(error)
        if size <= _MOST_IN_MEMORY:
            unpack(memory, limit=min(_MOST_IN_MEMORY, limit or _MOST_IN_MEMORY))
        if max(size, memory.tell()) > _MOST_IN_MEMORY:
            raise OSError(
                f"{path} unpacks to over {max(size, _MOST_IN_MEMORY) / 1e6:,.0f} MB, which is too much to "
                f"hold in memory, and it cannot be unpacked into {cache_folder()}: {failure}. "
                "Set IMFEED_HOME to a writable folder with enough space, or unpack the file yourself."
            )
    data = np.frombuffer(memory.getbuffer().toreadonly(), np.uint8)
    return MemoryBytes(data), data


def _unpack(path: Path, target: IO[bytes], limit: int | None, codec: Codec | None) -> None:
    size = path.stat().st_size
    with _opened(path, codec) as (file, stream), progress(f"Unpacking {path.name}", size, "B") as advance:
        written = consumed = 0
        while limit is None or written <= limit:
            try:
                chunk = stream.read(_CHUNK)
            except _DAMAGE as error:
                is_short = isinstance(error, EOFError)
                cause = "ends too early, as an interrupted download does" if is_short else f"is damaged ({error})"
                raise DataError(f"{path} {cause}. Download or copy it again.") from None
            if not chunk:
                return
            written += target.write(chunk)
            if written > max(size * MAX_EXPANSION, _CHUNK):
                raise DataError(
                    f"{path} unpacks to over {MAX_EXPANSION} times its size. If that is right, unpack it yourself."
                )
            advance(file.tell() - consumed)
            consumed = file.tell()
