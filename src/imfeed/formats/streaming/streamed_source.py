"""A URL that is streamed: its splits, how many samples their shards hold, and what only a pass over them tells."""

import logging
import posixpath
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from imfeed.core.arguments import byte_count
from imfeed.core.errors import DataError
from imfeed.core.printing import counted, size_text
from imfeed.core.progress import progress
from imfeed.data import Dataset
from imfeed.data.labels.class_labels import FoundNames
from imfeed.data.labels.reader import class_names
from imfeed.data.provenance import Provenance
from imfeed.data.streamed.shard_feed import one_by_one
from imfeed.data.streamed.shard_store import ShardSurvey
from imfeed.data.streamed.streamed_dataset import StreamedDataset
from imfeed.formats.cards.card import CARD_NAME
from imfeed.formats.companions import companions_of
from imfeed.formats.detect.opening import GENERAL_OPTIONS, check_options
from imfeed.formats.detect.precedence import FORMATS
from imfeed.formats.options import keys_in
from imfeed.formats.streaming.declared_counts import declared_counts
from imfeed.formats.streaming.manifest import MANIFEST_NAME, Manifest
from imfeed.formats.streaming.remote_shards import RemoteShards, Shard
from imfeed.formats.streaming.shard_listing import ShardClient, below, beside, list_shards
from imfeed.formats.streaming.shard_names import check_complete, shards_among
from imfeed.formats.streaming.shard_reading import ShardFindings, ShardReading, all_names, manifest_of
from imfeed.io.remote.address import Address
from imfeed.io.remote.client import concurrently
from imfeed.io.remote.copies import source_key
from imfeed.io.storage.cache import Origin, cached, existing
from imfeed.io.storage.shard_cache import ShardCache

DEFAULT_CACHE_SIZE = "50GB"


class StreamedSource:
    """The arguments are those of `load`. It fetches no shard until one is asked for, or must be counted."""

    def __init__(
        self,
        urls: str | Sequence[str],
        cache_size: int | str | None,
        storage_options: Mapping[str, Any] | None,
        format: str | None,
        options: Mapping[str, Any],
        *,
        skip_errors: bool = False,
        reduced_decoding: bool = False,
        heeds_manifest: bool = True,
    ) -> None:
        if not isinstance(storage_options, Mapping | None):
            raise TypeError(f"storage_options must be a dict, but is a {type(storage_options).__name__}.")
        size = byte_count("cache_size", DEFAULT_CACHE_SIZE if cache_size is None else cache_size)
        is_list, addresses = not isinstance(urls, str), list(map(Address.of, [urls] if isinstance(urls, str) else urls))
        self.subject = f"{addresses[0]}{f' and {len(addresses) - 1:,} more' * (len(addresses) > 1)}"
        self._cache = ShardCache(source_key(addresses, is_list, storage_options or {}), self.subject, size)
        self._client, self._heeds_manifest = ShardClient(storage_options or {}), heeds_manifest
        client, options = self._client, dict(options)
        self.listing = listing = list_shards(client, addresses, is_list=is_list, heeds_manifest=heeds_manifest)
        if format is None and listing.manifest and listing.manifest.shards.keys() >= listing.files.keys():
            format = listing.manifest.format
        with listing.errors_by_url():
            self.names = shards_among(
                list(listing.files),
                listing.pointed(skip_errors),
                format,
                options.pop("config_name", None),
                lambda: client.description(listing.files[CARD_NAME].address) if CARD_NAME in listing.files else None,
            )
        own = {name: value for name, value in options.items() if name not in GENERAL_OPTIONS}
        check_options(own, FORMATS[self.names.format].options, f"the {self.names.format} format")
        if options.get("classes") is not None:
            options["classes"] = class_names(options["classes"])
        self._reading = ShardReading(self.names.format, format is not None, options, skip_errors, reduced_decoding)

    def openers(self) -> dict[str, Callable[[], Dataset]]:
        return {split: partial(self._dataset, split) for split in self.names.splits}

    def manifest(self) -> Manifest:
        """From a pass over all splits."""
        parts = list(map(self._surveyed, self.names.splits))
        named = [part.classes for part in parts if part.classes]
        if not all(isinstance(classes, FoundNames) for classes in named) and len(set(named)) > 1:
            raise DataError(f"The splits of {self.subject} differ in their classes. List all in classes=.")
        classes = all_names(named) if len(set(named)) > 1 else next(iter(named), None)
        shards = {name: entry for part in parts for name, entry in part.shards.items()}
        return replace(parts[0], classes=classes, channels=max(part.channels or 0 for part in parts), shards=shards)

    def _dataset(self, split: str) -> Dataset:
        with self.listing.errors_by_url():
            check_complete(self.names, split)
        names, shards = self.names.splits[split], self._shards(split)
        entries = list(filter(None, map(self.listing.entry, names)))
        survey = self._survey_in_manifest(split)
        if len(entries) == len(names):
            counts, counted_by = [entry.samples for entry in entries], MANIFEST_NAME
        elif not existing("survey", *self._origin(split)) and (declared := self._declared_counts(split, shards)):
            counts, counted_by = declared
        else:
            counts, counted_by = [each.samples for each in self._surveyed(split).shards.values()], "a pass over them"
            survey = self._survey(split)
        if not sum(counts):
            raise DataError(f"The shards of {self.subject} hold no samples for {split!r}.")
        shards = [replace(shard, samples=count) for shard, count in zip(shards, counts, strict=True)]
        store = self._store(split, shards, counted_by)
        given = self._reading.options.get("classes")
        store.survey = survey and survey._replace(classes=given or survey.classes)
        rows = ("source", self.subject), ("format", self.names.format), ("counts", f"from {counted_by}")
        return StreamedDataset.of(store, np.array(counts, np.int64), Provenance(rows))

    def _survey_in_manifest(self, split: str) -> ShardSurvey | None:
        """Its classes count only if it covers every split, since the others might get other numbers from a pass."""
        manifest, splits = self.listing.manifest, self.names.splits
        if not manifest or (manifest.classes and not all(manifest.shards.keys() >= {*own} for own in splits.values())):
            return None
        return manifest.survey(splits[split], self._reading.options)

    def _shards(self, split: str) -> list[Shard]:
        shards, companions = [], dict[str, dict[str, bytes]]()
        for name in self.names.splits[split]:
            remote, entry, folder = self.listing.files[name], self.listing.entry(name), posixpath.dirname(name)
            if remote.size is None:
                raise DataError(
                    f"The server does not say how large {remote.address} is, so no room can be kept for it. Write a "
                    "manifest for a local copy with `imfeed index`, or leave out stream=True."
                )
            if entry and entry.size != remote.size:
                raise DataError(
                    f"{remote.address} was changed since its manifest was written: it has {remote.size:,} bytes, and "
                    f"not {entry.size:,}. Restore it, or write a new manifest with `imfeed index`."
                )
            if folder not in companions:
                companions[folder] = self._companions(remote.address)
            shards.append(
                Shard(remote, companions[folder], name in self.names.unnamed, None, entry.crc32c if entry else None)
            )
        return shards

    def _companions(self, address: Address) -> dict[str, bytes]:
        if self.names.format != "tfrecord":
            return {}
        keys = (*keys_in(self._reading.options.get("label_key")), "image/class/label")
        names = [name for name in companions_of("any.tfrecord") if name != "dataset_info.json"]
        names = list(dict.fromkeys((*names, *(f"{str(key).replace('/', '-')}.labels.txt" for key in keys))))
        places = [(name, beside(address, name)) for name in names]
        places = list(dict.fromkeys([("labels.txt", below(self.listing.root, "labels.txt")), *places]))  # the last wins
        contents = concurrently(self._client.description, (place for _, place in places))
        return {name: content for (name, _), content in zip(places, contents, strict=True) if content}

    def _store(self, split: str, shards: Sequence[Shard], counted_by: str = "") -> RemoteShards:
        lookups = partial(self._survey, split), self._reference
        return RemoteShards(self.subject, shards, self._reading, self._cache, self._client, *lookups, counted_by)

    def _reference(self) -> RemoteShards:
        """The largest shard of `train` is the likeliest to hold every class."""
        split = "train" if "train" in self.names.splits else min(self.names.splits)
        return self._store(split, [max(self._shards(split), key=lambda shard: shard.size)])

    def _origin(self, split: str) -> Origin:
        files = (self.listing.files[name] for name in self.names.splits[split])
        versions = [(file.address.identity, file.size, file.tag) for file in files]
        reading = (
            self._cache.key,
            self._reading.format,
            self._reading.skip_errors,
            sorted(self._reading.options.items()),
        )
        return Origin(f"{self.subject}, {split}", (versions, reading))

    def _declared_counts(self, split: str, shards: Sequence[Shard]) -> tuple[list[int], str] | None:
        """Those that take a request for each shard are remembered."""
        if entry := existing("counts", *self._origin(split)):
            return entry.metadata["counts"], entry.metadata["counted_by"]
        found = declared_counts(self._client, self.names.format, [shard.remote for shard in shards])
        if found and self.names.format == "parquet":
            cached("counts", *self._origin(split), lambda _: {"counts": found[0], "counted_by": found[1]})
        return found

    def _survey(self, split: str) -> ShardSurvey:
        """Class names are those of all splits, so that a label means the same in each."""
        own = self._surveyed(split)
        classes = self.manifest().classes if isinstance(own.classes, FoundNames) else own.classes
        return ShardSurvey(
            classes and tuple(classes), max(each.highest_label for each in own.shards.values()), own.channels
        )

    def _surveyed(self, split: str) -> Manifest:
        """One process of a machine makes the pass, and the others wait for it."""

        def write(file: BinaryIO) -> dict[str, Any]:
            with closing(self._findings(split)) as findings:
                manifest = manifest_of(findings, self._reading)
            file.write(manifest.to_bytes())
            return {"are_names_found": isinstance(manifest.classes, FoundNames)}

        entry = cached("survey", *self._origin(split), write)
        manifest = Manifest.from_bytes(entry.content.tobytes(), entry.file.path)
        return (
            replace(manifest, classes=FoundNames(manifest.classes or ()))
            if entry.metadata["are_names_found"]
            else manifest
        )

    def _findings(self, split: str) -> Generator[tuple[str, ShardFindings], None, None]:
        names, store = self.names.splits[split], self._store(split, self._shards(split))
        logging.getLogger("imfeed").warning(
            "Reading all %s of %s (%s) once, to count their samples and classes.%s",
            counted(len(names), f"{split} shard"),
            self.subject,
            size_text(int(store.sizes.sum())),
            " A manifest from `imfeed index` would spare every machine that." * self._heeds_manifest,
        )
        with (
            progress("Counting", len(names), "shards") as advance,
            closing(one_by_one(store, range(len(names)))) as feeds,
        ):
            for shard, feed in enumerate(feeds):
                (dataset,), (lease,) = feed.get([shard]), feed.leases([shard])
                with closing(lease):
                    yield names[shard], ShardFindings.of(dataset, store.path_in(lease, shard))
                advance(1)
