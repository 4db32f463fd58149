"""A scene's image files: finding the right size of them, reading them, and downscaling them."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes
from imfeed.io.decoding import ImageError, decode, kind_of
from imfeed.nerf.camera import FrameError

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")


def folder_for(images: Path, downscale: int | None, coverage: Callable[[Path], int]) -> tuple[Path, int]:
    """Of `images` and its smaller copies `images_N`, the one that needs the least shrinking, with its N.

    With no downscale it is the one with the largest images. Folders with less `coverage` of the scene's views
    than another are passed over, since a copy may have been interrupted.
    """
    names = os.listdir(images.parent) if os.path.isdir(images.parent) else []
    matches = (re.fullmatch(rf"{re.escape(images.name)}(?:_([1-9]\d*))?", name) for name in sorted(names, reverse=True))
    folders = {int(match[1] or 1): images.with_name(match[0]) for match in matches if match}
    folders = {factor: folder for factor, folder in folders.items() if folder.is_dir() and os.listdir(folder)}
    if not folders:
        return images, 1
    usable = [min(folders)] if downscale is None else [factor for factor in folders if downscale % factor == 0]
    if not usable:
        raise DataError(
            f"{images.parent} has no images for downscale={downscale}, which counts from full resolution: it holds "
            f"only {', '.join(folders[factor].name for factor in sorted(folders))}. "
            f"Pass downscale={min(folders)}, or a multiple of it."
        )
    best = max(usable, key=lambda factor: (coverage(folders[factor]), factor)) if len(usable) > 1 else usable[0]
    return folders[best], best


def image_at(path: Path) -> str | None:
    """Blender's files leave out the suffix."""
    spellings = (str(path), *(f"{path}{suffix}" for each in SUFFIXES for suffix in (each, each.upper())))
    return next(filter(os.path.isfile, spellings), None)


def read_image(path: Path) -> Bytes:
    """The pixels as they are stored. Pose estimators ignore EXIF's orientation, so applying it would turn the rays."""
    found = image_at(path)
    if found is None:
        raise FrameError(f"its image {path}{'' if path.suffix else '.png'} is missing. Restore it.")
    try:
        data = Path(found).read_bytes()
        image = decode(data, 3 if kind_of(data) == "JPEG" else 4, exif_rotate=False)
    except OSError as error:
        raise FrameError(f"its image {found} cannot be read: {error.strerror}.") from None
    except ImageError as error:
        raise FrameError(f"its image {found} cannot be read. {error}") from None
    if image.shape[2] == 4 and image[..., 3].min() == 255:
        return np.dstack([image[..., channel] for channel in range(3)])
    return image


def downscaled(image: Bytes, factor: int) -> Bytes:
    """The mean of each factor×factor square, cut as `Camera.downscaled` says.

    Colours are weighted by their alpha. Otherwise those of invisible pixels would bleed into the edges.
    """
    if factor == 1:
        return image
    alpha = image[..., 3:]
    weighted = image[..., :3] * alpha.astype(np.uint16) if alpha.size else image
    sums = _sums(_sums(weighted, factor, 0), factor, 1)
    area = 4 * factor * factor
    if not alpha.size:
        return _rounded(sums, area)
    weights = _sums(_sums(alpha, factor, 0), factor, 1)
    return np.dstack([_rounded(sums, np.maximum(weights, 1)), _rounded(weights, area)])


def _sums(values: Array, factor: int, axis: int) -> Array:
    """Twice the sum of each run of `factor` values along an axis, since the runs may start half-way through one."""
    values = values.swapaxes(0, axis)
    count, spare = divmod(len(values), factor)
    totals = np.zeros_like(values[:count], np.int64)
    starts = {spare // 2, (spare + 1) // 2}
    for start in starts:
        for at in range(start, start + factor):
            totals += values[at::factor][:count]
    return (totals * (2 // len(starts))).swapaxes(0, axis)


def _rounded(sums: Array, divisor: Array | int) -> Bytes:
    quotients: Array = (sums + divisor // 2) // divisor
    return quotients.astype(np.uint8)
