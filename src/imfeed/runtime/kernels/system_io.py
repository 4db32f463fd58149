"""Reads and writes for a whole task in one call, so that the GIL is not taken back after every system call."""

from typing import Any

from llvmlite import ir

from imfeed.runtime.kernels.codes import (
    APPENDING,
    CLOSE,
    LONGEST_PATH,
    LSEEK,
    OPEN,
    PREAD,
    PWRITE,
    READ,
    READ_FILES,
    READ_RECORDS,
    READING,
    WRITE,
    WRITING,
)
from imfeed.runtime.kernels.memory import (
    I64,
    computed,
    copy_bytes,
    helper,
    int64_at,
    load,
    offset,
    stack_memory,
    uint8_at,
    widened,
)

_path_memory = stack_memory(LONGEST_PATH)


@computed
def _call(builder: Any, library: Any, function: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(I64, [I64] * len(arguments)).as_pointer()
    return builder.call(builder.inttoptr(load(builder, offset(builder, library, function, 8), I64), kind), arguments)


@helper
def _open(library: int, path: int, flags: int) -> int:
    return _call(library, OPEN, path, int64_at(library)[flags]) << 32 >> 32  # C's int has 32 bits


@helper
def _append_name(path: int, length: int, names: int, bounds: int, number: int) -> int:
    start, end = int64_at(bounds)[number], int64_at(bounds)[number + 1]
    if length + end - start < LONGEST_PATH:
        copy_bytes(names + start, path + length, end - start)
    total: int = length + end - start
    return total


@helper
def _read_files(library: int, count: int, ids: int, spans: int, buffer: int, room: int, most: int, paths: int) -> int:
    path, tables, end = _path_memory(), int64_at(paths), buffer + room
    for number in range(count):
        length = _append_name(path, widened(0), tables[0], tables[1], int64_at(tables[2])[number])
        length = _append_name(path, length, tables[3], tables[4], int64_at(ids)[number])
        file, size, got = widened(-1), widened(0), widened(-1)
        if length < LONGEST_PATH:
            uint8_at(path)[length] = 0
            file = _open(library, path, READING)
        while file >= 0 and size < min(most, end - buffer):
            got = _call(library, READ, file, buffer + size, min(most, end - buffer) - size)
            if got <= 0:
                break
            size += got
        if file >= 0:
            _call(library, CLOSE, file)
        if file >= 0 and size == end - buffer < most:
            return number
        int64_at(spans)[2 * number], int64_at(spans)[2 * number + 1] = buffer, size if got >= 0 else -1
        buffer += size
    return count


def system_io(
    operation: int, library: int, count: int, ids: int, spans: int, buffer: int, size: int, most: int, path: int
) -> int:
    """READ_FILES: read up to `most` bytes of each file into a buffer of `size`, and give its address and length, or -1,
    in `spans`. `path` is a table of the folders' names, their bounds, each file's folder, and the files' names and
    bounds. Returns how many files had room.

    READ_RECORDS, APPEND_RECORDS: a span is an offset in the buffer and a length, and the file at `path` has the offset
    of each id's record in a table from byte `size` on. Returns -1 if that file cannot be opened.
    """
    if operation == READ_FILES:
        return _read_files(library, count, ids, spans, buffer, size, most, path)
    reads, slot = operation == READ_RECORDS, _path_memory()
    file = _open(library, path, READING if reads else WRITING)
    if file < 0:
        return -1
    tail = -1 if reads else _open(library, path, APPENDING)
    for number in range(count):
        record, length = buffer + int64_at(spans)[2 * number], int64_at(spans)[2 * number + 1]
        place = size + 8 * int64_at(ids)[number]
        if length and reads and _call(library, PREAD, file, slot, 8, place) == 8 and int64_at(slot)[0] > 0:
            _call(library, PREAD, file, record, length, int64_at(slot)[0])
        elif length and tail >= 0 and _call(library, WRITE, tail, record, length) == length:
            int64_at(slot)[0] = _call(library, LSEEK, tail, 0, 1) - length
            _call(library, PWRITE, file, slot, 8, place)
    _call(library, CLOSE, file)
    if tail >= 0:
        _call(library, CLOSE, tail)
    return 0
