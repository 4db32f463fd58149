"""Decodes text files in the one encoding that the user names. Nothing is guessed, and no byte is replaced."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO, cast

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Bytes
from imfeed.io.storage.mapped import MemoryFile

UTF8 = "utf-8"

_BOM = "\ufeff"
_UNDECODED = re.compile("[\udc80-\udcff]")


def checked_encoding(encoding: object) -> str:
    """The codec's standard name. None means UTF-8."""
    if not (encoding is None or isinstance(encoding, str)):
        raise TypeError(f"text_encoding must be the name of a codec, such as 'cp1252', but is {encoding!r}.")
    try:
        "a".encode(name := UTF8 if encoding is None else encoding)  # refuses codecs such as base64 too
    except (LookupError, ValueError):
        raise ValueError(f"text_encoding={encoding!r} is not a text codec, as 'cp1252' and 'utf-16' are.") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def decoded(content: bytes, name: object, encoding: str = UTF8) -> str:
    """The text without its byte order mark. `name` is how an error names the file."""
    try:
        return content.decode(encoding).removeprefix(_BOM)
    except UnicodeError as error:
        before = content[: getattr(error, "start", 0)].decode(encoding)
        line = len(re.findall("\r\n?|\n", before)) + 1
        raise DataError(not_text(f"line {line} of {name}", encoding)) from None


def decoded_lines(data: Bytes, name: object, encoding: str = UTF8) -> Iterator[str]:
    """The lines of a file of which only a part may be used, such as a table, without their ends.

    Bytes that do not decode are kept as lone surrogates. Call `check_decoded` on whatever is used.
    """
    try:
        with io.TextIOWrapper(cast(IO[bytes], MemoryFile(data)), encoding, "surrogateescape") as lines:
            for number, line in enumerate(lines):
                yield (line if number else line.removeprefix(_BOM)).removesuffix("\n")
    except UnicodeError:  # UTF-16 and the like have faults that cannot be kept
        decoded(data.tobytes(), name, encoding)
        raise DataError(not_text(f"line 1 of {name}", encoding)) from None


def is_decoded(text: str) -> bool:
    return text.isascii() or _UNDECODED.search(text) is None


def check_decoded(text: str, where: str, encoding: str = UTF8) -> None:
    if not is_decoded(text):
        raise DataError(not_text(where, encoding))


def not_text(where: str, encoding: str) -> str:
    return (
        f"The text in {where} is not {encoding.upper()}. "
        'Pass the encoding that the file was saved in, as in text_encoding="cp1252" or "utf-16".'
    )
