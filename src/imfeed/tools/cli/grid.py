"""Draws a labelled grid of images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from imfeed.core.home import atomic_write
from imfeed.core.ndarrays import Bytes

_CELL, _GAP, _GROUP_GAP, _LINE, _MARGIN = 96, 4, 22, 20, 16
_WIDTH = 1320
_PAPER, _INK, _FAINT = (246, 246, 244), (25, 25, 25), (110, 110, 110)


def save_grid(
    path: Path,
    title: str,
    subtitle: str,
    groups: Sequence[tuple[str, Sequence[Bytes]]],
    banner: Image.Image | None = None,
) -> None:
    """Each group is a caption with some H×W×C images, drawn side by side. A banner goes above them."""
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise ValueError(f"{path} does not end as an image's name does. End it with .png.")
    rows = [[_image(image) for image in images] for _, images in groups]
    cell_widths = [max(row[column].width for row in rows) for column in range(len(rows[0]))]
    group_width = sum(cell_widths) + _GAP * (len(cell_widths) - 1)
    group_height = max(pillow_image.height for row in rows for pillow_image in row) + _LINE + _GAP * 2
    across = min(max(_WIDTH // (group_width + _GROUP_GAP), 1), len(rows))
    top = _MARGIN + 2 * _LINE + 12
    width = max(2 * _MARGIN + across * (group_width + _GROUP_GAP) - _GROUP_GAP, 640)
    if banner:
        top, width = top + banner.height + _MARGIN, max(width, banner.width + 2 * _MARGIN)
    sheet = Image.new("RGB", (width, top + -(-len(rows) // across) * group_height + _MARGIN // 2), _PAPER)
    if banner:
        sheet.paste(banner, (_MARGIN, top - banner.height - _MARGIN), banner)
    _write(sheet, (_MARGIN, _MARGIN), title, 17, _INK, width - 2 * _MARGIN)
    _write(sheet, (_MARGIN, _MARGIN + _LINE + 3), subtitle, 13, _FAINT, width - 2 * _MARGIN)
    for index, ((caption, _), row) in enumerate(zip(groups, rows, strict=True)):
        x, y = _MARGIN + index % across * (group_width + _GROUP_GAP), top + index // across * group_height
        _write(sheet, (x, y + 3), caption, 13, _INK, group_width)
        for pillow_image, cell_width in zip(row, cell_widths, strict=True):
            sheet.paste(pillow_image, (x, y + _LINE), pillow_image)
            x += cell_width + _GAP
    with atomic_write(path) as file:
        sheet.save(file, kind)


def _image(image: Bytes) -> Image.Image:
    """Small images are enlarged by a whole factor, so that every pixel can be seen as it is."""
    pillow_image = Image.fromarray(np.ascontiguousarray(image[..., 0] if image.shape[2] == 1 else image)).convert(
        "RGBA"
    )
    factor = max(round(_CELL / max(pillow_image.size)), 1)
    pillow_image = pillow_image.resize(
        (pillow_image.width * factor, pillow_image.height * factor), Image.Resampling.NEAREST
    )
    pillow_image.thumbnail((3 * _CELL, 4 * _CELL // 3))
    return pillow_image


def _write(sheet: Image.Image, corner: tuple[int, int], text: str, size: int, ink: tuple[int, ...], room: int) -> None:
    font, text = ImageFont.load_default(size), text[:300]
    while len(text) > 4 and font.getlength(text) > room:
        text = text[:-4] + "..."
    ImageDraw.Draw(sheet).text(corner, text, ink, font)
