"""Blender's `transforms_<split>.json`, and the single `transforms.json` of nerfstudio and instant-ngp.

The frames of a single `transforms.json` are sorted by path. `train_filenames`, `val_filenames` and `test_filenames`
give its splits, and without them the training views are evenly spread. It has no bounds, so they are guessed from the
largest distance of a camera from the cameras' mean.
"""

import functools
import json
import math
import posixpath
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes
from imfeed.data.split_names import in_usual_order
from imfeed.formats.detect.scene_files import split_of_transforms
from imfeed.formats.format import diagnose
from imfeed.nerf.camera import FrameError, checked_pose
from imfeed.nerf.capture import SYNTHETIC_BOUNDS, Capture, Frame, FramesBySplit, split_frames
from imfeed.nerf.frame_images import folder_for, image_at, read_image
from imfeed.nerf.lens_keys import lens_of

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_LISTS = {"train": "train_filenames", "valid": "val_filenames", "test": "test_filenames"}
_TRAINING_SHARE = 0.9
# Near and far as multiples of the cameras' largest distance from their centre. The files hold no bounds or scale.
_BOUNDS_IN_RADII = (0.05, 4.0)


def read_blender(files: Sequence[Path], downscale: int | None) -> Capture:
    """Frames stay in the file's order, since sorting would put r_10 before r_2."""
    names = in_usual_order(list(set(filter(None, map(split_of_transforms, files)))))
    splits: FramesBySplit = {split: partial(_frames_of, [split], files, downscale) for split in names}
    return Capture("blender", partial(_frames_of, names, files, downscale), splits, *SYNTHETIC_BOUNDS)


def _frames_of(splits: Sequence[str], files: Sequence[Path], downscale: int | None) -> list[Frame]:
    chosen = (file for split in splits for file in files if split_of_transforms(file) == split)
    return [frame for file in chosen for frame in _frames(file, _parsed(file), downscale)]


def read_nerfstudio(path: Path, downscale: int | None) -> Capture:
    top = _parsed(path)
    frames = sorted(_frames(path, top, downscale), key=lambda frame: PurePosixPath(frame.name).parts)
    return Capture("nerfstudio", frames.copy, _splits(path, top, frames), *_guessed_bounds(frames))


def _parsed(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    try:
        text = content.decode(json.detect_encoding(content))
        # instant-ngp allows comments. They become blanks, so that errors keep their line and column.
        top = json.loads(_STRING_OR_COMMENT.sub(lambda match: match[1] or re.sub(".", " ", match[0]), text))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path} is not UTF-8 text, from line {line}. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        diagnosis = diagnose(text[:512].encode(errors="replace") or b" ", len(content))
        raise DataError(f"{path} {diagnosis or f'is not valid JSON ({error}). Correct or restore it.'}") from None
    if not isinstance(top, dict) or not isinstance(top.get("frames"), list) or not top["frames"]:
        raise DataError(f'{path} lists no frames. It needs "frames": a list with a file_path and a pose for each view.')
    return top


def _frames(path: Path, top: dict[str, Any], downscale: int | None) -> list[Frame]:
    entries = [entry if isinstance(entry, dict) else {} for entry in top["frames"]]
    names = [_normalized_path(keys.get("file_path")) for keys in entries]

    def coverage(folder: Path) -> int:
        return sum(image_at(_image_file(path.parent, name, lambda _: (folder, 1))[0]) is not None for name in names)

    choose = functools.cache(partial(folder_for, downscale=downscale, coverage=coverage))
    frames = []
    for number, (keys, name) in enumerate(zip(entries, names, strict=True)):
        file, factor = _image_file(path.parent, name, choose)
        image = partial(read_image, file) if name else _no_image
        frames.append(Frame(path, number, name, partial(_pose, keys), partial(lens_of, keys, top), image, factor))
    return frames


def _normalized_path(file_path: object) -> str:
    return posixpath.normpath(file_path.replace("\\", "/")) if isinstance(file_path, str) and file_path else ""


def _image_file(folder: Path, name: str, choose: Callable[[Path], tuple[Path, int]]) -> tuple[Path, int]:
    """The file to read and its downscale factor. A file in `images` may be read from a smaller copy of that folder."""
    parts = Path(name).parts
    if "images" not in parts[:-1]:
        return folder / name, 1
    depth = max(at for at, part in enumerate(parts[:-1], 1) if part == "images")
    images, factor = choose(folder.joinpath(*parts[:depth]))
    return images.joinpath(*parts[depth:]), factor


def _no_image() -> Bytes:
    raise FrameError("it names no image. Give it a file_path.")


def _pose(keys: dict[str, Any]) -> Array:
    if "transform_matrix" not in keys:
        raise FrameError("it has no pose. Give it a transform_matrix.")
    return checked_pose(keys["transform_matrix"])


def _splits(path: Path, top: dict[str, Any], frames: list[Frame]) -> FramesBySplit:
    lists = {split: key for split, key in _LISTS.items() if top.get(key) is not None}
    if not lists:
        training = np.linspace(0, len(frames) - 1, math.ceil(len(frames) * _TRAINING_SHARE), dtype=int)
        return split_frames(frames, {"test": np.delete(np.arange(len(frames)), training).tolist()})
    held = {}
    for split, key in lists.items():
        if not isinstance(top[key], list):
            raise DataError(f"{path}: {key} must be a list of file paths, but is {top[key]!r:.60}.")
        names = set(map(_normalized_path, top[key]))
        if unknown := sorted(names - {frame.name for frame in frames}):
            raise DataError(f"{path}: {key} lists {unknown[0]!r}, which is no frame's file_path. Correct or remove it.")
        held[split] = [number for number, frame in enumerate(frames) if frame.name in names]
    return split_frames(frames, held)


def _guessed_bounds(frames: list[Frame]) -> tuple[float, float]:
    positions = []
    for frame in frames:
        with suppress(FrameError):  # it is reported when its split is opened
            positions.append(frame.pose()[:3, 3].astype(np.float64))
    radius = float(np.linalg.norm(positions - np.mean(positions, axis=0), axis=1).max()) if positions else 0.0
    return (_BOUNDS_IN_RADII[0] * radius, _BOUNDS_IN_RADII[1] * radius) if radius else SYNTHETIC_BOUNDS
