"""Looking at and fetching remote files, through fsspec."""

import base64
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from imfeed.core.errors import DataError, import_extra
from imfeed.core.home import atomic_write
from imfeed.io.file_names import has_image_suffix, suffix_of
from imfeed.io.remote import failures
from imfeed.io.remote.address import Address
from imfeed.io.remote.failures import Cancelled, attempted

_PACKAGES = {"http": "aiohttp", "https": "aiohttp", "s3": "s3fs", "gs": "gcsfs", "hf": "huggingface_hub"}
_VALIDATORS = ("ETag", "etag", "blob_id", "xet_hash", "Last-Modified")
_MARKUP_SUFFIXES = ("html", "htm", "xml", "svg", "md", "xmp")
_PAGE_STARTS = (b"<!doctype", b"<html", b"<head", b"<body", b"<?xml", b"<!--", b"<script", b"<meta", b"<title")
_CONNECT_SECONDS, _SILENCE_SECONDS = 10, 60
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
        self._systems: dict[tuple[str, str], Any] = {}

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
        system = self._system(file.address)
        attempted(partial(_receive, system, file, path, advance, stop), file.address, failures.PAUSES)

    def _call(self, address: Address, method: str, **arguments: Any) -> Any:
        call = partial(getattr(self._system(address), method), address.target, **arguments)
        return attempted(call, address, failures.PAUSES if self.is_patient else ())

    def _system(self, address: Address) -> Any:
        key = address.scheme, address.login
        with self._lock:
            if key not in self._systems:
                fsspec = _import_packages(address.scheme)
                options = _web_options(address, self._options) if address.is_web else dict(self._options)
                if address.scheme == "s3":  # three layers of retries would take minutes to find that one is offline
                    given = {**fsspec.config.conf.get("s3", {}), **options}.get("config_kwargs", {})
                    options["config_kwargs"] = {"retries": {"total_max_attempts": 1}, **given}
                # A shared instance would answer from its memory of earlier listings.
                make = partial(fsspec.filesystem, address.scheme, **{**options, "skip_instance_cache": True})
                self._systems[key] = attempted(make, address, ())
                if address.scheme == "s3":
                    self._systems[key].retries = 1
            return self._systems[key]


def concurrently(action: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """In order. This pool's threads are daemons, so that Ctrl-C need not wait for a silent server."""
    from multiprocessing.pool import ThreadPool

    items = list(items)
    if len(items) < 2:
        yield from map(action, items)
        return
    with ThreadPool(min(_AT_ONCE, len(items))) as pool:
        yield from pool.imap(action, items)


def _import_packages(scheme: str) -> Any:
    try:
        import_extra(_PACKAGES[scheme], f"{scheme}://")
        return import_extra("fsspec", f"{scheme}://")
    except ModuleNotFoundError as error:
        if error.name not in ("fsspec", _PACKAGES[scheme]):
            raise
        message = f"Reading {scheme}:// needs {error.name}. Run: pip install fsspec {_PACKAGES[scheme]}"
        raise ModuleNotFoundError(message, name=error.name) from None


def _web_options(address: Address, given: Mapping[str, Any]) -> dict[str, Any]:
    # aiohttp's own limit is five minutes for a whole transfer.
    patience = import_extra("aiohttp", "http://").ClientTimeout(
        total=None, sock_connect=_CONNECT_SECONDS, sock_read=_SILENCE_SECONDS
    )
    headers = {"Accept-Encoding": "identity", "User-Agent": "imfeed"}
    if address.login:
        name, _, password = map(unquote, address.login.partition(":"))
        headers["Authorization"] = f"Basic {base64.b64encode(f'{name}:{password}'.encode()).decode()}"
    return {
        **given,
        "encoded": True,
        "simple_links": False,
        "headers": {**headers, **given.get("headers", {})},
        "client_kwargs": {"timeout": patience, "trust_env": True, **given.get("client_kwargs", {})},
    }


def _described(address: Address, info: Mapping[str, Any]) -> Remote:
    tag = next((str(info[key]) for key in _VALIDATORS if info.get(key)), "")
    return Remote(address, None if info.get("size") is None else int(info["size"]), tag)


def _receive(system: Any, file: Remote, path: Path, advance: Callable[[int], object], stop: threading.Event) -> None:
    received = 0

    def on_progress(_: int | None, value: int) -> None:
        nonlocal received
        if stop.is_set():
            raise Cancelled
        advance(value - received)
        received = value

    callback = import_extra("fsspec", "A URL").Callback(hooks={"progress": on_progress})
    # Left to itself, the Hub's client would ask for each 5 MB anew.
    streaming = {"block_size": 0} if file.address.scheme == "hf" else {}
    with suppress(Cancelled):
        try:
            with atomic_write(path) as target:
                system.get_file(file.address.target, target.name, callback=callback, **streaming)
                _check(file, Path(target.name))
        except Exception:
            advance(-received)
            raise


def _check(file: Remote, path: Path) -> None:
    with path.open("rb") as content:
        start = content.read(512).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    name = file.address.local_name
    # A store returns what was put in it, so a bad image there is for on_error= to deal with.
    may_be_page = suffix_of(name) in _MARKUP_SUFFIXES or (has_image_suffix(name) and not file.address.is_web)
    if start.startswith(b"<" if file.is_page else _PAGE_STARTS) and not may_be_page:
        raise page_instead(file.address)
    if file.size not in (None, size := path.stat().st_size):
        raise ConnectionError(f"{size:,} bytes came, where {file.size:,} were announced")


def page_instead(address: Address) -> DataError:
    return DataError(
        f"{address} is an HTML page, not data: an error, a login page or a preview. Use the direct link to the file."
    )
