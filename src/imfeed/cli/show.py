"""`imfeed show`: a picture of some samples, each beside its augmented versions."""

from collections.abc import Sequence
from pathlib import Path

import click

import imfeed
from imfeed.cli import scenes
from imfeed.cli.recipes import usual_augmentation
from imfeed.cli.source import Opened, takes_source
from imfeed.cli.text import printable
from imfeed.draws import shuffled
from imfeed.transforms import Transform

_VERSIONS = 3


@click.command()
@takes_source(for_scenes=scenes.show)
@click.option("-o", "--out", type=Path, default="imfeed-show.png", show_default=True, help="The picture to write.")
@click.option("-n", "--count", type=click.IntRange(1, 400), default=18, show_default=True, help="Samples to show.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Decides the samples and the draws.")
def show(data: Opened, out: Path, count: int, seed: int) -> None:
    """Draw a labelled grid of samples, originals beside augmented."""
    split, dataset = data.first()
    draw_samples(out, f"{data.name}, {split}", dataset, usual_augmentation(dataset), count, seed)
    click.echo(f"Wrote {out}")


def draw_samples(
    path: Path, title: str, dataset: imfeed.Dataset, transforms: Sequence[Transform], count: int, seed: int
) -> None:
    from imfeed.cli.grid import save_grid

    chosen = dataset.subset(shuffled(len(dataset), "show", seed)[:count])
    loader = imfeed.Loader(
        chosen, count, transforms=transforms, seed=seed, dtype="uint8", fields=("image", "id"), world_size=1
    )
    versions = [loader.batch(epoch, 0) for epoch in range(_VERSIONS)]
    names = chosen.classes
    groups = []
    for index, (image, label) in enumerate(chosen):
        name = "" if label < 0 else names[label] if names else f"label {label}"
        caption = f"{printable(name)}  (#{versions[0].id[index]})".strip()
        groups.append((caption, [image, *(version.image[index] for version in versions)]))
    subtitle = f"The original, then {_VERSIONS} epochs of {', '.join(map(repr, transforms))}"
    save_grid(path, printable(title), subtitle, groups)
