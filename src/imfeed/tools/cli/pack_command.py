"""`imfeed pack`: write a data set as TFRecords."""

import os
from pathlib import Path
from typing import Any

import click

import imfeed
from imfeed.core.printing import counted, printable
from imfeed.formats.catalog.record_sets import RECORD_SETS
from imfeed.tools.cli.opened import Opened
from imfeed.tools.cli.source_options import parse_shape, takes_source
from imfeed.tools.packing.encoding import ENCODINGS
from imfeed.tools.packing.presets import preset_size


@click.command()
@takes_source()
@click.argument("out")
@click.option("--preset", type=click.Choice(list(RECORD_SETS)), help="Cut and scale the images as for this set.")
@click.option("--size", callback=parse_shape, metavar="HxW", help="The size to scale to.")
@click.option("--encoding", type=click.Choice(ENCODINGS), default="raw", show_default=True)
@click.option("--quality", type=click.IntRange(1, 100), default=95, show_default=True, help="For jpeg.")
@click.option("--shards", type=click.IntRange(1), default=1, help="The number of files.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Decides a preset's random crops.")
@click.option("--all-splits", is_flag=True, help="Join all splits. By default only the first, train, is packed.")
@click.option("--overwrite", is_flag=True, help="Replace OUT if it exists.")
def pack(data: Opened, out: str, size: tuple[int, ...] | None, all_splits: bool, **options: Any) -> None:
    """Write TFRecords that imfeed and TensorFlow read. With a preset, OUT may be a folder."""
    path, preset = Path(out).expanduser(), options["preset"]
    if out.endswith(("/", os.sep)) or path.is_dir():
        if not preset:
            raise ValueError(f"{out} is a folder. Give the file to write, such as {path / 'train.tfrecords'}.")
        path /= "{}_{}x{}.tfrecords".format(preset, *preset_size(preset, size))
    splits = list(data.splits) if all_splits else [data.first()[0]]
    dataset = imfeed.concat([data.splits[split] for split in splits]) if len(splits) > 1 else data.splits[splits[0]]
    files = imfeed.pack(dataset, path, size=size, **options)
    written = files[0] if len(files) == 1 else f"{len(files)} shards, from {files[0]}"
    count, megabytes = len(dataset) - len(dataset._reader.skipped), sum(file.stat().st_size for file in files) / 1e6
    click.echo(printable(f"Packed {counted(count)} of {', '.join(splits)} into {written} ({megabytes:,.1f} MB)"))
    if left := [split for split in data.splits if split not in splits]:
        click.echo(
            printable(f"Not packed: {', '.join(left)}. Choose one with --split, or join them with --all-splits.")
        )
