"""Draws a scene's cameras from three sides, each as a pyramid that opens the way it looks."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from imfeed.core.ndarrays import Array
from imfeed.data.split_names import USUAL_SPLITS

_SIDE, _GAP, _PADDING = 412, 12, 32
_OVERSAMPLING = 3  # Pillow does not smooth lines
_PAPER, _FAINT = (255, 255, 255), (110, 110, 110)
_SPLIT_COLORS = ((0, 114, 178), (0, 158, 115), (213, 94, 0), (204, 121, 167))
# Each panel's caption, with the azimuth and the elevation of its eye in degrees.
_PANELS = (("from an angle", 35, 28), ("from above", 0, 90), ("from the side", 0, 0))
# The outline of a pyramid, through its tip (0) and the corners of its image (1 to 4).
_OUTLINE = (0, 1, 2, 0, 3, 4, 0, 2, 3, 4, 1)


def draw_cameras(poses: Mapping[str, Array], half_width: float, half_height: float) -> Image.Image:
    """`poses` are by split. The image plane at depth 1 reaches `half_width` and `half_height` from its centre."""
    joined = np.concatenate(list(poses.values()))
    colors = {split: _SPLIT_COLORS[(*USUAL_SPLITS, split).index(split)] for split in poses}
    inks = [colors[split] for split, each in poses.items() for _ in each]
    reach = float(np.linalg.norm(np.ptp(joined[:, :3, 3], axis=0)) or np.linalg.norm(joined[0, :3, 3]) or 1)
    corners = [(x * half_width, y * half_height, -1) for x, y in ((-1, 1), (1, 1), (1, -1), (-1, -1))]
    size = reach * max(min(0.35 / math.sqrt(len(joined)), 0.07), 0.015)  # smaller in a crowd
    shape = np.array([(0, 0, 0), *corners]) * size / max(half_width, half_height, 1)
    pyramids = joined[:, np.newaxis, :3, 3] + shape @ joined[:, :3, :3].transpose(0, 2, 1)
    # The world's axes, unless its origin lies so far off that the cameras would shrink to a dot.
    is_near = np.linalg.norm(joined[:, :3, 3].mean(axis=0)) <= 2 * reach
    axes = np.vstack([np.zeros(3), np.eye(3) * reach * 0.1]) if is_near else np.empty((0, 3))
    sheet = Image.new("RGBA", (len(_PANELS) * (_SIDE + _GAP) - _GAP, _SIDE + 24))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for index, (caption, azimuth, elevation) in enumerate(_PANELS):
        eye = _eye(azimuth, elevation) @ _upright(joined)
        sheet.paste(_panel(pyramids @ eye.T, inks, axes @ eye.T), (index * (_SIDE + _GAP), 0))
        pen.text((index * (_SIDE + _GAP) + 8, 6), caption, _FAINT, font)
    x = 0.0
    for split, each in poses.items():
        label = f"{split}: {len(each):,}"
        pen.rectangle((x, _SIDE + 10, x + 9, _SIDE + 19), colors[split])
        pen.text((x + 15, _SIDE + 7), label, _FAINT, font)
        x += font.getlength(label) + 35
    return sheet


def _upright(poses: Array) -> Array:
    """A rotation that takes to z the world's axis that is most nearly up for the cameras. Files do not say which."""
    up = poses[:, :3, 1].mean(axis=0)
    axis = int(np.abs(up).argmax())
    sign = math.copysign(1, up[axis])
    rotation: Array = np.roll(np.eye(3), 2 - axis, axis=0) * [[1], [sign], [sign]]
    return rotation


def _eye(azimuth: float, elevation: float) -> Array:
    """The directions right, up and towards the eye, as rows."""
    turn, tilt = math.radians(azimuth), math.radians(elevation)
    right = np.array([math.cos(turn), math.sin(turn), 0])
    towards = np.array([math.sin(turn) * math.cos(tilt), -math.cos(turn) * math.cos(tilt), math.sin(tilt)])
    return np.stack([right, np.cross(towards, right), towards])


def _panel(pyramids: Array, inks: list[tuple[int, int, int]], axes: Array) -> Image.Image:
    side = _SIDE * _OVERSAMPLING
    points = np.vstack([pyramids.reshape(-1, 3), axes])[:, :2]
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    scale = (side - 2 * _PADDING * _OVERSAMPLING) / np.ptp(points, axis=0).max()

    def placed(points: Array) -> list[tuple[float, float]]:
        return [(side / 2 + x, side / 2 - y) for x, y in ((points[:, :2] - middle) * scale).tolist()]

    panel = Image.new("RGB", (side, side), _PAPER)
    pen, font = ImageDraw.Draw(panel, "RGBA"), ImageFont.load_default(12 * _OVERSAMPLING)
    ends = placed(axes)
    for name, end in zip("xyz", ends[1:], strict=False):
        if math.dist(ends[0], end) > 1:
            pen.line([ends[0], end], _FAINT, _OVERSAMPLING)
            pen.text((end[0] + 8, end[1] - 4), name, _FAINT, font, "ls")
    for index in np.argsort(pyramids[:, 0, 2], kind="stable"):
        spots = placed(pyramids[index])
        pen.polygon(spots[1:], (*inks[index], 50))
        for start, end in itertools.pairwise(spots[corner] for corner in _OUTLINE):
            pen.line([start, end], inks[index], _OVERSAMPLING)
    return panel.reduce(_OVERSAMPLING)
