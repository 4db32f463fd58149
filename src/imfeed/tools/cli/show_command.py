"""`imfeed show`: an image of some samples, each beside its augmented versions."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import numpy as np

import imfeed
from imfeed.core.ndarrays import Array
from imfeed.core.printing import printable
from imfeed.data.sources.skipping import read_valid
from imfeed.runtime.draws import shuffled
from imfeed.tools.cli import scene_commands
from imfeed.tools.cli.default_transforms import usual_augmentation
from imfeed.tools.cli.opened import Opened
from imfeed.tools.cli.source_options import takes_source
from imfeed.transforms import Normalize, Transform

_VERSIONS = 3


@click.command()
@takes_source(for_scenes=scene_commands.show, configs=True)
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
    from imfeed.tools.cli.grid import save_grid

    chosen = dataset.subset(shuffled(len(dataset), "show", seed)[:count])
    chosen = chosen.subset(read_valid(chosen._reader, chosen._ids)[1]) if len(chosen) else chosen
    if len(dataset) and not len(chosen):
        raise imfeed.DataError("None of the chosen samples can be read. Choose others with --seed or --count.")
    normalizes = set(_normalizes_in(transforms))
    dtype = "float32" if normalizes else "uint8"
    loader = imfeed.Loader(
        chosen, count, transforms=transforms, seed=seed, dtype=dtype, fields=("image", "id"), world_size=1
    )
    batches = [loader.batch(epoch, 0) for epoch in range(_VERSIONS)]
    versions = [
        _viewable(view, normalizes) for images, _ in batches for view in (images if type(images) is tuple else [images])
    ]
    names = chosen.classes
    groups = []
    for index, (image, label) in enumerate(chosen):
        name = "" if label < 0 else names[label] if names else f"label {label}"
        caption = f"{printable(name)}  (#{batches[0].id[index]})".strip()
        groups.append((caption, [image, *(version[index] for version in versions)]))
    subtitle = f"The original, then {_VERSIONS} epochs of {', '.join(map(repr, transforms)) or 'no transforms'}"
    save_grid(path, printable(title), subtitle, groups)


def _normalizes_in(value: object) -> Iterator[Normalize]:
    if isinstance(value, Normalize):
        yield value
    elif isinstance(value, Transform | list | tuple):
        for part in list(vars(value).values()) if isinstance(value, Transform) else value:
            yield from _normalizes_in(part)


def _viewable(images: Array, normalizes: set[Normalize]) -> Array:
    """Normalize is undone rather than left out, since it decides the colour of what later transforms fill in."""
    if not normalizes:
        return images
    one, *others = normalizes
    if others or np.size(one.mean) > images.shape[-1] or np.size(one.std) > images.shape[-1]:
        levels = (images - images.min()) / (np.ptp(images) or 1)
    else:
        levels = (images * np.asarray(one.std) + np.asarray(one.mean)) / one.scale
    pixels: Array = np.rint(np.clip(levels, 0, 1) * 255).astype(np.uint8)
    return pixels
