"""The remote files that a streamed source names, and its manifest. With a manifest, no shard is asked after."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from imfeed.core.errors import DataError
from imfeed.formats.format import Selection
from imfeed.formats.streaming.manifest import MANIFEST_NAME, Manifest, ShardEntry
from imfeed.formats.streaming.shard_names import format_by_name
from imfeed.io.remote.address import Address
from imfeed.io.remote.client import Client, Remote
from imfeed.io.remote.failures import Unreachable
from imfeed.io.remote.remote_files import list_files


class ShardClient(Client):
    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self.known_sizes: dict[str, int] = {}
        """By local name: the files that need no look."""

    def __reduce__(self) -> tuple[Any, ...]:
        return ShardClient, (self._options,)

    def look(self, address: Address) -> Remote:
        size = self.known_sizes.get(address.local_name)
        return super().look(address) if size is None else Remote(address, size)

    def read(self, address: Address, start: int | None = None, end: int | None = None) -> bytes:
        """A web server may send the whole file all the same."""
        return bytes(self._call(address, "cat_file", start=start, end=end))

    def description(self, address: Address) -> bytes | None:
        """A small file that may not be there. Servers have many ways to say so."""
        try:
            content = self.read(address)
        except Unreachable:
            raise
        except (OSError, ValueError):
            return None
        return None if content.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")) else content


@dataclass(frozen=True)
class ShardListing:
    root: Address
    """The folder that holds all the files."""
    origin: Literal["file", "list", "glob", "folder"]
    is_named: bool
    files: dict[str, Remote]
    """By path from the root, in order."""
    manifest: Manifest | None
    """With paths from the root too."""

    def pointed(self, skip_errors: bool) -> Selection:
        """Its root stands for the URL, and is no place on this machine."""
        return Selection([], self.origin, Path("/", self.root.local_name), skip_errors, is_named=self.is_named)

    @contextmanager
    def errors_by_url(self) -> Iterator[None]:
        """Puts the URL where an error names the root of `pointed`."""
        try:
            yield
        except (DataError, ValueError) as error:
            url = str(self.root).removesuffix("?...").rstrip("/")
            error.args = (str(error).replace(str(self.pointed(skip_errors=False).root), url),)
            raise

    def entry(self, name: str) -> ShardEntry | None:
        return self.manifest.shards.get(name) if self.manifest else None


def beside(file: Address, name: str) -> Address:
    return below(replace(file, path=posixpath.dirname(file.path)), name)


def below(folder: Address, name: str) -> Address:
    return replace(folder, path=f"{folder.path.rstrip('/')}/{quote(name) if folder.is_web else name}")


def list_shards(
    client: ShardClient, addresses: Sequence[Address], *, is_list: bool, heeds_manifest: bool
) -> ShardListing:
    first = addresses[0]
    names_manifest = not is_list and posixpath.basename(first.path) == MANIFEST_NAME
    root = _root_of(addresses, is_file=is_list or names_manifest)
    manifest = None
    if names_manifest:
        manifest = Manifest.from_bytes(client.read(first), first)
    elif heeds_manifest:
        manifest = _manifest_near(client, root)
    prefix, entries = f"{root.local_name}/", manifest.shards if manifest else {}
    declared = {name: Remote(below(root, name), entry.size) for name, entry in entries.items()}
    client.known_sizes = {prefix + name: entry.size for name, entry in entries.items()}
    try:
        if names_manifest:
            return ShardListing(root, "folder", False, declared, manifest)
        listing, found = list_files(client, addresses, lambda _: [], is_list=is_list)
    except (FileNotFoundError, PermissionError, DataError):
        if is_list or not declared or first.path.rstrip("/") != root.path:
            raise
        return ShardListing(root, "folder", False, declared, manifest)  # the folder may not be listed
    finally:
        client.known_sizes = {}
    if listing.kind == "file":
        root = replace(root, path=posixpath.dirname(first.path))
    is_named = listing.kind in ("file", "list", "braces")
    names = listing.named if is_named else sorted(found)
    files = {name.removeprefix(f"{root.local_name}/"): found[name] for name in names}
    if len(files) < len(names):
        raise ValueError(f"{found[max(names, key=names.count)].address} is named twice, but a shard is streamed once.")
    return ShardListing(root, "glob" if listing.kind == "braces" else listing.kind, is_named, files, manifest)


def _root_of(addresses: Sequence[Address], *, is_file: bool) -> Address:
    folders = []
    for address in addresses:
        fixed, *rest = re.split(r"[{*?\[]", address.path, maxsplit=1)
        folders.append(posixpath.dirname(fixed) if rest or is_file or format_by_name(fixed) else fixed)
    return replace(addresses[0], path=posixpath.commonpath([folder or "/" for folder in folders]).rstrip("/"))


def _manifest_near(client: ShardClient, root: Address) -> Manifest | None:
    """That in the folder, or else in the one above, since each split may have a folder of its own."""
    if content := client.description(address := below(root, MANIFEST_NAME)):
        return Manifest.from_bytes(content, address)
    if root.path and (content := client.description(address := beside(root, MANIFEST_NAME))):
        with suppress(DataError):  # it may be about other data
            above, prefix = Manifest.from_bytes(content, address), f"{posixpath.basename(root.local_name)}/"
            own = {name.removeprefix(prefix): entry for name, entry in above.shards.items() if name.startswith(prefix)}
            return replace(above, shards=own) if own else None
    return None
