"""Lays out images and their captions as one image."""

import unicodedata
from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from imfeed.core.ndarrays import Bytes
from imfeed.core.printing import printable

_CELL, _GAP, _TILE_GAP, _LINE, _MARGIN = 96, 4, 22, 16, 16
_WIDTH, _MOST_CAPTION_LINES = 1320, 3
_PAPER, INK, _FAINT = (246, 246, 244), (25, 25, 25), (110, 110, 110)


class Tile(NamedTuple):
    """One sample: a caption above some H×W×C images, which stand side by side. Pillow's keep their size."""

    caption: str
    images: Sequence[Bytes | Image.Image]


def draw_grid(title: str, subtitle: str, tiles: Sequence[Tile], banner: Image.Image | None = None) -> Image.Image:
    """A banner goes above the tiles."""
    rows = [[image if isinstance(image, Image.Image) else _cell(image) for image in tile.images] for tile in tiles]
    cell_widths = [max(cell.width for cell in column) for column in zip(*rows, strict=True)]
    tile_width = max(sum(cell_widths) + _GAP * (len(cell_widths) - 1), _CELL)
    font, large = ImageFont.load_default(13), ImageFont.load_default(17)
    captions = [wrapped(tile.caption, font, tile_width, _MOST_CAPTION_LINES) for tile in tiles]
    caption_height = _LINE * max(map(len, captions)) + _GAP
    tile_height = max(cell.height for row in rows for cell in row) + caption_height + _GAP * 2
    across = min(max(_WIDTH // (tile_width + _TILE_GAP), 1), len(rows))
    top = _MARGIN + 3 * _LINE + _GAP
    width = max(2 * _MARGIN + across * (tile_width + _TILE_GAP) - _TILE_GAP, 640)
    if banner:
        top, width = top + banner.height + _MARGIN, max(width, banner.width + 2 * _MARGIN)
    sheet = Image.new("RGB", (width, top + -(-len(rows) // across) * tile_height + _MARGIN // 2), _PAPER)
    if banner:
        sheet.paste(banner, (_MARGIN, top - banner.height - _MARGIN), banner)
    pen = ImageDraw.Draw(sheet)
    pen.text((_MARGIN, _MARGIN), "".join(wrapped(title, large, width - 2 * _MARGIN, 1)), INK, large)
    pen.text((_MARGIN, _MARGIN + 23), "".join(wrapped(subtitle, font, width - 2 * _MARGIN, 1)), _FAINT, font)
    for index, (caption, row) in enumerate(zip(captions, rows, strict=True)):
        x, y = _MARGIN + index % across * (tile_width + _TILE_GAP), top + index // across * tile_height + caption_height
        for above, line in enumerate(caption, -len(caption)):
            pen.text((x, y + above * _LINE - 1), line, INK, font)
        for cell, cell_width in zip(row, cell_widths, strict=True):
            sheet.paste(cell, (x, y), cell)
            x += cell_width + _GAP
    return sheet


def as_rgba(image: Bytes) -> Image.Image:
    return Image.fromarray(np.ascontiguousarray(image[..., 0] if image.shape[2] == 1 else image)).convert("RGBA")


def _cell(image: Bytes) -> Image.Image:
    """Small images are enlarged by a whole factor, so that every pixel can be seen as it is."""
    cell = as_rgba(image)
    factor = max(round(_CELL / max(cell.size)), 1)
    cell = cell.resize((cell.width * factor, cell.height * factor), Image.Resampling.NEAREST)
    cell.thumbnail((3 * _CELL, 4 * _CELL // 3))
    return cell


def _in_ascii(text: str) -> str:
    """Pillow's font draws the same box for all else. Letters lose their accents, and other scripts become escapes."""
    decomposed = unicodedata.normalize("NFKD", printable(text).replace("×", "x"))
    letters = "".join(character for character in decomposed if not unicodedata.combining(character))
    return letters.encode("ascii", "backslashreplace").decode()


def wrapped(text: str, font: ImageFont.ImageFont | ImageFont.FreeTypeFont, room: float, most_lines: int) -> list[str]:
    """Lines of at most `room` pixels. What does not fit on the last is cut off."""
    text, lines = _in_ascii(text[:400]), list[str]()
    while text and len(lines) < most_lines:
        fits = bisect(range(1, len(text) + 1), room, key=lambda end: font.getlength(text[:end]))
        if fits < len(text) and len(lines) == most_lines - 1:
            return [*lines, text[: fits - 2] + "..."]
        end = fits if fits == len(text) else text.rfind(" ", 0, fits + 1) + 1 or fits
        lines.append(text[:end].rstrip())
        text = text[end:]
    return lines
