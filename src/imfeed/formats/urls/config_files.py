"""Which remote files of a Hugging Face repository one config can do without, going by its card.

Other configs' images are left out only if the chosen one consists of image files, since a table may list any image.
With `format=`, and for `imfeed download`, the card is not consulted.
"""

import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from imfeed.core.errors import DataError
from imfeed.data.sources.file_blobs import FileGroup
from imfeed.formats.cards.card import CARD_NAME, CardConfig, configs_in
from imfeed.formats.cards.card_selection import chosen_config, files_of_config
from imfeed.formats.companions import companions_of
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Selection
from imfeed.formats.urls.split_files import is_shard
from imfeed.io.file_names import has_image_suffix, suffix_of
from imfeed.io.remote.remote_files import Listing


class ConfigShare(NamedTuple):
    unneeded: set[str]
    has_shards: bool
    """Whether the config's data is shards, rather than images."""


def card_in(listing: Listing) -> str | None:
    name = f"{listing.named[0]}/{CARD_NAME}"
    return name if listing.kind == "folder" and name in listing.files else None


class ConfigChoice(NamedTuple):
    """The user's options that tell how to read a card."""

    name: object
    encoding: str

    def share_of(self, listing: Listing, shown: str, card: Path) -> ConfigShare:
        """Raises what opening the whole repository would, if no config is settled on. Errors call the card `shown`."""
        try:
            configs = configs_in(card, self.encoding)
        except DataError as error:
            raise DataError(str(error).replace(str(card), shown)) from None
        if not (configs and (self.name is None or isinstance(self.name, str))):
            return ConfigShare(set(), False)
        root = Path(listing.named[0])
        top = _with_others(Folder.of_images(root, (Path(name).parts[len(root.parts) :] for name in listing.files)))
        files = {config.name: set(_names_in(top, config)) for config in configs}
        # Its warnings are given when the files are opened.
        config = chosen_config(
            configs, self.name, shown, lambda name: bool(files[name]), Selection([], "folder", root), lambda _: None
        )
        if config is None:
            return ConfigShare(set(), False)
        own = files[config.name]
        shards, images = set(filter(is_shard, own)), set(filter(has_image_suffix, own))
        of_others = set().union(*files.values()) - own
        if config.patterns and shards and len(shards) >= len(images):
            # All images stay, since a table may list them wherever they lie.
            rest = set(filter(is_shard, listing.files)) - own
            return ConfigShare(rest - _beside(shards, rest - of_others), True)
        return ConfigShare({name for name in of_others if is_shard(name) or (images and has_image_suffix(name))}, False)


def _beside(shards: set[str], unclaimed: set[str]) -> set[str]:
    """The shards' labels or class names, and the files like them that the card may have forgotten, to be warned of."""
    places = list(map(posixpath.split, shards))
    kinds = {(folder, suffix_of(name)) for folder, name in places}
    strays = {name for name in unclaimed if (posixpath.dirname(name), suffix_of(name)) in kinds}
    return strays | {f"{folder}/{each}" for folder, name in places for each in companions_of(name)}


def _with_others(folder: Folder) -> Folder:
    """The tree, whose files were all taken for images, with them sorted by their suffixes."""
    names = folder.images.sorted_names()
    return folder.holding(
        FileGroup.of(folder.path, list(filter(has_image_suffix, names))),
        {name: _with_others(each) for name, each in folder.folders.items()},
        [name for name in names if not has_image_suffix(name)],
    )


def _names_in(top: Folder, config: CardConfig) -> Iterable[str]:
    for files in files_of_config(top, config).values():
        yield from (file.as_posix() for file in files.others)
        for folder, group in files.images.items():
            yield from (f"{folder.path.as_posix()}/{name}" for name in group.sorted_names())
