"""Recognises NeRF scenes. `imfeed.nerf` reads them; `imfeed.load` would lose their cameras."""

import os
from collections.abc import Sequence
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.data.split_names import split_in
from imfeed.formats.arrays.npy import arrays_in
from imfeed.io.file_names import is_hidden
from imfeed.io.storage.compressed import head

_LLFF = "poses_bounds.npy"


class IsAScene(DataError, ValueError):
    """A scene was given where a data set of images is wanted."""

    def __init__(self, source: object) -> None:
        super().__init__(source)

    def __str__(self) -> str:
        source = str(self.args[0])
        return f"{source} is a NeRF scene, with a camera for each image. Open it with imfeed.nerf.load({source!r})."


def split_of_transforms(path: Path) -> str | None:
    """The split of a file named as Blender's are."""
    stem, _, word = path.stem.lower().partition("_")
    return split_in(word) if stem == "transforms" and word.isalpha() and path.suffix.lower() == ".json" else None


def scene_files(path: Path, listed: Sequence[str] | None = None) -> list[Path]:
    """The file or files that hold the cameras if this is a scene, going by names alone.

    `listed` are the names in the folder, where the caller has them already.
    """
    if not path.is_dir():
        return [path] if path.suffix.lower() in (".json", ".npy", ".npz") else []
    try:
        held = os.listdir(path) if listed is None else listed
    except OSError as error:
        raise DataError(f"{path} cannot be listed: {error.strerror}.") from error
    names = sorted(name for name in held if name.endswith((".json", ".npy", ".npz")))
    files = [path / name for name in names if not is_hidden(name)]
    archives = [file for file in files if file.suffix == ".npz"]
    return (
        [file for file in files if split_of_transforms(file)]
        or [path / name for name in ("transforms.json", _LLFF) if name in names][:1]
        or archives * (len(archives) == 1)
    )


def is_scene(path: Path, listed: Sequence[str] | None = None) -> bool:
    """Whether the content bears the names out. What cannot be read is left for its own format to report."""
    try:
        files = scene_files(path, listed) if os.path.exists(path) else []
        if files and files[0].suffix.lower() == ".npz":
            return {"images", "poses", "focal"} <= {array.key for array in arrays_in(files[0])}
    except DataError:
        return False
    return any(_has_cameras(file) if file.suffix.lower() == ".json" else file.name == _LLFF for file in files)


def _has_cameras(file: Path) -> bool:
    start = head(file, 1 << 20).replace(b"\0", b"")  # which makes ASCII of UTF-16 keys
    return any(key in start for key in (b'"transform_matrix"', b'"camera_angle_x"', b'"fl_x"'))
