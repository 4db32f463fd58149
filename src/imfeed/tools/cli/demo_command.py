"""`imfeed demo`: one data set through split, statistics and an augmented epoch."""

import time
from collections.abc import Sequence
from pathlib import Path

import click

import imfeed
from imfeed.core.ndarrays import shape_text
from imfeed.core.printing import counted, decimals, printable
from imfeed.tools.cli.default_transforms import usual_augmentation
from imfeed.tools.cli.opened import Opened
from imfeed.tools.cli.show_command import draw_samples
from imfeed.tools.cli.source_options import takes_source
from imfeed.transforms.color import fitted_normalize


@click.command()
@takes_source(default="shapes")
@click.option("-o", "--out", type=Path, default="imfeed-demo.png", show_default=True, help="The image to write.")
def demo(data: Opened, out: Path) -> None:
    """Split, normalise and augment a data set, by default the built-in shapes, and draw some samples."""
    split, dataset = data.first()
    shape = shape_text(dataset.shape) if dataset.shape else "varying size"
    unit = "tags" if dataset._fields.label.kind == "tags" else "classes"
    classes = f", {dataset.num_classes} {unit}" if dataset.num_classes else ""
    _say("data", f"{data.name}, {split}: {counted(len(dataset))} of {shape}{classes}")

    train, valid = dataset.split(len(dataset) // 10, seed=0)
    _say("split", f"{len(train):,} to train, {len(valid):,} to validate")
    mean, std = train.stats()
    listed = _significant if dataset._reader.bit_depth else decimals
    _say("statistics", f"mean {listed(mean)}, std {listed(std)}, of the training part alone")

    augmentation = usual_augmentation(train)
    _say("transforms", ", ".join([*map(repr, augmentation), "Normalize"]))
    transforms = [*augmentation, fitted_normalize(mean, std)]
    loader = imfeed.Loader(train, 256, transforms=transforms, shuffle=True, world_size=1)
    loader.batch(0, 0)  # loads the kernels, or compiles them on a first run
    started = time.perf_counter()
    images = sum(len(batch.image) for batch in loader)
    seconds = time.perf_counter() - started
    _say("one epoch", f"{len(loader)} float32 batches in {seconds * 1000:,.0f} ms: {images / seconds:,.0f} images/s")

    draw_samples(out, f"{data.name}, {split}", train, augmentation, count=18, seed=0)
    _say("image", str(out))


def _significant(values: Sequence[float]) -> str:
    """Dark bands would be 0 to four decimals."""
    return " ".join(f"{value:.3g}" for value in values)


def _say(step: str, text: str) -> None:
    click.echo(f"{step:<12}{printable(text)}")
