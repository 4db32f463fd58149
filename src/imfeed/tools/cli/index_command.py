"""`imfeed index`: write the manifest that spares streaming a pass over the data."""

from pathlib import Path
from typing import Any

import click

from imfeed.core.home import atomic_write
from imfeed.core.printing import counted, printable
from imfeed.tools.cli.source_options import takes_source


def _one_source(source: tuple[str, ...], split: str | None, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if len(source) > 1 or split is not None:
        raise ValueError("index takes one folder or pattern, with all its splits. Put a pattern in quotes.")
    return source[0], options


@click.command()
@takes_source(opener=_one_source)
@click.option("-o", "--out", type=Path, help="The file to write. By default, in a local SOURCE's folder, or else here.")
def index(data: tuple[str, dict[str, Any]], out: Path | None) -> None:
    """Count the samples and classes of shards, and write imfeed-index.json to keep beside them.

    A URL's shards are fetched once each, within --cache-size. With the manifest, streaming starts at once.
    """
    from imfeed.formats.streaming.indexing import manifest_for  # the other commands need not wait for its import
    from imfeed.formats.streaming.manifest import MANIFEST_NAME

    manifest, folder = manifest_for(*data)
    out = out or (folder if isinstance(folder, Path) else Path()) / MANIFEST_NAME
    with atomic_write(out.resolve()) as file:
        file.write(manifest.to_bytes())
    samples = counted(sum(entry.samples for entry in manifest.shards.values()), "sample")
    click.echo(printable(f"Wrote {out}: {samples} in {counted(len(manifest.shards), 'shard')}."))
    if not isinstance(folder, Path):
        click.echo(printable(f"Upload it as {folder}/{MANIFEST_NAME}"))
