"""Lays out images and their captions as one image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from imfeed.core.ndarrays import Bytes
from imfeed.core.printing import printable

_CELL, _GAP, _TILE_GAP, _LINE, _MARGIN = 96, 4, 22, 20, 16
_WIDTH = 1320
_PAPER, _INK, _FAINT = (246, 246, 244), (25, 25, 25), (110, 110, 110)


class Tile(NamedTuple):
    """One sample: a caption above some H×W×C images, which stand side by side."""

    caption: str
    images: Sequence[Bytes]


def draw_grid(title: str, subtitle: str, tiles: Sequence[Tile], banner: Image.Image | None = None) -> Image.Image:
    """A banner goes above the tiles."""
    rows = [[_cell(image) for image in tile.images] for tile in tiles]
    cell_widths = [max(cell.width for cell in column) for column in zip(*rows, strict=True)]
    tile_width = sum(cell_widths) + _GAP * (len(cell_widths) - 1)
    tile_height = max(cell.height for row in rows for cell in row) + _LINE + _GAP * 2
    across = min(max(_WIDTH // (tile_width + _TILE_GAP), 1), len(rows))
    top = _MARGIN + 2 * _LINE + 12
    width = max(2 * _MARGIN + across * (tile_width + _TILE_GAP) - _TILE_GAP, 640)
    if banner:
        top, width = top + banner.height + _MARGIN, max(width, banner.width + 2 * _MARGIN)
    sheet = Image.new("RGB", (width, top + -(-len(rows) // across) * tile_height + _MARGIN // 2), _PAPER)
    if banner:
        sheet.paste(banner, (_MARGIN, top - banner.height - _MARGIN), banner)
    _write(sheet, (_MARGIN, _MARGIN), title, 17, _INK, width - 2 * _MARGIN)
    _write(sheet, (_MARGIN, _MARGIN + _LINE + 3), subtitle, 13, _FAINT, width - 2 * _MARGIN)
    for index, (tile, row) in enumerate(zip(tiles, rows, strict=True)):
        x, y = _MARGIN + index % across * (tile_width + _TILE_GAP), top + index // across * tile_height
        _write(sheet, (x, y + 3), tile.caption, 13, _INK, tile_width)
        for cell, cell_width in zip(row, cell_widths, strict=True):
            sheet.paste(cell, (x, y + _LINE), cell)
            x += cell_width + _GAP
    return sheet


def _cell(image: Bytes) -> Image.Image:
    """Small images are enlarged by a whole factor, so that every pixel can be seen as it is."""
    cell = Image.fromarray(np.ascontiguousarray(image[..., 0] if image.shape[2] == 1 else image)).convert("RGBA")
    factor = max(round(_CELL / max(cell.size)), 1)
    cell = cell.resize((cell.width * factor, cell.height * factor), Image.Resampling.NEAREST)
    cell.thumbnail((3 * _CELL, 4 * _CELL // 3))
    return cell


def _write(sheet: Image.Image, corner: tuple[int, int], text: str, size: int, ink: tuple[int, ...], room: int) -> None:
    font, text = ImageFont.load_default(size), printable(text[:300])
    while len(text) > 4 and font.getlength(text) > room:
        text = text[:-4] + "..."
    ImageDraw.Draw(sheet).text(corner, text, ink, font)
