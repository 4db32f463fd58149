"""Opens a data set by name: from a copy that is already here, or else from a download.

`svhn`, `stl10`, `qmnist` and EMNIST's names mean a path if a folder of that name holds other data, and `shape-scenes`
does wherever such a path exists. A copy of MNIST or a look-alike with unknown labels is used only from `root` or a
folder of its name, with a warning. A copy of another set is used with a warning if it lacks the official number of
images. A download never overwrites a file of the user's.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from imfeed.core.errors import DataError, warn
from imfeed.data.sources.source import Source
from imfeed.data.split_names import canonical
from imfeed.formats.arrays import lookalikes
from imfeed.formats.catalog.download import fetch_split, is_official
from imfeed.formats.catalog.entries import CatalogEntry
from imfeed.formats.catalog.places import own_files, places
from imfeed.formats.detect.opening import open_path
from imfeed.formats.format import Openers

_LABEL_OPTIONS = ("classes", "label_type")


@dataclass(frozen=True)
class NamedData:
    entry: CatalogEntry
    root: Path | None
    download: bool
    options: dict[str, Any]
    _found: dict[str, tuple[Source, Path]] = field(default_factory=dict)
    _opened_at: dict[str, Path] = field(default_factory=dict)

    def openers(self, wanted: str | None) -> Openers:
        """Where no split has a copy, download or fail now, and not in the middle of the user's program."""
        splits = self.usual_splits() if wanted is None else [*{canonical(wanted)} & {*self.entry.splits}]
        for split in reversed(splits):  # the test split is the cheaper one to look at
            with suppress(DataError):
                if self._local(split):
                    break
        else:
            for split in splits:
                self.open(split)
        return {split: partial(self._source, split) for split in self.entry.splits}

    def usual_splits(self) -> list[str]:
        return [split for split in self.entry.splits if split not in self.entry.on_demand]

    def unfetched(self) -> list[str]:
        return [split for split in self.entry.on_demand if not any(self._places(split))]

    def _source(self, split: str) -> Source:
        """A copy is recognised by its own labels, and only then opened with the user's."""
        source = self.open(split)[0]
        if not any(self.options.get(name) is not None for name in _LABEL_OPTIONS):
            return source
        opener = self._opener(self._opened_at[split], split, with_label_options=True)
        assert opener, "it was found there"
        return opener()

    def open(self, split: str) -> tuple[Source, Path]:
        """The split, and where it lies."""
        damage = None
        try:
            if found := self._local(split):
                return found
        except DataError as error:
            damage = error
        try:
            files = fetch_split(self.entry, split, self.root, download=self.download)
        except (FileNotFoundError, DataError) as error:
            if damage:
                raise DataError(f"{damage}\n{error}") from None
            raise
        opener = self._opener(files[0], split)
        assert opener, "the official files hold every split"
        self._found[split], self._opened_at[split] = (opener(), files[0].parent), files[0]
        return self._found[split]

    def _local(self, split: str) -> tuple[Source, Path] | None:
        """The first valid copy on this machine. Raises DataError if there are only broken ones."""
        damage = None
        for place, telling in () if split in self._found else self._places(split):
            try:
                opener = self._opener(place, split) if self._holds_files(place) else None
                if opener and self._is_this_set(source := opener(), split, place, telling):
                    self._found[split], self._opened_at[split] = (source, place), place
                    break
            except DataError as error:
                damage = damage or error
        if damage and split not in self._found:
            raise damage
        return self._found.get(split)

    def _places(self, split: str) -> Iterator[tuple[Path, bool]]:
        if self.entry.own_files:
            return ((file, True) for file in own_files(self.entry, split, self.root))
        return places(self.entry, self.root)

    def _opener(self, place: Path, split: str, with_label_options: bool = False) -> Callable[[], Source] | None:
        try:
            openers = self._openers_at(place, with_label_options)
        except FileNotFoundError:  # an archive without this variant, or a file that has just gone
            return None
        return openers.get("train" if split == "nist" else split)  # on its own, that file's name gives no split

    def _holds_files(self, place: Path) -> bool:
        if self.entry.own_files:
            return True
        marks = ("*idx[13]*",) if self.entry.format == "idx" else ("*_batch*", "train*", "test*")
        return place.is_file() or any(any(place.glob(mark)) for mark in marks)

    def _openers_at(self, place: Path, with_label_options: bool = False) -> Openers:
        options = {
            name: value for name, value in self.options.items() if with_label_options or name not in _LABEL_OPTIONS
        }
        if self.entry.name not in lookalikes.CLASSES:
            variant = {"variant": self.entry.variant} if self.entry.variant else {}
            return open_path(place, self.entry.format, options | variant)
        if options.get("classes") is None and options.get("label_type") != "value":
            options["classes"] = lookalikes.CLASSES[self.entry.name]
        return open_path(place, "numpy" if place.suffix == ".npz" else "idx", options)

    def _has_its_layout(self, source: Source, split: str, place: Path) -> bool:
        name, count = self.entry.name, self.entry.counts[split]
        if self.entry.format == "cifar" and bool(source.annotations.columns) != (name == "cifar100"):
            return False
        if source.annotations.labels is None and split != "unlabeled":
            return False
        if len(source) != count and not is_official(place, self.entry.splits[split][0]):
            warn(
                f"{place} is taken for {name}, though it has {len(source):,} {split} images, "
                f"not the official {count:,}."
            )
        return True

    def _is_this_set(self, source: Source, split: str, place: Path, telling: bool) -> bool:
        name = self.entry.name
        if name not in lookalikes.CLASSES:
            return self._has_its_layout(source, split, place)
        if source.annotations.labels is None:
            return False
        if found := lookalikes.by_labels(source.annotations.labels):
            return found == name
        if (name, split) == ("kmnist", "test"):
            # No hash of these labels is published. Their packed file, or the training labels beside them, must vouch.
            labels = self.entry.splits[split][1]
            train = self._openers_at(place).get("train")
            if is_official(place / labels.name, labels) or (
                train and lookalikes.by_labels(train().annotations.labels) == name
            ):
                return True
        elif len(source) == lookalikes.COUNTS[split]:
            return False
        if telling:
            warn(f"{place} is taken for {name}, though its {len(source)} {split} labels are not the official ones.")
        return telling
