"""The members of a tar. Walking the headers here is quicker than tarfile, and sees a missing end."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.formats.archives.members import FOLDER, IN_TAR, LINK, UNSUPPORTED, Member, decoded_name
from imfeed.formats.format import is_tar, refusal
from imfeed.io.storage.compressed import head

SUFFIX = re.compile(r"\.(tar(\.(gz|xz|bz2|zst))?|tgz|txz|tbz2?)$", re.IGNORECASE)
WORDNET_ID = re.compile(r"n\d{8}")
"""ImageNet has a tar for each class, whose names would otherwise pass for numbered parts."""

_BLOCK = 512
_ZEROS = bytes(_BLOCK)
_ADLER_MODULUS = 65521
_FILES, _EXTENDED = b"0\x007", b"xXgLK"
_EXTENDED_KEYS = (b"path=", b"size=", b"sparse")
_MOST_EXTENDED_BYTES = 16 << 20
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


def stem_of(path: Path) -> str:
    return SUFFIX.sub("", path.name) if SUFFIX.search(path.name) else path.stem


def claims(path: Path, start: bytes) -> bool:
    return is_tar(start) or SUFFIX.search(path.name) is not None


def members(path: Path, data: memoryview) -> Iterator[Member]:
    """In the archive's order. A hard link comes as its file. Raises DataError on reaching damage."""
    at, ended = 0, False
    extended: dict[bytes, bytes] = {}
    files: dict[bytes, tuple[int, int]] = {}
    while at + _BLOCK <= len(data):
        header = data[at : at + _BLOCK].tobytes()
        if header == _ZEROS:  # more may follow, where archives were joined end to end
            at, ended = at + _BLOCK, True
            continue
        kind, start, ended = header[156], at + _BLOCK, False
        try:
            size = _size(header, None if kind in _EXTENDED else extended.get(b"size"))
            if start + size > len(data):
                break
            if kind in _EXTENDED:
                extended.update(_extended(kind, data[start : start + size]))
        except ValueError:
            if not at:
                raise _not_a_tar(path) from None
            raise DataError(f"{path} is damaged at offset {at}. Download or copy it again.") from None
        at = start + (0 if kind in b"125" else size + -size % _BLOCK)
        if kind in _EXTENDED:
            continue
        name = extended.get(b"path") or _name(header)
        if kind in _FILES and not name.endswith(b"/") and b"sparse" not in extended:
            files[name] = start, size
            yield Member(decoded_name(name), IN_TAR, start, size, size)
        elif kind in b"12":
            target = extended.get(b"linkpath") or header[157:257].partition(b"\0")[0]
            if kind in b"1" and target in files:
                start, size = files[name] = files[target]
                yield Member(decoded_name(name), IN_TAR, start, size, size)
            else:
                yield Member(decoded_name(name), LINK, target=decoded_name(target if kind in b"2" else b"/" + target))
        elif kind in b"5D" or name.endswith(b"/"):
            yield Member(decoded_name(name), FOLDER)
        elif kind in b"S" or b"sparse" in extended:
            yield Member(decoded_name(name), UNSUPPORTED)
        extended = {}
    if len(data) < _BLOCK:
        raise _not_a_tar(path)
    if not ended:  # without its end marker, a tar that was cut between two members would look whole
        raise DataError(f"{path} ends too early, as an interrupted download does. Download or copy it again.")


def _size(header: bytes, extended_size: bytes | None) -> int:
    """Raises ValueError unless the header is valid."""
    # The low half of Adler-32 is one more than the sum of the bytes, and costs a tenth of `sum`.
    total = (zlib.adler32(header) & 0xFFFF) - 1 - sum(header[148:156]) + 8 * ord(" ")
    if (total - int(header[148:156].strip(b"\0 "), 8)) % _ADLER_MODULUS:
        raise ValueError
    field = header[124:136]
    size = (
        int(extended_size)
        if extended_size
        else int.from_bytes(field[1:])
        if field[0] == 0x80
        else int(field.strip(b"\0 ") or b"0", 8)
    )
    if size < 0:
        raise ValueError
    return size


def _name(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    if header[345] and header[257:263] == b"ustar\0":
        return header[345:500].partition(b"\0")[0] + b"/" + name
    return name


def _extended(kind: int, data: memoryview) -> dict[bytes, bytes]:
    """What a GNU or pax header says of the next member."""
    if len(data) > _MOST_EXTENDED_BYTES:
        raise ValueError
    text = data.tobytes()
    if kind in b"LK":
        return {b"path" if kind in b"L" else b"linkpath": text.partition(b"\0")[0]}
    extended: dict[bytes, bytes] = {}
    at = len(text) if kind in b"g" or not any(map(text.__contains__, _EXTENDED_KEYS)) else 0
    while at < len(text):
        space = text.index(b" ", at)
        end = at + int(text[at:space])
        if end <= space:
            raise ValueError
        key, _, value = text[space + 1 : end - 1].partition(b"=")
        if key.endswith(b"path") and b"\0" in value:  # no file has such a name, and lists of names are cut there
            raise ValueError
        extended[b"sparse" if key.startswith(b"GNU.sparse") else key], at = value, end
    return extended


def _not_a_tar(path: Path) -> DataError:
    if head(path).startswith(_ZSTANDARD):
        return DataError(f"{path} is compressed with Zstandard, which imfeed does not read. Run `zstd -d` on it.")
    return refusal(path, "a tar archive. Download or copy it again")
