"""The layout of `tiny_nerf_data.npz`: `images`, `poses` and `focal` in one file.

With fewer than 102 views, the last is `test` and the one before it `valid`, as far as that leaves a view for `train`.
"""

from functools import partial
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes
from imfeed.data.conversion import as_nhwc, batch_layout, to_eight_bit, white_level
from imfeed.formats.arrays.npy import arrays_in
from imfeed.formats.format import errors_from
from imfeed.io.storage.mapped import Store
from imfeed.nerf.camera import FrameError, Lens, checked_number, checked_pose
from imfeed.nerf.capture import SYNTHETIC_BOUNDS, Capture, Frame, split_frames

_TRAINING_VIEWS, _TEST_VIEW = 100, 101
# Images on 0..255 have more than this share of their lit values above this level. Highlights on 0..1 do not.
_BRIGHT_SHARE, _BRIGHT_LEVEL = 0.1, 8
_CONTENTS = {"images": "images", "poses": "camera poses", "focal": "focal length"}


def read_npz(path: Path) -> Capture:
    saved = {array.key: array for array in arrays_in(path)}
    for key, meaning in _CONTENTS.items():
        if key not in saved:
            raise DataError(
                f"{path} has no {meaning}: a scene needs the arrays images, poses and focal, and it holds "
                f"{', '.join(filter(None, saved)) or 'no named ones'}. Save it again with {key}=."
            )
    store, images = saved["images"].read()
    poses, focal = (saved[key].read()[1].copy() for key in ("poses", "focal"))
    with errors_from(saved["images"]):
        images = as_nhwc(images, batch_layout(images.shape, None))
        white = _white_level([image for image in images if np.isfinite(image).all()])
    count = len(images)
    if not count or poses.shape[:1] != (count,):
        raise DataError(
            f"{path} holds {count} images and {len(poses) if poses.ndim else 0} poses. Give one pose for each image, "
            "and at least one image."
        )
    if focal.size not in (1, count):
        raise DataError(f"{path} holds {count} images and {focal.size} focal lengths. Give one, or one for each image.")
    focals = np.broadcast_to(focal.ravel(), count).tolist()
    read = partial(_eight_bit_image, store, white)
    frames = [
        Frame(path, number, "", partial(checked_pose, pose), partial(_lens, length), partial(read, image))
        for number, (image, pose, length) in enumerate(zip(images, poses, focals, strict=True))
    ]
    return Capture("tiny-nerf", frames.copy, split_frames(frames, _held_out(count)), *SYNTHETIC_BOUNDS)


def _white_level(images: list[Array]) -> int:
    """1 or 255, decided once for all views, since a dark view on 0..255 looks like one on 0..1.

    Renderers write highlights far above 1. Taking those for a sign of 0..255 would turn every view black.
    """
    if white_level(images) == 1:
        return 1
    if all(image.dtype.kind in "ui" or (image == np.rint(image)).all() for image in images):
        return 255
    bright, lit = (sum(np.count_nonzero(image > level) for image in images) for level in (_BRIGHT_LEVEL, 0))
    return 255 if bright > _BRIGHT_SHARE * lit else 1


def _held_out(count: int) -> dict[str, list[int]]:
    if count > _TEST_VIEW:
        return {"test": [_TEST_VIEW], "valid": [view for view in range(_TRAINING_VIEWS, count) if view != _TEST_VIEW]}
    return {"test": [count - 1] * (count > 1), "valid": [count - 2] * (count > 2)}


def _lens(focal: object) -> Lens:
    return Lens(checked_number("focal length", focal, 0))


def _eight_bit_image(store: Store | None, white: int, image: Array) -> Bytes:
    if store:
        store.check_unchanged()  # splits are read from the mapped file long after it was opened
    if not np.isfinite(image).all():
        raise FrameError("its pixels hold NaN or infinity. Render it again.")
    try:
        levels = to_eight_bit(image, quantize=True, white=white)
    except ValueError:
        raise FrameError(
            f"its pixels run from {image.min():g} to {image.max():g}, but the views as a whole are taken to be on "
            f"0..{white}. Clip, scale or tone-map them to 0..1 or 0..255."
        ) from None
    return levels.repeat(3, axis=2) if levels.shape[2] == 1 else levels
