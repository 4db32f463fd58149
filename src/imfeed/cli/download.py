"""`imfeed download`: fetch a named data set ahead of time."""

from pathlib import Path

import click

from imfeed.arguments import one_of
from imfeed.catalog import tiny_nerf
from imfeed.catalog.entries import ENTRIES, entry_of, known_name
from imfeed.catalog.named import NamedData
from imfeed.catalog.record_sets import RECORD_SETS
from imfeed.formats.splits import canonical


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.option("--root", type=Path, help="The folder to download into. By default, imfeed's own.")
@click.option("--split", help="Only this split. SVHN's extra and QMNIST's nist come only so.")
def download(names: tuple[str, ...], root: Path | None, split: str | None) -> None:
    """Download and verify data sets, unless a copy is already here."""
    for name in names:
        if known_name(name) == "shapes":
            click.echo("shapes is generated, and needs no download.")
            continue
        if tiny_nerf.is_its_name(name):
            click.echo(f"{tiny_nerf.ENTRY.name}: {tiny_nerf.located(root, download=True)}")
            continue
        if local := RECORD_SETS.get(known_name(name) or name):
            folder = (root or Path("data")) / local.folders[0]
            raise ValueError(f"imfeed cannot download {local.name}. Put {local.contents} in {folder}.")
        entry = entry_of(known_name(name) or one_of("NAME", name, ENTRIES))
        data = NamedData(entry, root, download=True, options={})
        for each in data.usual_splits() if split is None else [one_of("--split", canonical(split), entry.splits)]:
            source, place = data.open(each)
            click.echo(f"{entry.name} {each}: {len(source):,} images in {place}")
