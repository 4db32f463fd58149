"""`imfeed download`: fetch a named data set or a URL ahead of time."""

from pathlib import Path
from typing import Any

import click

from imfeed.core.arguments import one_of
from imfeed.core.printing import counted
from imfeed.data.split_names import canonical
from imfeed.formats.catalog import tiny_nerf
from imfeed.formats.catalog.entries import ENTRIES, GENERATED, entry_of, known_name
from imfeed.formats.catalog.named import NamedData
from imfeed.formats.catalog.record_sets import RECORD_SETS
from imfeed.formats.urls.fetching import RemoteData
from imfeed.io.remote.address import is_url
from imfeed.tools.cli.source_options import storage_option


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME|URL...")
@click.option("--root", type=Path, help="The folder to download into. By default, imfeed's own.")
@click.option("--split", help="Only this split. SVHN's extra and QMNIST's nist are fetched only when named.")
@storage_option
def download(
    names: tuple[str, ...], root: Path | None, split: str | None, storage_options: dict[str, Any] | None
) -> None:
    """Download and verify data sets, unless a copy is already here."""
    split = split and canonical(split)
    for name in names:
        known = known_name(name)
        if is_url(name):
            if root:
                raise ValueError("--root is for names. A URL's files go under IMFEED_HOME.")
            remote = RemoteData(name, download=True, storage_options=storage_options)
            listing, absent = remote.fetch(split)
            click.echo(f"{remote.subject}: {counted(len(listing.files) - len(absent), 'file')} in {remote.folder}")
        elif known in GENERATED:
            click.echo(f"{known} is generated, and needs no download.")
        elif tiny_nerf.is_its_name(name):
            click.echo(f"{tiny_nerf.ENTRY.name}: {tiny_nerf.located(root, download=True)}")
        elif local := RECORD_SETS.get(known or name):
            folder = (root or Path("data")) / local.folders[0]
            raise ValueError(f"imfeed cannot download {local.name}. Put {local.contents} in {folder}.")
        else:
            entry = entry_of(known or one_of("NAME", name, ENTRIES))
            data = NamedData(entry, root, download=True, options={})
            for each in data.usual_splits() if split is None else [one_of("--split", split, entry.splits)]:
                source, place = data.open(each)
                click.echo(f"{entry.name} {each}: {len(source):,} images in {place}")
