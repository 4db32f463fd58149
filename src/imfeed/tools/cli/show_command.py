"""`imfeed show`: an image of some samples, each beside its augmented versions."""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
from PIL import Image

import imfeed
from imfeed.core.home import atomic_write
from imfeed.data.sources.skipping import read_valid
from imfeed.loader.drawing.captions import caption_of
from imfeed.loader.drawing.grid import Tile, draw_grid
from imfeed.loader.drawing.tiles import viewable
from imfeed.runtime.draws import shuffled
from imfeed.tools.cli.cameras import draw_cameras
from imfeed.tools.cli.default_transforms import usual_augmentation
from imfeed.tools.cli.opened import Opened
from imfeed.tools.cli.opened_scene import OpenedScene
from imfeed.tools.cli.source_options import takes_source
from imfeed.transforms import Transform

_VERSIONS = 3


def _show_scene(data: OpenedScene, out: Path, count: int, seed: int) -> None:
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
def show(data: Opened, out: Path, count: int, seed: int) -> None:
    """Draw a labelled grid of samples, originals beside augmented."""
    split, dataset = data.first()
    transforms = data.config.transforms(split) if data.config else usual_augmentation(dataset)
    draw_samples(out, f"{data.name}, {split}", dataset, transforms, count, seed)
    click.echo(f"Wrote {out}")


def draw_samples(
    path: Path, title: str, dataset: imfeed.Dataset, transforms: Sequence[Transform], count: int, seed: int
) -> None:
    chosen = dataset.subset(shuffled(len(dataset), "show", seed)[:count])
    chosen = chosen.subset(read_valid(chosen._reader, chosen._ids)[1]) if len(chosen) else chosen
    if len(dataset) and not len(chosen):
        raise imfeed.DataError("None of the chosen samples can be read. Choose others with --seed or --count.")
    loader = imfeed.Loader(chosen, count, transforms=transforms, seed=seed, fields=("image",), world_size=1)
    epochs = [loader.batch(epoch, 0).image for epoch in range(_VERSIONS)]
    kind, tiles = chosen._fields.label.kind, []
    for index, (image, label) in enumerate(chosen):
        name = caption_of(kind, label, chosen.classes) or (
            "" if chosen.paths is None else Path(chosen.paths[index]).name
        )
        versions = [view for images in epochs for view in viewable(loader._maker, images, index)]
        tiles.append(Tile(f"{name}  (#{chosen._ids[index]})".strip(), [image, *versions]))
    subtitle = f"The original, then {_VERSIONS} epochs of {', '.join(map(repr, transforms)) or 'no transforms'}"
    _save(draw_grid(title, subtitle, tiles), path)


def _save(image: Image.Image, path: Path) -> None:
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise ValueError(f"{path} has no suffix of an image format. End it with .png.")
    with atomic_write(path) as file:
        image.save(file, kind)
