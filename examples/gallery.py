"""Draws the manual's image of every transform: python examples/gallery.py docs/gallery.png"""

import sys

import numpy as np
from PIL import Image, ImageDraw

import imfeed
from imfeed import transforms as T

SIDE, ZOOM, GAP, DRAWS, COLUMNS, CAPTION = 32, 2, 4, 6, 2, 18

CALLS = [
    "Resize((16, 32))",
    "RandomResizedCrop(32)",
    "RandomResize(12, 33)",
    "RandomShortestSize([16, 24, 32])",
    "ScaleJitter(32, (0.3, 1))",
    "Letterbox((20, 32), 114)",
    "ToBucket()",
    "RandomZoomOut()",
    "RandomIoUCrop()",
    "RandomCrop(32, padding=6)",
    "CenterCrop(20)",
    "Crop(0, 0, 24, 16)",
    "Pad(8, padding_mode='reflect')",
    "RandomHorizontalFlip()",
    "RandomVerticalFlip()",
    "RandomRoll()",
    "RandomRotate90()",
    "RandomRotation(45)",
    "RandomAffine(20, (0.2, 0.2), (0.6, 1.2), 20, 'bilinear')",
    "RandomPerspective(0.6, 0.9)",
    "FiveCrop(20)",
    "TenCrop(20)",
    "RandomChannelPermutation()",
    "ColorJitter(0.4, 0.4, 0.4, 0.2)",
    "RandomPhotometricDistort()",
    "Grayscale(3)",
    "RandomGrayscale(p=0.5)",
    "RandomInvert()",
    "RandomSolarize(128)",
    "RandomPosterize(2)",
    "RandomAutocontrast()",
    "RandomEqualize()",
    "RandomAdjustSharpness(6)",
    "GaussianBlur(9)",
    "GaussianNoise()",
    "IntensityWindow(60, 160)",
    "RandomErasing(p=1, value='random')",
    "RandomErasing(p=1, value='random_color', count=(1, 3))",
    "Cutout(12)",
    "RandAugment()",
    "TrivialAugmentWide()",
    "AutoAugment('cifar10')",
    "TimmAugment('rand-m9-mstd0.5-inc1')",
    "TimmAugment('3a')",
    "TimmAugment('augmix-m9')",
    "Compose([RandomRoll(), RandomInvert()])",
    "RandomApply([Grayscale(3), Cutout(12)])",
    "RandomChoice([RandomInvert(1), GaussianBlur(9, 2)])",
    "MixUp(alpha=4)",
    "CutMix()",
]


def strip(dataset: imfeed.Dataset, transforms: list[T.Transform]) -> Image.Image:
    """The samples side by side, enlarged. One that has outgrown its place is scaled to fit."""
    kinds = set(map(type, transforms))
    buckets = [(SIDE, 20)] if T.ToBucket in kinds else None
    ragged = None if kinds & {T.ToBucket, T.MixUp, T.CutMix} else "list"
    loader = imfeed.Loader(dataset, DRAWS, transforms=transforms, seed=1, ragged=ragged, buckets=buckets)
    images = loader.batch(0, 0).image
    if isinstance(images, tuple):  # views of the first sample
        images = [view[0] for view in images[:DRAWS]]
    result = Image.new("RGB", (DRAWS * (SIDE * ZOOM + GAP), SIDE * ZOOM), "white")
    for number, image in enumerate(images):
        levels = np.rint(image * 255).astype(np.uint8)
        tile = Image.fromarray(np.repeat(np.repeat(levels, ZOOM, axis=0), ZOOM, axis=1))
        tile.thumbnail((SIDE * ZOOM, SIDE * ZOOM))
        result.paste(tile, (number * (SIDE * ZOOM + GAP), 0))
    return result


def gallery() -> Image.Image:
    dataset = imfeed.load("shapes", "test").subset([5, 6, 15, 3, 27, 25])
    dataset = dataset.with_fields(objects=imfeed.fields.Objects([{"boxes": [[6, 6, 26, 26]], "labels": [0]}] * DRAWS))
    strips = {"The samples": strip(dataset, [])} | {call: strip(dataset, [eval(call, vars(T))]) for call in CALLS}
    width, height = DRAWS * (SIDE * ZOOM + GAP) + 4 * GAP, SIDE * ZOOM + CAPTION + GAP
    sheet = Image.new("RGB", (COLUMNS * width, -(-len(strips) // COLUMNS) * height), "white")
    for number, (caption, images) in enumerate(strips.items()):
        left, top = number % COLUMNS * width + 2 * GAP, number // COLUMNS * height
        ImageDraw.Draw(sheet).text((left, top + 2), caption, "black", font_size=12)
        sheet.paste(images, (left, top + CAPTION))
    return sheet


if __name__ == "__main__":
    gallery().save(sys.argv[1] if len(sys.argv) > 1 else "gallery.png", optimize=True)
