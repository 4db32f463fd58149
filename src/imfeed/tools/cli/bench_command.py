"""`imfeed bench`: how fast this machine turns this data into batches."""

import json
import time
from typing import Any

import click
from click.core import ParameterSource

import imfeed
from imfeed import transforms as T
from imfeed.data.streamed.streamed_dataset import StreamedDataset
from imfeed.tools.cli.default_transforms import usual_augmentation
from imfeed.tools.cli.opened import Opened
from imfeed.tools.cli.source_options import takes_source
from imfeed.tools.cli.usable_targets import with_usable_targets


@click.command()
@takes_source(configs=True)
@click.option("--batch-size", type=int, default=256, show_default=True)
@click.option("--seconds", type=click.FloatRange(0), default=2.0, show_default=True, help="How long to measure.")
@click.option("--threads", type=int, help="Threads that work ahead. By default, as the loader chooses.")
@click.option("--to", default="numpy", show_default=True, help="numpy or torch.")
@click.option("--dtype", default="float32", show_default=True)
@click.option("--layout", help="NCHW, NHWC or channels_last.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def bench(data: Opened, seconds: float, as_json: bool, **options: Any) -> None:
    """Measure shuffled, augmented, normalised batches with their targets, or a config's loader as it stands."""
    split, dataset = data.first()
    if data.config:
        origin = click.get_current_context().get_parameter_source
        typed = {name: value for name, value in options.items() if origin(name) is not ParameterSource.DEFAULT}
        loader = data.config.loader(split, **typed)
    else:
        seen = dataset._probe(None) if isinstance(dataset, StreamedDataset) else dataset
        transforms = usual_augmentation(seen) + [T.Normalize(0.5, 0.5)] * (options["dtype"] != "uint8")
        if seen is dataset:
            seen = dataset = with_usable_targets(dataset, dataset._fields.spatial)
        fields = ("image", "label", *seen._fields.spatial)
        loader = imfeed.Loader(dataset, transforms=transforms, shuffle=True, fields=fields, **options)
    first, rate = measure(loader, seconds)
    if as_json:
        click.echo(json.dumps({"images_per_second": rate, "first_batch_seconds": first}))
    else:
        click.echo(f"{loader.explain()}\n\n{rate:,.0f} images/s; the first batch took {first:.2f} s")


def measure(loader: imfeed.Loader, seconds: float) -> tuple[float, float]:
    """The seconds to the first batch, and the images per second after it, with a consumer that does nothing."""
    started = time.perf_counter()
    batches = loader.forever()
    next(batches)
    ready, images = time.perf_counter(), 0
    for batch in batches:
        field = next(iter(batch.values())) if isinstance(batch, dict) else batch[0]
        images += len(field[0] if isinstance(field, tuple) else field)
        if time.perf_counter() - ready >= seconds:
            break
    return ready - started, images / (time.perf_counter() - ready)
