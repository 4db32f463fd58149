"""`imfeed.nerf.load`: from a name or a path to scenes."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, TypeVar, Unpack, overload

from imfeed.core.arguments import as_tuple, flag, one_of, real_number, suggestion, whole_number
from imfeed.core.errors import DataError
from imfeed.data.split_names import canonical
from imfeed.data.splits import Splits
from imfeed.formats.catalog import tiny_nerf
from imfeed.formats.detect.scene_files import scene_files, split_of_transforms
from imfeed.nerf.capture import Capture, Frame, FramesBySplit, split_frames
from imfeed.nerf.frame_reading import FrameReader
from imfeed.nerf.llff import read_llff
from imfeed.nerf.npz_scene import read_npz
from imfeed.nerf.scene import Scene
from imfeed.nerf.transforms_json import read_blender, read_nerfstudio

_Path: TypeAlias = str | os.PathLike[str]
_Views: TypeAlias = Iterable[int] | slice
_Split = TypeVar("_Split")
_COLORS = {"white": 1.0, "black": 0.0}
_LAYOUTS = "transforms_train.json, transforms.json, poses_bounds.npy, or an .npz with images, poses and focal"


class _SceneOptions(TypedDict, total=False):
    downscale: int
    background: str | float | Sequence[float]
    near: float | None
    far: float | None
    held_out: _Views | Mapping[str, _Views] | None
    root: _Path | None
    download: bool
    on_error: str


@overload
def load(source: _Path, split: None = None, **options: Unpack[_SceneOptions]) -> Mapping[str, Scene]: ...
@overload
def load(source: _Path, split: str, **options: Unpack[_SceneOptions]) -> Scene: ...
def load(
    source: _Path,
    split: str | None = None,
    *,
    downscale: int = 1,
    background: str | float | Sequence[float] = "white",
    near: float | None = None,
    far: float | None = None,
    held_out: _Views | Mapping[str, _Views] | None = None,
    root: _Path | None = None,
    download: bool = True,
    on_error: str = "raise",
) -> Mapping[str, Scene] | Scene:
    """Open a scene, as a read-only mapping from split name to `Scene`, or as the one that `split` names.

    Args:
        source: The name `tiny-nerf`, or a scene's folder or file: Blender's `transforms_*.json`, nerfstudio's or
            instant-ngp's `transforms.json`, LLFF's `poses_bounds.npy`, or an `.npz` like `tiny_nerf_data.npz`.
        split: `train`, `valid` or `test`.
        downscale: How many times smaller than full resolution the images become. The intrinsics follow.
        background: What shows through transparent pixels: `white`, `black`, or a grey or an RGB colour on 0..1.
        near: Replaces the format's near bound.
        far: Replaces the format's far bound.
        held_out: Replaces the format's splits: the numbers of the test views, as a list or a slice, or a
            mapping from split name to such numbers. All other views are `train`.
        root: Where to look for a name first, and where to download it. A relative path is taken from there.
        download: Whether a name may be downloaded when no copy is found.
        on_error: `skip` drops frames that cannot be read, warns, and lists them in `scene.skipped`.
    """
    if not (split is None or isinstance(split, str)):
        raise TypeError(f"split must be a name such as 'train', but is {split!r}.")
    downscale, color = whole_number("downscale", downscale, 1), _color(background)
    skip_errors = one_of("on_error", on_error, ("raise", "skip")) == "skip"
    capture = open_capture(source, downscale, root, download)
    reader = FrameReader(downscale, color, _bounds(capture, near, far), skip_errors)
    scenes = splits_of(capture.splits if held_out is None else _held_out(capture.frames(), held_out), reader.scene)
    return scenes if split is None else scenes[split]


def splits_of(frames: FramesBySplit, make: Callable[[Sequence[Frame]], _Split]) -> Mapping[str, _Split]:
    openers = {name: partial(_open_split, make, each) for name, each in frames.items()}
    return Splits(openers, "give imfeed.nerf.load held_out= with the numbers of its views")


def open_capture(source: _Path, downscale: int | None, root: _Path | None = None, download: bool = True) -> Capture:
    path = _located(source, None if root is None else Path(root).expanduser(), flag("download", download))
    files = scene_files(path)
    if not files:
        below = [file.name for file in sorted(path.glob("*/")) if scene_files(file)] if path.is_dir() else []
        remedy = f"Choose a scene within it: {', '.join(below[:10])}." if below else "For images, use imfeed.load."
        raise DataError(f"{path} is not a scene, which has {_LAYOUTS}. {remedy}")
    if path.is_dir():
        _check_training_file_is_clear(path, files)
    suffix = files[0].suffix.lower()
    if suffix == ".json":
        return read_blender(files, downscale) if split_of_transforms(files[0]) else read_nerfstudio(files[0], downscale)
    return read_llff(files[0], downscale) if suffix == ".npy" else read_npz(files[0])


def _check_training_file_is_clear(folder: Path, files: Sequence[Path]) -> None:
    """Beside `transforms_test.json`, a `transforms.json` may hold the training views, or all views."""
    splits = set(filter(None, map(split_of_transforms, files)))
    if splits and "train" not in splits and (folder / "transforms.json").is_file():
        raise DataError(
            f"{folder} holds {files[0].name} and transforms.json, but no transforms_train.json, so it is unclear "
            "which views are for training. Open one of the files, or rename transforms.json to transforms_train.json."
        )


def _open_split(make: Callable[[Sequence[Frame]], _Split], frames: Callable[[], Sequence[Frame]]) -> _Split:
    return make(frames())


def _located(source: Any, root: Path | None, download: bool) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"nerf.load takes a name or a path, but got a {type(source).__name__}.")
    if source == "":
        raise ValueError("The source is an empty string. Give a name or a path.")
    if tiny_nerf.is_its_name(source):
        return tiny_nerf.located(root, download)
    path = (root or Path()) / Path(source).expanduser()
    if not path.exists():
        beside = os.listdir(path.parent)[:5000] if path.parent.is_dir() else []
        raise FileNotFoundError(
            f"There is no file or folder {path}, and the only scene with a name is {tiny_nerf.ENTRY.name}."
            f"{suggestion(path.name, [*beside, tiny_nerf.ENTRY.name])}"
        )
    return path.absolute()  # splits are read later, perhaps from another working directory


def _color(background: Any) -> tuple[float, ...]:
    given = _COLORS[one_of("background", background, _COLORS)] if isinstance(background, str) else background
    levels = tuple(real_number("background", level, 0, 1) for level in as_tuple(given))
    if len(levels) not in (1, 3):
        raise ValueError(f"background must be one level or three (red, green, blue), but is {background!r}.")
    return levels * (3 // len(levels))


def _bounds(capture: Capture, near: float | None, far: float | None) -> tuple[float, float]:
    near = capture.near if near is None else real_number("near", near, 0)
    far = capture.far if far is None else real_number("far", far, 0)
    if near >= far:
        raise ValueError(f"near must be less than far, but they are {near:g} and {far:g}. Pass both.")
    return near, far


def _held_out(frames: Sequence[Frame], held_out: Any) -> FramesBySplit:
    held: dict[str, list[int]] = {}
    seen: set[int] = set()
    for split, views in held_out.items() if isinstance(held_out, Mapping) else [("test", held_out)]:
        if not isinstance(split, str):
            raise TypeError(f"held_out must map names such as 'test' to views, but has the key {split!r}.")
        for number in _view_numbers(views, len(frames)):
            if number in seen:
                raise ValueError(f"held_out names view {number} twice. A view belongs to one split.")
            seen.add(number)
            held.setdefault(canonical(split), []).append(number)
    return split_frames(frames, held)


def _view_numbers(views: Any, count: int) -> Sequence[int]:
    if isinstance(views, slice):
        return range(count)[views]
    if isinstance(views, str) or not isinstance(views, Iterable):
        raise TypeError(
            f"held_out takes the numbers of views, but is {views!r}. Write [3, 5] for those two views, or "
            "slice(0, None, 8) for every eighth."
        )
    numbers = [whole_number("Each of held_out", view, -count) for view in views]
    if max(numbers, default=0) >= count:
        raise ValueError(f"held_out names view {max(numbers)}, but the scene has {count} views, from 0.")
    return [number % count for number in numbers]
