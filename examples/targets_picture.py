"""Draws the README's picture of an augmented sample: python examples/targets_picture.py docs/targets.png"""

import sys

import numpy as np
from PIL import Image, ImageDraw

import imfeed
from imfeed import transforms as T

SAMPLE, SIDE, GAP, CAPTION, IGNORED = 109, 192, 10, 30, 255
PAPER, INK, BACKGROUND, PADDING = (255, 255, 255), (40, 44, 52), (36, 40, 50), (205, 208, 214)
CLASS_COLOURS = [(130, 200, 255), (255, 150, 165), (255, 205, 80), (140, 230, 165)]

COLUMNS = {
    "Original": [],
    "Crop": [T.RandomResizedCrop(SIDE, scale=(0.72, 0.75), ratio=(1, 1))],
    "Flip and colour": [T.RandomHorizontalFlip(1), T.ColorJitter(hue=(0.3, 0.4))],
    "Rotation": [T.RandomRotation((-15, -12), "bilinear", fill=PADDING)],
    "Perspective": [T.RandomPerspective(0.5, 1, fill=PADDING)],
}


def with_boxes(pixels: np.ndarray, objects: dict, classes: list[str]) -> Image.Image:
    image = Image.fromarray(pixels)
    draw = ImageDraw.Draw(image)
    boxes = list(zip(objects["boxes"].round(), objects["labels"], strict=True))
    for (left, top, right, bottom), label in boxes:
        draw.rectangle((left, top, right - 1, bottom - 1), outline=CLASS_COLOURS[label], width=2)
    for (left, top, _, _), label in boxes:  # afterwards, so that no box crosses a name
        width, top = draw.textlength(classes[label], font_size=13) + 8, max(top - 16, 0)
        draw.rectangle((left, top, left + width, top + 16), CLASS_COLOURS[label])
        draw.text((left + 4, top), classes[label], INK, font_size=13)
    return image


def coloured(mask: np.ndarray) -> Image.Image:
    palette = np.zeros((256, 3), np.uint8)
    palette[: 1 + len(CLASS_COLOURS)], palette[IGNORED] = [BACKGROUND, *CLASS_COLOURS], PADDING
    return Image.fromarray(palette[mask])


def picture() -> Image.Image:
    """A column for each augmentation, with the image and its boxes above the mask."""
    scene = imfeed.load("shape-scenes", "test").subset([SAMPLE])
    sheet = Image.new("RGB", (len(COLUMNS) * (SIDE + GAP) + GAP, CAPTION + 2 * (SIDE + GAP)), PAPER)
    for column, (caption, augmentation) in enumerate(COLUMNS.items()):
        transforms = [T.Resize(SIDE, "nearest-exact"), *augmentation]
        loader = imfeed.Loader(scene, transforms=transforms, fields=("image", "segmentation", "objects"), dtype="uint8")
        (image,), (mask,), (objects,) = loader.batch(0, 0)
        left = GAP + column * (SIDE + GAP)
        ImageDraw.Draw(sheet).text((left + SIDE / 2, CAPTION / 2), caption, INK, anchor="mm", font_size=16)
        sheet.paste(with_boxes(image, objects, scene.fields["objects"].classes), (left, CAPTION))
        sheet.paste(coloured(mask), (left, CAPTION + SIDE + GAP))
    return sheet


if __name__ == "__main__":
    picture().save(sys.argv[1] if len(sys.argv) > 1 else "targets.png", optimize=True)
