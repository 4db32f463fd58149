"""Gives each image of a split its one partner for a field, or else a problem that names the files."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.formats.targets.pairing.links import LISTED, NOUNS, Link


class Partners:
    """The files of one field, for all splits. `links` must not be empty."""

    def __init__(self, name: str, links: Sequence[Link]) -> None:
        self._name = name
        self._by_image: dict[str, list[str]] = {}
        for link in links:
            for image, partner in link.pairs:
                self._by_image.setdefault(link.images.path(image), []).append(link.partners.path(partner))
        self._claims = Counter(path for own in self._by_image.values() for path in own)
        self._shared = {link.partners.path(name) for link in links if link.way == LISTED for _, name in link.pairs}
        """A list may give several images one partner."""
        self._ids = {path: at for at, path in enumerate(sorted(self._claims))}
        digest = hashlib.sha256(os.fsencode("\0".join(self._ids))).hexdigest()
        self.blobs = ListedFiles(self._ids, f"{links[0].partners.path()} and other files ({digest[:8]})")

    def of(self, images: Sequence[str]) -> tuple[Integers, dict[int, str]] | None:
        """Each image's place in `blobs`, and the problems. None if none of the images has a partner."""
        found = [self._by_image.get(image, []) for image in images]
        if not any(found):
            return None
        problems = {
            at: self._problem(images[at], own)
            for at, own in enumerate(found)
            if len(own) != 1 or (self._claims[own[0]] > 1 and own[0] not in self._shared)
        }
        return np.array([self._ids[own[0]] if own else 0 for own in found], np.int64), problems

    def _problem(self, image: str, partners: list[str]) -> str:
        noun = NOUNS[self._name]
        if not partners:
            return f'{image} has no {noun}. Restore that or remove the image, or pass on_error="skip" to load.'
        if len(partners) > 1:
            return (
                f"{image} has {len(partners)} {noun}s, such as {partners[0]} and {partners[1]}. Merge or remove them, "
                f'or name the folder or the word of one kind, in pairs={{"{self._name}": ...}}.'
            )
        return f"{partners[0]} may be the {noun} of {image}, but also of another image. Give them different names."
