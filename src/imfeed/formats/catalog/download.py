"""Downloads that are verified before they get their final name, and that several processes can start at once."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from imfeed.core.errors import DataError
from imfeed.core.home import atomic_write, exclusive, home, remove_partials
from imfeed.core.progress import progress
from imfeed.formats.catalog.entries import CatalogEntry, Download
from imfeed.formats.catalog.places import download_folder

_TIMEOUT_SECONDS = 30
_ABANDONED_SECONDS = 3600
_CHUNK = 1 << 16
_MOST_OF_UNKNOWN_SIZE = 1 << 30


class _MirrorError(Exception):
    """One mirror did not deliver the file."""


def mirrors_of(entry: CatalogEntry) -> list[str]:
    """IMFEED_MIRROR replaces the public hosts. It lists URLs, separated by spaces, that serve `<name>/<file>`."""
    chosen = os.environ.get("IMFEED_MIRROR", "").split()
    name = entry.name.removesuffix(f"-{entry.variant}")  # the variants share one archive
    return [f"{base.rstrip('/')}/{name}/" for base in chosen] or list(entry.mirrors)


def is_official(path: Path, wanted: Download) -> bool:
    if not path.is_file():
        return False
    if wanted.is_valid:
        return path.stat().st_size == wanted.size and wanted.is_valid(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == wanted.sha256


def fetch_split(entry: CatalogEntry, split: str, root: Path | None, *, download: bool) -> list[Path]:
    """The split's official files. If they cannot be had, the error tells how to get them by hand."""
    folder = download_folder(entry, root)
    try:
        if not download:
            what = f"copy of {entry.name}'s {split} split" if len(entry.splits) > 1 else f"valid copy of {entry.name}"
            raise FileNotFoundError(f"No {what} was found, and download=False.")
        return [fetch(entry, wanted, folder) for wanted in entry.splits[split]]
    except FileNotFoundError as error:
        splits = [each for each in entry.splits if each == split or each not in entry.on_demand]
        names = dict.fromkeys(wanted.name for each in splits for wanted in entry.splits[each])
        raise FileNotFoundError(
            f"{error}\nGet {', '.join(names)} from {mirrors_of(entry)[0]} and put "
            f"{'them' if len(names) > 1 else 'it'} in {folder}, or pass root= with a folder that holds a copy."
        ) from None


def fetch(entry: CatalogEntry, wanted: Download, folder: Path) -> Path:
    path = folder / wanted.name
    lock = home() / "locks" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:24]
    with ExitStack() as stack:
        # Without the lock the download may be done twice, but the file is still written atomically.
        try:
            stack.enter_context(exclusive(lock))
            remove_partials(path)
        except OSError:
            remove_partials(path, _ABANDONED_SECONDS)
        if is_official(path, wanted):
            return path
        if path.exists() and not path.is_relative_to(home()):
            raise DataError(
                f"{path} is not the official file of {entry.name}. imfeed will not overwrite it: move it away."
            )
        failures = []
        for mirror in mirrors_of(entry):
            try:
                with atomic_write(path) as file:
                    _receive(mirror + wanted.name, wanted, file)
                return path
            except _MirrorError as failure:
                failures.append(f"\n  {mirror}{wanted.name}: {failure}")
            except OSError as error:
                remedy = "Set IMFEED_HOME to, or pass as root=," if path.is_relative_to(home()) else "Pass as root="
                raise OSError(
                    error.errno,
                    f"{path} cannot be written ({error.strerror}). {remedy} a writable folder with enough space.",
                ) from error
    raise FileNotFoundError(f"{wanted.name} could not be downloaded:{''.join(failures)}")


def _receive(url: str, wanted: Download, file: BinaryIO) -> None:
    size, start = 0, b""
    most = wanted.size or _MOST_OF_UNKNOWN_SIZE
    with progress(f"Downloading {wanted.name}", wanted.size, "B") as advance:
        for chunk in _chunks(url):
            start, size = start or chunk, size + len(chunk)
            if size > most:
                break
            file.write(chunk)
            advance(len(chunk))
    file.flush()
    if size > most or not is_official(Path(file.name), wanted):
        if start.lstrip().startswith(b"<"):
            raise _MirrorError("it sent an HTML page instead")
        if wanted.size and size < wanted.size:
            raise _MirrorError(f"it stopped after {size:,} of {wanted.size:,} bytes")
        raise _MirrorError(f"its {'size or structure' if wanted.is_valid else 'SHA-256'} is not the official one")


def _chunks(url: str) -> Iterator[bytes]:
    import http.client
    import urllib.error
    import urllib.request

    try:
        request = urllib.request.Request(url, headers={"User-Agent": "imfeed"})
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            while chunk := response.read(_CHUNK):
                yield chunk
    except urllib.error.HTTPError as error:
        error.close()
        raise _MirrorError(f"HTTP {error.code} {error.reason}") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise _MirrorError(str(getattr(error, "reason", error))) from None
