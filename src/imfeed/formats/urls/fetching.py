"""Opens a source that has URLs in it."""

import logging
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from imfeed.core.errors import DataError
from imfeed.core.printing import and_more
from imfeed.data.sources.encoded import EncodedSource
from imfeed.formats.cards.card import CARD_NAME
from imfeed.formats.companions import companions_of
from imfeed.formats.detect.opening import format_at, open_path
from imfeed.formats.detect.selecting import select
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import AllSplitsNeeded, Openers, Selection
from imfeed.formats.tables.table import NoImages
from imfeed.formats.urls.config_files import ConfigChoice, ConfigShare, card_in
from imfeed.formats.urls.split_files import of_other_splits, root_of
from imfeed.io.file_names import has_image_suffix
from imfeed.io.remote.address import Address
from imfeed.io.remote.client import Client, Remote
from imfeed.io.remote.copies import Copy
from imfeed.io.remote.failures import Unreachable
from imfeed.io.remote.remote_files import Listing, list_files
from imfeed.io.storage.machines import mark_used
from imfeed.io.text import checked_encoding


class RemoteData:
    def __init__(self, urls: str | Sequence[str], download: bool, storage_options: Mapping[str, Any] | None) -> None:
        if not isinstance(storage_options, Mapping | None):
            raise TypeError(f"storage_options must be a dict, but is a {type(storage_options).__name__}.")
        self._is_list, self._download = not isinstance(urls, str), download
        self._addresses = list(map(Address.of, [urls] if isinstance(urls, str) else urls))
        self._client = Client(storage_options or {})
        self._copy = Copy.of(self._addresses, self._is_list, storage_options or {})
        self.folder = self._copy.files
        self.subject = f"{self._addresses[0]}{and_more(len(self._addresses) - 1)}"
        self._found: tuple[Listing, dict[str, Remote]] | None = None
        self._config: ConfigChoice | None = None
        self._share = ConfigShare(set(), False)

    def openers(self, split: str | None, format: str | None, options: dict[str, Any], skip_errors: bool) -> Openers:
        explained = partial(_opening, self.subject, self._copy, format)
        if format is None:  # a format that the user chooses may read other files than the card names
            self._config = ConfigChoice(options.get("config_name"), checked_encoding(options.get("text_encoding")))
        opened = partial(open_path, format_name=format, options=options, skip_errors=skip_errors, accounts=True)
        openers: Openers = explained(partial(self._openers, split, opened))
        return {name: partial(explained, opener) for name, opener in openers.items()}

    def _openers(self, split: str | None, opened: Callable[[Selection], Openers]) -> Openers:
        listing, absent = self.fetch(split)
        if split is not None and absent - self._unneeded(listing, None):
            with suppress(AllSplitsNeeded):
                openers = opened(replace(self._selection(listing, absent), is_partial=True))
                source = openers[split]() if split in openers else None
                if source is not None and not (isinstance(source, EncodedSource) and source.depends_on_other_splits()):
                    return {split: lambda: source}
            listing, absent = self.fetch(None)
        return opened(self._selection(listing, absent))

    def paths(self) -> list[Path]:
        """Fetch everything, and give the local file or folder for each that was named."""
        return [self.folder / name for name in self.fetch(None)[0].named]

    def fetch(self, split: str | None) -> tuple[Listing, set[str]]:
        """The listing, and those of its files that are not here because the split does not need them."""
        last = self._copy.listing()
        if last and not self._found:
            self._read_card(last, {})
        lacking = self._copy.lacks(last, last.files.keys() - self._unneeded(last, split)) if last else None
        usable = last if lacking == [] else None
        if not self._download and not usable:
            what = f"The copy of {self.subject} lacks {lacking[0]}" if lacking else f"{self.subject} was never fetched"
            raise FileNotFoundError(f"{what}, and download=False.")
        if self._download and (found := self._look(has_copy=usable is not None)):
            listing, files = found
            self._read_card(listing, files)
            needed = {name: files[name] for name in sorted(files.keys() - self._unneeded(listing, split))}
            self._copy.update(self.subject, listing, needed, self._client)
        else:
            assert usable
            listing = usable
        mark_used(self._copy.folder)
        return listing, set(self._copy.lacks(listing, self._unneeded(listing, split)))

    def _read_card(self, listing: Listing, files: Mapping[str, Remote]) -> None:
        """With the server's `files`, refuse what the card does not settle, before any data is fetched.

        Without them the copy's card is read, and its faults are left for later, since the server may have a newer one.
        """
        self._share = ConfigShare(set(), False)
        if self._config is None or (name := card_in(listing)) is None:
            return
        share = partial(self._config.share_of, listing, f"{self.subject.rstrip('/')}/{CARD_NAME}")
        if not files:
            with suppress(DataError, ValueError):
                self._share = share(self.folder / name)
        elif not self._copy.lacks(listing, [name]):
            self._share = share(self.folder / name)
        else:
            with tempfile.TemporaryDirectory() as folder:  # the copy takes new files only all at once
                self._client.fetch(files[name], card := Path(folder, CARD_NAME), lambda _: None, threading.Event())
                self._share = share(card)

    def _unneeded(self, listing: Listing, split: str | None) -> set[str]:
        others, has_shards = self._share
        rest = replace(listing, files={name: each for name, each in listing.files.items() if name not in others})
        return (others & listing.files.keys()) | of_other_splits(rest, split, are_shards_declared=has_shards)

    def _look(self, *, has_copy: bool) -> tuple[Listing, dict[str, Remote]] | None:
        """Returns None when the server is unreachable and the cached copy is used."""
        self._client.is_patient = not has_copy
        try:
            self._found = self._found or list_files(self._client, self._addresses, companions_of, is_list=self._is_list)
        except OSError as error:
            if not has_copy:
                raise
            if not isinstance(error, Unreachable):
                raise type(error)(f"{error} To use the copy that was fetched before, pass download=False.") from None
            logging.getLogger("imfeed").warning("%s Using the copy that was fetched before.", error)
        return self._found

    def _selection(self, listing: Listing, absent: set[str]) -> Selection:
        """Absent images are in it by name, so that splits and classes come out as if all were here."""
        top = self.folder
        images = {top / name for name in absent if has_image_suffix(name)}
        if listing.kind == "list":
            return select([top / name for name in listing.named])
        if listing.kind == "braces":
            files = [top / name for name in listing.named if name not in absent or top / name in images]
            return Selection(files, "glob", top / root_of(listing), is_named=True)
        selection = select(top / listing.named[0])
        if images and selection.folder:
            depth = len(selection.root.parts)
            selection.folder.add(Folder.of_images(selection.root, (image.parts[depth:] for image in images)))
        elif images:
            selection = replace(selection, files=sorted({*selection.files, *images}, key=str))
        return selection


def _opening(subject: str, copy: Copy, format: str | None, action: Callable[[], Any]) -> Any:
    try:
        return action()
    except NoImages:  # the table's own message would have the user put images into the copy
        listing = copy.listing()
        if listing is None or listing.kind == "folder" or any(map(has_image_suffix, listing.files)):
            raise
        format = format or format_at(copy.files / next(iter(listing.files))) or "csv"
        raise NoImages(
            f"{subject} holds no pixels, and images that a table only lists are not fetched with it. "
            f'Give the URL of the folder that holds both, with format="{format}".'
        ) from None
    except DataError:
        copy.doubt(subject)
        raise
