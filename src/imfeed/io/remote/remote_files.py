"""From what the user wrote (a URL of a file or a folder, a glob, a brace pattern or a list) to remote files."""

import hashlib
import html
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal
from urllib.parse import unquote, urlsplit

from imfeed.core.errors import DataError, import_extra, warn
from imfeed.io.braces import expand
from imfeed.io.file_names import is_hidden, suffix_of
from imfeed.io.remote.address import Address
from imfeed.io.remote.client import Client, Remote, concurrently, page_instead

_Kind = Literal["file", "folder", "glob", "braces", "list"]
_DEEPEST = 8


@dataclass(frozen=True)
class Listing:
    kind: _Kind
    named: list[str]
    """The local names of what is to be opened: the file, the folder or the glob, or else each file in order."""
    files: dict[str, tuple[int | None, str]]
    """For each local name, the size and the tag."""


def list_files(
    client: Client, addresses: Sequence[Address], companions_of: Callable[[str], list[str]], *, is_list: bool
) -> tuple[Listing, dict[str, Remote]]:
    """`companions_of` names the files that may lie beside a named one, and are wanted with it."""
    first = addresses[0]
    expanded = list(addresses) if is_list else [replace(first, path=path) for path in expand(first.path)]
    kind: _Kind
    if is_list or expanded != [first]:
        groups = concurrently(partial(_files_named, client, may_glob=not is_list), expanded)
        kind, found = "list" if is_list else "braces", [file for group in groups for file in group]
    elif first.wildcard_at is not None:
        kind, found = "glob", _matches(client, first)
    elif (top := client.look(first)).is_folder:
        kind, found = "folder", _below(client, first)
    else:
        kind, found = "file", [_as_file(top)]
    files: dict[str, Remote] = {}
    names = [_place(file, files) for file in found]
    for file in () if kind == "folder" else _companions(client, found, companions_of):
        _place(file, files)
    # Some tools mark a folder in a store with an empty object of its name.
    for name in {posixpath.dirname(name) for name in files} & files.keys():
        if files.pop(name).size:
            raise DataError(f"{first} has both a file and a folder {name}. Name the files to read.")
    named = [first.local_name] if kind in ("folder", "glob") else names
    return Listing(kind, named, {name: (file.size, file.tag) for name, file in files.items()}), files


def _place(file: Remote, files: dict[str, Remote]) -> str:
    """Files that would get one name, such as those whose URLs differ only in their query, get a folder each."""
    name = file.address.local_name + "/download" * ("/" not in file.address.local_name)
    if files.setdefault(name, file).address.identity != file.address.identity:
        if not file.address.is_web and files[name].address.scheme == file.address.scheme:
            raise DataError(f"{file.address} and {files[name].address} would be one file here. Name the files to read.")
        name = f"{hashlib.sha256(file.address.identity.encode()).hexdigest()[:16]}/{name}"
        files[name] = file
    return name


def _as_file(found: Remote) -> Remote:
    if found.is_folder:
        raise ValueError(f"{found.address} is not a file. To join folders, load each and use imfeed.concat.")
    if suffix_of(found.address.path) in ("html", "htm"):
        raise page_instead(found.address)
    return found


def _files_named(client: Client, address: Address, *, may_glob: bool) -> list[Remote]:
    is_glob = may_glob and address.wildcard_at is not None
    return _matches(client, address) if is_glob else [_as_file(client.look(address))]


def _below(client: Client, folder: Address) -> list[Remote]:
    if folder.is_web:
        found = list(concurrently(client.look, _linked(client, folder, _DEEPEST + 1)))
    else:
        found = _visible(client.objects(folder), folder.path)
    if not found and folder.is_web:
        raise DataError(f"{folder} is an HTML page that lists no files. Name them, in a list or with braces.")
    if not found:
        raise FileNotFoundError(f"There are no files under {folder}.")
    return found


def _matches(client: Client, pattern: Address) -> list[Remote]:
    top = replace(pattern, path=pattern.path[: pattern.wildcard_at].rpartition("/")[0])
    if pattern.is_web:
        depth = _DEEPEST + 1 if "**" in pattern.path else pattern.path[len(top.path) :].count("/")
        wanted = re.compile(import_extra("fsspec.utils", "A URL").glob_translate(unquote(pattern.path)))
        try:
            linked = _linked(client, top, depth)
        except (FileNotFoundError, PermissionError) as error:
            raise type(error)(f"{error} A glob needs an index page there. Use braces, or a list.") from None
        found = list(concurrently(client.look, (each for each in linked if wanted.match(unquote(each.path)))))
    else:
        found = _visible(client.objects(pattern), top.path)
    if not found:
        raise FileNotFoundError(f"No file matches {pattern}.")
    return sorted(found, key=lambda file: file.address.local_name)


def _visible(files: list[Remote], top: str) -> list[Remote]:
    if climbing := [file.address for file in files if ".." in file.address.path.split("/")]:
        warn(f"{climbing[0]} is left out, since no file can have .. in its path.")
    depth = top.rstrip("/").count("/") + 1
    return [file for file in files if not any(map(is_hidden, file.address.path.split("/")[depth:]))]


def _linked(client: Client, top: Address, depth: int) -> list[Address]:
    """The files that a web server's index pages lead to. Links that sort, go up or go elsewhere are not followed."""
    files: list[Address] = []
    folders = [replace(top, path=top.path.rstrip("/") + "/")]
    for level in range(depth):
        if folders and level == _DEEPEST:
            raise DataError(f"The index pages under {top} go over {_DEEPEST} folders deep. Name the files to read.")
        entries = [entry for found in concurrently(partial(_entries, client), folders) for entry in found]
        files += [entry for entry in entries if not entry.path.endswith("/")]
        folders = [entry for entry in entries if entry.path.endswith("/")]
    return files


def _entries(client: Client, folder: Address) -> list[Address]:
    entries = {}
    for link in client.links(folder):
        # fsspec joins a relative link to the page's whole URL, query and all.
        if link.startswith(base := folder.target.rstrip("/") + "/"):
            written = html.unescape(link.removeprefix(base)).removeprefix("./")
            name = unquote(written.removesuffix("/"))
            is_plain = name and not re.search(r"[/\\]", name) and urlsplit(written).path == written
            if is_plain and not is_hidden(name) and suffix_of(name) not in ("html", "htm"):
                entries[name] = replace(folder, path=folder.path + written)
    return [entries[name] for name in sorted(entries)]


def _companions(client: Client, files: list[Remote], companions_of: Callable[[str], list[str]]) -> list[Remote]:
    def look(address: Address) -> Remote | None:
        try:
            found = client.look(address)
        except (FileNotFoundError, PermissionError):  # without the right to list, S3 refuses what it lacks
            return None
        return None if found.is_folder or found.is_page else found

    guesses = dict.fromkeys(
        replace(file.address, path=f"{posixpath.dirname(file.address.path).rstrip('/')}/{name}")
        for file in files
        for name in companions_of(posixpath.basename(file.address.path))
    )
    named = {file.address.local_name for file in files}
    return list(filter(None, concurrently(look, (each for each in guesses if each.local_name not in named))))
