"""Makes the manifest of shards at a URL or on this machine."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from imfeed.core.progress import progress
from imfeed.formats.detect.selecting import select
from imfeed.formats.streaming.manifest import Manifest
from imfeed.formats.streaming.shard_names import shards_among
from imfeed.formats.streaming.shard_reading import ShardFindings, ShardReading, manifest_of
from imfeed.formats.streaming.streamed_source import StreamedSource
from imfeed.io.remote.address import is_url


def manifest_for(source: str, arguments: Mapping[str, Any]) -> tuple[Manifest, str | Path]:
    """The manifest and the folder that it belongs in. `arguments` are those of `load`."""
    options = dict(arguments)
    format, skip_errors = options.pop("format", None), options.pop("on_error", None) == "skip"
    remote = options.pop("cache_size", None), options.pop("storage_options", None)
    options.pop("stream", None)
    if is_url(source):
        streamed = StreamedSource(source, *remote, format, options, skip_errors=skip_errors, heeds_manifest=False)
        return streamed.manifest(), str(streamed.listing.root).removesuffix("?...")
    pointed = select(Path(options.pop("root", "")) / os.path.expanduser(source))
    top = pointed.folder
    files = sorted((each.path / name for each in top.walk() for name in each.others), key=str) if top else pointed.files
    names = [file.relative_to(pointed.root).as_posix() for file in files]
    card = (pointed.root / "README.md").read_bytes
    shards = shards_among(
        names, pointed, format, options.pop("config_name", None), lambda: card() if "README.md" in names else None
    )
    reading = ShardReading(shards.format, format is not None, options, skip_errors, reduced_decoding=False)
    names = [name for own in shards.splits.values() for name in own]

    def findings(name: str) -> tuple[str, ShardFindings]:
        path = pointed.root / name
        dataset = reading.opened(path, str(path), None, may_hold_splits=name in shards.unnamed)
        advance(1)
        return name, ShardFindings.of(dataset, path)

    with progress("Counting", len(names), "shards") as advance:
        return manifest_of(map(findings, names), reading), pointed.root
