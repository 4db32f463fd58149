"""The colours of classes, and the legend of those that were drawn."""

import colorsys
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from imfeed.core.ndarrays import Bytes
from imfeed.loader.drawing.grid import INK, wrapped

Colour: TypeAlias = tuple[int, int, int]

_GOLDEN_TURN = 0.381966
_SHADES = ((0.9, 1.0), (0.5, 1.0), (1.0, 0.7))
_SWATCH, _LINE, _GAP, _WIDTH, _LONGEST_NAME = 14, 20, 16, 960, 240
_MOST_ENTRIES = 60


def stripes(height: int, width: int) -> Bytes:
    """Black and white, in one channel. They mark ignored pixels, since any colour could be a class's."""
    pattern: Bytes = (np.add.outer(np.arange(height), np.arange(width)) // 4 % 2 * 255).astype(np.uint8)
    return pattern[..., np.newaxis]


class Legend:
    """A name has one colour in all fields, and in every batch."""

    def __init__(self, names: Iterable[str]) -> None:
        self._numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        self._entries: dict[str, tuple[float, Image.Image]] = {}

    def colour(self, name: str, label: int) -> Colour:
        """Enter a class. Its label decides the colour where the data has no names."""
        number = self._numbers.get(name, len(self._numbers) + label)
        red, green, blue = colorsys.hsv_to_rgb(number * _GOLDEN_TURN % 1, *_SHADES[number // 5 % len(_SHADES)])
        colour = round(red * 255), round(green * 255), round(blue * 255)
        self._entries[name] = number, Image.new("RGB", (_SWATCH, _SWATCH), colour)
        return colour

    def add_clear(self, name: str) -> None:
        swatch = Image.new("RGBA", (_SWATCH, _SWATCH))
        ImageDraw.Draw(swatch).rectangle((0, 0, _SWATCH - 1, _SWATCH - 1), outline=INK)
        self._entries[name] = -1, swatch

    def add_ignored(self, value: int) -> None:
        self._entries[f"ignored ({value})"] = np.inf, Image.fromarray(stripes(_SWATCH, _SWATCH)[..., 0])

    def add_dot(self, name: str, colour: Colour) -> None:
        swatch = Image.new("RGBA", (_SWATCH, _SWATCH))
        ImageDraw.Draw(swatch).ellipse((2, 2, _SWATCH - 3, _SWATCH - 3), colour, INK)
        self._entries[name] = np.inf, swatch

    @property
    def names(self) -> list[str]:
        return sorted(self._entries, key=lambda name: self._entries[name][0])

    def drawn(self) -> Image.Image | None:
        """None if it has no entries."""
        if not (names := self.names):
            return None
        if len(names) > _MOST_ENTRIES:  # the last are for ignored pixels and keypoints
            names = [*names[: _MOST_ENTRIES - 4], f"and {len(names) - _MOST_ENTRIES + 1:,} more", *names[-3:]]
        font, sheet = ImageFont.load_default(13), Image.new("RGBA", (_WIDTH, _LINE * len(names)), (*INK, 0))
        pen, x, y = ImageDraw.Draw(sheet), 0, 0
        for name in names:
            text = "".join(wrapped(name, font, _LONGEST_NAME, 1))
            width = _SWATCH + 5 + round(font.getlength(text))
            x, y = (x, y) if x + width <= _WIDTH else (0, y + _LINE)
            if name in self._entries:
                sheet.paste(self._entries[name][1], (x, y + 1))
            pen.text((x + _SWATCH + 5, y), text, INK, font)
            x += width + _GAP
        return sheet.crop(sheet.getbbox())
