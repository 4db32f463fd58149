"""The local copy of a remote source.

A file under `files` that has its full size is the version that `record.json` lists. New versions arrive in `incoming`,
and take the place of the old ones only when all are there, so a failed or killed update leaves a valid copy.

Versions are told by size and ETag, or else by modification time, which takes a request for each file of a web folder.
A web file or single image that changes during its transfer, and keeps its size, is found out by the next update.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from imfeed.core.home import atomic_write, exclusive, home
from imfeed.core.progress import progress
from imfeed.io.file_names import has_image_suffix
from imfeed.io.remote.address import Address
from imfeed.io.remote.client import Client, Remote, concurrently
from imfeed.io.remote.failures import is_in_home, not_kept
from imfeed.io.remote.remote_files import Listing
from imfeed.io.storage.inventory import Item
from imfeed.io.storage.machines import is_idle, is_used_elsewhere
from imfeed.io.storage.mapping import is_open_elsewhere

_VERSION = 1
_ENDPOINT_VARIABLES = {
    "s3": ("FSSPEC_S3_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    "gs": ("STORAGE_EMULATOR_HOST",),
    "hf": ("HF_ENDPOINT",),
}


class Copy:
    def __init__(self, folder: Path) -> None:
        self.folder, self.files = folder, folder / "files"
        self._lock = folder.with_name(f".{folder.name}.lock")

    @classmethod
    def of(cls, addresses: Sequence[Address], is_list: bool, options: Mapping[str, Any]) -> "Copy":
        return cls(home() / "remote" / source_key(addresses, is_list, options))

    def listing(self) -> Listing | None:
        """What the server held when it was last asked."""
        try:
            record = self._record()
            files = {name: (size, tag) for name, (size, tag) in record["files"].items()}
            return Listing(record["kind"], record["named"], files)
        except (KeyError, TypeError, ValueError, AttributeError):
            return None

    def lacks(self, listing: Listing, names: Collection[str]) -> list[str]:
        """Those of the names that are not here in the listing's version."""
        known = last.files if (last := self.listing()) else {}
        return [
            name
            for name in names
            if known.get(name) != listing.files[name] or not _is_whole(self.files / name, listing.files[name][0])
        ]

    def update(self, subject: str, listing: Listing, needed: Mapping[str, Remote], client: Client) -> None:
        if self.listing() == listing and not self.lacks(listing, needed):
            return
        try:
            with exclusive(self._lock):
                self._update(subject, listing, needed, client)
        except OSError as error:
            if is_open_elsewhere(error):
                raise OSError(
                    f"{subject} has changed, but its copy cannot be replaced while {error.filename} is open. "
                    "End the programs that read it, or pass download=False."
                ) from None
            if is_in_home(error):
                raise not_kept(subject, error) from None
            raise

    def _update(self, subject: str, listing: Listing, needed: Mapping[str, Remote], client: Client) -> None:
        incoming = self.folder / "incoming"
        arrivals = {name: incoming / _short_hash((name, listing.files[name])) for name in self.lacks(listing, needed)}
        for left in incoming.glob(".*.partial"):
            left.unlink(missing_ok=True)
        awaited = [(_in_any_version(needed[name]), path) for name, path in arrivals.items() if not path.exists()]
        _fetch_all(subject, awaited, client)
        self._remove_outdated(listing)
        self._write_record(subject, listing)
        for name, path in arrivals.items():
            (self.files / name).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self.files / name)
        shutil.rmtree(incoming, ignore_errors=True)

    def doubt(self, subject: str) -> None:
        """Have the next update fetch again the files that came with no size to check. Until then they stay."""
        with suppress(OSError), exclusive(self._lock, patience=0):
            if last := self.listing():
                unsized = {name: (None, "doubted") for name, (size, _) in last.files.items() if size is None}
                if unsized:
                    self._write_record(subject, replace(last, files={**last.files, **unsized}))

    def _write_record(self, subject: str, listing: Listing) -> None:
        with atomic_write(self.folder / "record.json") as file:
            file.write(json.dumps({"subject": subject, **vars(listing)}).encode())

    def as_item(self) -> Item:
        subject = str(self._record().get("subject", "unfinished or damaged"))
        size = sum(_size(Path(folder, name)) or 0 for folder, _, names in os.walk(self.folder) for name in names)
        return Item(self.folder, "remote", subject, size, self._lock)

    def _remove_outdated(self, listing: Listing) -> None:
        if (last := self.listing()) is None:
            shutil.rmtree(self.files, ignore_errors=True)
            return
        # Another machine's maps survive a rename, but not a deletion.
        retired, is_shared = self.folder / "retired", is_used_elsewhere(self.folder)
        for earlier in retired.glob("*"):
            if not is_shared or is_idle(earlier):
                shutil.rmtree(earlier, ignore_errors=True)
        retired /= secrets.token_hex(8)
        for name in (name for name, version in last.files.items() if listing.files.get(name) != version):
            if is_shared and (self.files / name).exists():
                retired.mkdir(parents=True, exist_ok=True)
                (self.files / name).rename(retired / _short_hash(name))
            (self.files / name).unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs((self.files / name).parent)

    def _record(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / "record.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}


def source_key(addresses: Sequence[Address], is_list: bool, options: Mapping[str, Any]) -> str:
    """What the folders under IMFEED_HOME know a remote source by."""
    return _short_hash((_VERSION, is_list, [(each.identity, _endpoint(each, options)) for each in addresses]))


def copies() -> list[Item]:
    """IMFEED_HOME may be a folder with other things in it, so only folders named as copies count."""
    folders = sorted(home().glob("remote/*/"))
    return [Copy(folder).as_item() for folder in folders if re.fullmatch("[0-9a-f]{24}", folder.name)]


def _in_any_version(file: Remote) -> Remote:
    """Web mirrors tag one file differently, and some scripts each answer. The next look finds a true change."""
    return replace(file, tag="") if file.address.is_web else file


def _fetch_all(subject: str, files: list[tuple[Remote, Path]], client: Client) -> None:
    sizes = [file.size for file, _ in files]
    stop = threading.Event()
    with progress(f"Fetching {subject[-40:]}", None if None in sizes else sum(filter(None, sizes)), "B") as advance:
        try:
            list(concurrently(lambda each: client.fetch(each[0], each[1], advance, stop), files))
        finally:
            stop.set()


def _endpoint(address: Address, options: Mapping[str, Any]) -> str:
    """One bucket's name means different data on different servers."""
    if address.is_web:
        return repr(options.get("params"))
    given = (options.get("endpoint_url"), options.get("endpoint"), options.get("client_kwargs", {}).get("endpoint_url"))
    return str(next(filter(None, (*given, *map(os.environ.get, _ENDPOINT_VARIABLES[address.scheme]))), ""))


def _is_whole(path: Path, size: int | None) -> bool:
    if size is not None:
        return _size(path) == size
    # Copies made by earlier versions have empty files in place of the images that were not fetched.
    return bool(_size(path)) if has_image_suffix(path.name) else path.is_file()


def _size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None


def _short_hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]
