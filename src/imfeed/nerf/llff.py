"""LLFF's `poses_bounds.npy`, whose rows pair with the sorted files of the folder `images`."""

from functools import partial
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array
from imfeed.formats.arrays.npy import arrays_in
from imfeed.io.file_names import is_hidden
from imfeed.nerf.camera import FrameError, Lens, checked_number, checked_pose
from imfeed.nerf.capture import Capture, Frame, split_frames
from imfeed.nerf.frame_images import SUFFIXES, folder_for, read_image

_HOLD_OUT_EVERY = 8
# The bounds come from sparse points, so the original NeRF starts a little before the nearest.
_NEAR_MARGIN = 0.9


def read_llff(path: Path, downscale: int | None) -> Capture:
    rows = _rows(path)
    folder, factor = folder_for(path.with_name("images"), downscale, lambda each: len(_images_in(each)) == len(rows))
    if not folder.is_dir():
        raise DataError(f"{path} has no folder images or images_N beside it. Put the scene's images in {folder}.")
    names = _images_in(folder)
    if len(names) != len(rows):
        odd = f"frame {len(names)} has no image" if len(names) < len(rows) else f"{names[len(rows)]} has no pose"
        raise DataError(
            f"{path} holds {len(rows)} poses, but {folder} holds {len(names)} images. They are paired in order, so "
            f"{odd}, and any other pair may be wrong. Keep exactly the images that the poses were estimated from."
        )
    frames = []
    for number, (name, row) in enumerate(zip(names, rows, strict=True)):
        pose, lens, image = partial(_pose, row), partial(_lens, row), partial(read_image, folder / name)
        frames.append(Frame(path, number, f"{folder.name}/{name}", pose, lens, image, factor))
    # Should no row have valid bounds, every frame is refused, and these are never seen.
    bounds = [row[15:] for row in rows if _has_bounds(row)] or [(0, 1)]
    splits = split_frames(frames, {"test": range(0, len(frames), _HOLD_OUT_EVERY) if len(frames) > 1 else ()})
    return Capture("llff", frames.copy, splits, _NEAR_MARGIN * float(np.min(bounds)), float(np.max(bounds)))


def _images_in(folder: Path) -> list[str]:
    return sorted(
        file.name for file in folder.iterdir() if file.suffix.lower() in SUFFIXES and not is_hidden(file.name)
    )


def _rows(path: Path) -> Array:
    saved = next(iter(arrays_in(path)), None)
    if saved is None or saved.shape[1:] != (17,) or not saved.shape[0] or saved.dtype.kind not in "fiu":
        held = f"{saved.dtype} of shape {saved.shape}" if saved else "no array"
        raise DataError(
            f"{path} holds {held}, but LLFF has a row of 17 numbers for each view: a 3×5 matrix, near and far. "
            "Export the poses again."
        )
    with np.errstate(all="ignore"):  # frames with such numbers are refused one by one
        return saved.read()[1].astype(np.float64)


def _has_bounds(row: Array) -> bool:
    return bool(0 <= row[15] < row[16] < np.inf)


def _pose(row: Array) -> Array:
    down, right, back, position, _ = row[:15].reshape(3, 5).T
    return checked_pose(np.stack([right, -down, back, position], axis=1))


def _lens(row: Array) -> Lens:
    if not _has_bounds(row):
        raise FrameError(f"its bounds are {row[15]:g} and {row[16]:g}, but must be 0 <= near < far. Correct them.")
    named = zip(("height", "width", "focal length"), row[4:15:5].tolist(), strict=True)
    height, width, focal = (checked_number(name, value, 0) for name, value in named)
    return Lens(focal, height=height, width=width)
