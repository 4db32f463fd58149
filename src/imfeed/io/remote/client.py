"""Looking at and fetching remote files, through fsspec."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from imfeed.core.errors import DataError, import_extra
from imfeed.core.home import atomic_write
from imfeed.io.file_names import has_image_suffix, suffix_of
from imfeed.io.remote import failures
from imfeed.io.remote.address import Address
from imfeed.io.remote.failures import Cancelled, attempted
from imfeed.io.remote.file_systems import file_system, time_limited
from imfeed.runtime.threads import Job, work_ahead

_VALIDATORS = ("ETag", "etag", "blob_id", "xet_hash", "Last-Modified")
_MARKUP_SUFFIXES = ("html", "htm", "xml", "svg", "md", "xmp")
_PAGE_STARTS = (b"<!doctype", b"<html", b"<head", b"<body", b"<?xml", b"<!--", b"<script", b"<meta", b"<title")
_FETCH_OPTIONS: dict[str, dict[str, int]] = {
    "s3": {},
    "gs": {"concurrency": 1},  # or else gcsfs retries each of its retries
    "hf": {"block_size": 0},  # or else the Hub's client asks for each 5 MB anew
}
_LOOKS_AGAIN = 3
_AT_ONCE = 8

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Remote:
    """What a server says of a file or a folder."""

    address: Address
    size: int | None = None
    tag: str = ""
    """Changes with the content, if the server tells."""
    is_folder: bool = False
    is_page: bool = False


class Client:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.is_patient = True
        """Whether a failed look is tried again. A failed fetch always is."""
        self._options, self._lock = options, threading.Lock()
        self._systems: dict[tuple[str, str, int], Any] = {}

    def look(self, address: Address) -> Remote:
        info = self._call(address, "info")
        found = _described(address, info)
        if not address.is_web:
            return replace(found, is_folder=info["type"] == "directory")
        kind = info.get("mimetype")
        is_folder = urlsplit(info["url"]).path[-1:] in ("/", "") and kind in ("text/html", None)
        # Servers that make a file on request may announce 0 bytes.
        return replace(found, size=found.size or None, is_folder=is_folder, is_page=kind == "text/html")

    def links(self, folder: Address) -> list[str]:
        """Those on a web server's index page, as whole URLs."""
        return [str(link) for link in self._call(folder, "ls", detail=False)]

    def objects(self, address: Address) -> list[Remote]:
        """The files in a store that match a glob, or that lie below a prefix."""
        found = self._call(address, "find" if address.wildcard_at is None else "glob", detail=True)
        return [
            _described(replace(address, path="/" + name.partition("/")[2]), info)
            for name, info in found.items()
            if info["type"] == "file" and not name.endswith("/")
        ]

    def fetch(self, file: Remote, path: Path, advance: Callable[[int], object], stop: threading.Event) -> None:
        """Write the whole file to `path`, in the version that `file` describes. Once `stop` is set, it may write none.

        Raises DataError if the server has another version by now, and Unreachable when the attempts are used up.
        """
        fetch = _FileFetch(self._system(file.address), file, advance, stop)
        with suppress(Cancelled):
            attempted(partial(fetch.attempt, path), file.address, failures.PAUSES, stop, lambda: fetch.furthest)

    def _call(self, address: Address, method: str, **arguments: Any) -> Any:
        system = self._system(address)

        def call() -> Any:
            with time_limited(address):
                return getattr(system, method)(address.target, **arguments)

        return attempted(call, address, failures.PAUSES[:_LOOKS_AGAIN] if self.is_patient else ())

    def _system(self, address: Address) -> Any:
        key = address.scheme, address.login, os.getpid()  # after a fork, the parent's would wait on a dead thread
        with self._lock:
            if key not in self._systems:
                self._systems[key] = file_system(address, self._options)
            return self._systems[key]


def concurrently(action: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """In order. The threads are daemons, so that Ctrl-C need not wait for a silent server."""
    tasks = [partial(action, item) for item in items]
    for results in work_ahead([Job(tasks, list)], _AT_ONCE if len(tasks) > 1 else 0, consumer_works=False):
        yield from results


def _described(address: Address, info: Mapping[str, Any]) -> Remote:
    tag = next((str(info[key]) for key in _VALIDATORS if info.get(key)), "")
    return Remote(address, None if info.get("size") is None else int(info["size"]), tag)


class _FileFetch:
    """The attempts to fetch one file."""

    def __init__(self, system: Any, file: Remote, advance: Callable[[int], object], stop: threading.Event) -> None:
        self._system, self._file, self._advance, self._stop = system, file, advance, stop
        self._received = self._longest_unframed = 0
        self._headers: Mapping[str, str] = {}
        self.furthest = 0

    def attempt(self, path: Path) -> None:
        address = self._file.address
        callback = import_extra("fsspec", "A URL").Callback(hooks={"progress": self._on_progress})
        options = {"raise_for_status": self._on_response} if address.is_web else _FETCH_OPTIONS[address.scheme]
        try:
            self._on_progress(None, 0)
            with time_limited(address), atomic_write(path) as target:
                self._system.get_file(address.target, target.name, callback=callback, **options)
                self._check(Path(target.name))
        except Exception:
            self._advance(-self._received)
            self._received = 0
            raise

    def _on_progress(self, _: int | None, received: int) -> None:
        if self._stop.is_set():
            raise Cancelled
        self._advance(received - self._received)
        self._received, self.furthest = received, max(self.furthest, received)

    async def _on_response(self, response: Any) -> None:
        self._headers = response.headers

    def _check(self, path: Path) -> None:
        file, size = self._file, path.stat().st_size
        _refuse_page(file, path)
        has_other_size = file.size not in (None, size)
        if has_other_size or self._may_be_other_version():
            self._check_version()
        if has_other_size:
            raise ConnectionError(f"{size:,} bytes came, where {file.size:,} were announced")
        is_framed = "Content-Length" in self._headers or "chunked" in self._headers.get("Transfer-Encoding", "").lower()
        if file.address.is_web and file.size is None and not is_framed:
            # Such a body ends as a broken connection does, so only a second one of its length shows it to be whole.
            longest, self._longest_unframed = self._longest_unframed, max(self._longest_unframed, size)
            if size != longest or not size:
                raise ConnectionError("the server announces no size, and no two transfers were of the same length")

    def _may_be_other_version(self) -> bool:
        """A store's client does not tell which version it fetched. To ask after each image would double the time."""
        file = self._file
        if file.address.is_web:
            return bool(file.tag) and _described(file.address, self._headers).tag != file.tag
        return bool(file.tag) and not has_image_suffix(file.address.path)

    def _check_version(self) -> None:
        file = self._file
        afresh = {"refresh": True, "expand_info": True} if file.address.scheme == "hf" else {}
        now = _described(file.address, self._system.info(file.address.target, **afresh))
        if (file.tag and now.tag and now.tag != file.tag) or (file.size and now.size and now.size != file.size):
            raise DataError(
                f"{file.address} was changed on the server after it was listed. Open it again with imfeed.load."
            )


def _refuse_page(file: Remote, path: Path) -> None:
    with path.open("rb") as content:
        start = content.read(512).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    name = file.address.local_name
    # A store returns what was put in it, so a bad image there is for on_error= to deal with.
    may_be_page = suffix_of(name) in _MARKUP_SUFFIXES or (has_image_suffix(name) and not file.address.is_web)
    if start.startswith(b"<" if file.is_page else _PAGE_STARTS) and not may_be_page:
        raise page_instead(file.address)


def page_instead(address: Address) -> DataError:
    return DataError(
        f"{address} is an HTML page, not data: an error, a login page or a preview. Use the direct link to the file."
    )
