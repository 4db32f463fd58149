"""A NeRF scene as `info` and `show` see it: on white, with its images at the largest size that is there."""

from contextlib import suppress
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array
from imfeed.data.split_names import canonical
from imfeed.nerf.camera import FrameError
from imfeed.nerf.frame_reading import FrameReader
from imfeed.nerf.scene_loading import open_capture, splits_of


class OpenedScene:
    def __init__(self, source: str, split: str | None, options: dict[str, Any]) -> None:
        if foreign := sorted(options.keys() - {"root", "download", "on_error"}):
            raise ValueError(f"{source} is a NeRF scene, which has no use for --{foreign[0].replace('_', '-')}.")
        capture = open_capture(source, None, options.get("root"), options.get("download", True))
        self.name, self.format, self.frames = source, capture.format, splits_of(capture.splits, list)
        self.chosen = list(self.frames) if split is None else [canonical(split)]
        self.reader = FrameReader(None, (1.0, 1.0, 1.0), (capture.near, capture.far), options.get("on_error") == "skip")

    def valid_poses(self) -> dict[str, Array]:
        """By split. A broken frame or split does not block the others."""
        by_split = {}
        for split in self.frames:
            with suppress(DataError):
                poses = []
                for frame in self.frames[split]:
                    with suppress(FrameError):
                        poses.append(frame.pose())
                by_split[split] = np.array(poses, np.float64).reshape(-1, 4, 4)
        return by_split
