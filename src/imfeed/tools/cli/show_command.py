"""`imfeed show`: an image of some samples, each beside its augmented versions."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from PIL import Image

import imfeed
from imfeed.core.errors import warn
from imfeed.core.home import atomic_write
from imfeed.core.ndarrays import in_parts
from imfeed.core.printing import counted
from imfeed.data.sources.skipping import read_valid
from imfeed.data.streamed.streamed_dataset import at_hand
from imfeed.loader.drawing.captions import caption_of
from imfeed.loader.drawing.grid import Tile, draw_grid
from imfeed.loader.drawing.overlays import Painter
from imfeed.loader.drawing.tiles import band_note, stored_cells, unformatted, viewable
from imfeed.runtime.draws import shuffled
from imfeed.tools.cli.cameras import draw_cameras
from imfeed.tools.cli.default_transforms import usual_augmentation
from imfeed.tools.cli.opened import Opened
from imfeed.tools.cli.opened_scene import OpenedScene
from imfeed.tools.cli.source_options import parse_bands, takes_source
from imfeed.tools.cli.usable_targets import with_usable_targets
from imfeed.transforms import Transform

_VERSIONS = 3


def _show_scene(data: OpenedScene, out: Path, count: int, seed: int, show_bands: list[int] | None) -> None:
    if show_bands:
        raise ValueError("A NeRF scene is shown in its colours. Leave out --show-bands.")
    split = data.chosen[0]
    frames = data.frames[split]
    scene = data.reader.scene([frames[index] for index in sorted(shuffled(len(frames), "show", seed)[:count])])
    tiles = [
        Tile(Path(name).name, [np.rint(scene.view(index).image * 255).astype(np.uint8)])
        for index, name in enumerate(scene.names)
    ]
    first = scene.view(0)
    banner = draw_cameras(data.valid_poses(), first.width / first.focal / 2, first.height / first.focal / 2)
    subtitle = (
        f"The cameras of all splits, then {len(scene)} of the {len(frames):,} {split} views. "
        f"Near {scene.near:.4g}, far {scene.far:.4g}."
    )
    _save(draw_grid(f"{data.name}, {split}", subtitle, tiles, banner), out)
    click.echo(f"Wrote {out}")


@click.command()
@takes_source(for_scenes=_show_scene, configs=True)
@click.option("-o", "--out", type=Path, default="imfeed-show.png", show_default=True, help="The image to write.")
@click.option("-n", "--count", type=click.IntRange(1, 400), default=18, show_default=True, help="Samples to show.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Decides the samples and the draws.")
@click.option("--show-bands", callback=parse_bands, metavar="R,G,B", help="Which of the opened bands to draw, from 0.")
def show(data: Opened, out: Path, count: int, seed: int, show_bands: list[int] | None) -> None:
    """Draw a labelled grid of samples with their targets, originals beside augmented."""
    split, dataset = data.first()
    dataset, sampling = at_hand(dataset)
    if sampling:
        warn(sampling)
    transforms = data.config.transforms(split) if data.config else usual_augmentation(dataset)
    settings = data.config.settings(split) if data.config else {}
    if data.config:  # its transforms need not suit the targets that it does not deliver
        fields = settings.get("fields", ())
        named = fields.values() if isinstance(fields, Mapping) else [fields] if isinstance(fields, str) else fields
        targets = [name for name in dataset._fields.spatial if name in named]
    else:
        targets = None
    sizes = {name: settings[name] for name in ("ragged", "buckets") if settings.get(name)}
    draw_samples(out, f"{data.name}, {split}", dataset, transforms, count, seed, targets, show_bands, **sizes)
    click.echo(f"Wrote {out}")


def draw_samples(
    path: Path,
    title: str,
    dataset: imfeed.Dataset,
    transforms: Sequence[Transform],
    count: int,
    seed: int,
    targets: Collection[str] | None = None,
    bands: Sequence[int] | None = None,
    **sizes: Any,
) -> None:
    """It draws all targets unless some are named. `sizes` are the loader's `ragged` or `buckets`."""
    targets = dataset._fields.spatial if targets is None else targets
    chosen = _chosen(dataset, count, seed, targets)
    painter = Painter({name: field for name, field in chosen._fields.spatial.items() if name in targets})
    originals = chosen.with_fields(**dict.fromkeys(chosen._fields.spatial.keys() - painter.fields.keys()))
    rows = stored_cells(originals, painter, bands)
    epochs = _VERSIONS if not painter.fields else 2 if len(rows[0]) == 1 else 1
    options: dict[str, Any] = {
        "transforms": unformatted(transforms),
        "fields": {name: name for name in ("image", *painter.fields)},
    }
    # Buckets would reorder the samples, and give all of a batch one size.
    for group in in_parts(np.arange(len(chosen)), 1 if "buckets" in sizes else len(chosen)):
        loader = imfeed.Loader(chosen.subset(group), len(group), seed=seed, world_size=1, **options, **sizes)
        batches = [loader.batch(epoch, 0) for epoch in range(epochs)]
        for position, cells in zip(group, viewable(loader._maker, batches, len(group), painter, bands), strict=True):
            rows[position] += cells
    tiles = [Tile(_caption(chosen, position), row) for position, row in enumerate(rows)]
    names = ", ".join(map(repr, transforms)) or "no transforms"
    subtitle = f"{band_note(loader._maker, bands)}The original, then {counted(epochs, 'epoch')} of {names}"
    _save(draw_grid(title, subtitle, tiles, painter.legend.drawn()), path)


def _chosen(dataset: imfeed.Dataset, count: int, seed: int, targets: Collection[str]) -> imfeed.Dataset:
    """Random samples whose images and targets can be read."""
    if not len(dataset):
        raise ValueError("The data set is empty, so there is nothing to show.")
    dataset = with_usable_targets(dataset, targets)
    chosen = dataset.subset(shuffled(len(dataset), "show", seed)[:count])
    chosen = chosen.subset(read_valid(chosen._reader, chosen._ids)[1])
    if not len(chosen):
        raise imfeed.DataError("None of the chosen samples can be read. Choose others with --seed or --count.")
    return with_usable_targets(chosen, targets, reads=True)


def _caption(dataset: imfeed.Dataset, position: int) -> str:
    label = dataset._fields.label
    name = caption_of(label.kind, label.item(position), dataset.classes) or (
        "" if dataset.paths is None else Path(dataset.paths[position]).name
    )
    if (caption := dataset._fields.columns.get("caption")) and caption.kind == "text":
        name = "; ".join(filter(None, (name, caption_of("text", caption.item(position)))))
    return f"{name}  (#{dataset._ids[position]})".strip()


def _save(image: Image.Image, path: Path) -> None:
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise ValueError(f"{path} has no suffix of an image format. End it with .png.")
    with atomic_write(path) as file:
        image.save(file, kind)
