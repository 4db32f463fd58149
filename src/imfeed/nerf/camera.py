"""Camera intrinsics as a file states them (`Lens`) and for an image of known size (`Camera`), and their checks."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array

NO_DISTORTION = (0.0,) * 6
_LONGEST_RAY = 1e18  # whose square still fits in float32


class FrameError(Exception):
    """A problem with one frame, and its remedy. The caller adds the names of the file and the frame."""


class Camera(NamedTuple):
    """Intrinsics in pixels of the loaded image, whose top left corner is at (0, 0)."""

    height: int
    width: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = NO_DISTORTION
    """k1, k2, k3, k4, p1, p2."""

    def downscaled(self, factor: int) -> "Camera":
        """Leftover rows and columns are cut evenly from both sides, so that a centred camera stays centred."""
        (height, spare_rows), (width, spare_columns) = divmod(self.height, factor), divmod(self.width, factor)
        if not (height and width):
            raise FrameError(f"its image of {self.height}×{self.width} would shrink to nothing. Lower downscale.")
        cx, cy = (self.cx - spare_columns / 2) / factor, (self.cy - spare_rows / 2) / factor
        return Camera(height, width, self.fx / factor, self.fy / factor, cx, cy, self.distortion)


class Angle(NamedTuple):
    """A full field of view, which gives a focal length once the image's size is known."""

    radians: float


@dataclass(frozen=True)
class Lens:
    """Intrinsics in pixels at full resolution. None is filled in from the image, or from the other focal length."""

    fx: float | Angle | None
    fy: float | Angle | None = None
    cx: float | None = None
    cy: float | None = None
    height: float | None = None
    width: float | None = None
    distortion: tuple[float, ...] = NO_DISTORTION

    def reduction(self, height: int, width: int) -> int:
        """How many times smaller than the camera's an image is. It is 1 unless both sides agree on a whole number."""
        if not (self.height and self.width):
            return 1
        factor = max(round(max(self.height, self.width) / max(height, width)), 1)
        return factor if max(abs(self.height / factor - height), abs(self.width / factor - width)) < 1 else 1

    def camera(self, height: int, width: int, factor: int) -> Camera:
        """The camera of an image that was stored `factor` times smaller, with its sides rounded either way."""
        full_height, full_width = self.height or height * factor, self.width or width * factor
        if max(abs(full_height / factor - height), abs(full_width / factor - width)) >= 1:
            turned = max(abs(full_height / factor - width), abs(full_width / factor - height)) < 1
            remedy = (
                "Poses refer to the pixels as they are stored, whatever EXIF says, so turn the image itself."
                if turned
                else "Restore the image. A copy must be a whole number of times smaller, and in images_N that is N."
            )
            raise FrameError(
                f"its image is {height} high and {width} wide, but its camera is for one {full_height / factor:g} "
                f"high and {full_width / factor:g} wide. {remedy}"
            )
        fx, fy = _in_pixels(self.fx, full_width) / factor, _in_pixels(self.fy, full_height) / factor
        cx = width / 2 if self.cx is None else self.cx * width / full_width
        cy = height / 2 if self.cy is None else self.cy * height / full_height
        return Camera(height, width, fx or fy, fy or fx, cx, cy, self.distortion)


def _in_pixels(focal: float | Angle | None, side: float) -> float:
    if isinstance(focal, Angle):
        return side / 2 / tangent if (tangent := math.tan(focal.radians / 2)) else math.inf
    return focal or 0.0


def check_rays_are_finite(camera: Camera, pose: Array) -> None:
    """Numbers that are each finite can still overflow float32 when they are multiplied."""
    scale = max(float(np.abs(pose[:3, :3]).max()), 1)
    for focal, centre, side in ((camera.fx, camera.cx, camera.width), (camera.fy, camera.cy, camera.height)):
        if not (scale < _LONGEST_RAY and scale * (abs(centre) + side) / _LONGEST_RAY < focal < math.inf):
            raise FrameError(
                f"its focal length {focal:g}, centre {centre:g} and pose give rays that are not finite. Correct them."
            )


def checked_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number strictly between the bounds. It may be written as text."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not low < number < high:
        bounds = f" above {low:g}" * math.isfinite(low) + f" and below {high:g}" * math.isfinite(high)
        raise FrameError(f"its {name} is {value!r:.60}, but must be a finite number{bounds}. Correct it.")
    return number


def checked_pose(matrix: Any) -> Array:
    """A 3×4 or 4×4 camera-to-world matrix as 4×4 float32."""
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            given = np.array(matrix, np.float32)
    except (TypeError, ValueError, OverflowError):
        raise FrameError("its pose is not a 3×4 or 4×4 matrix of numbers. Write it as a list of rows.") from None
    if given.shape not in ((3, 4), (4, 4)):
        raise FrameError(f"its pose has the shape {given.shape}, not 3×4 or 4×4. Give the camera-to-world matrix.")
    if not np.isfinite(given).all():
        raise FrameError("its pose is not finite: it holds NaN or infinity. Estimate the pose again.")
    if given[3:, :3].any() and not given[:3, 3].any():
        raise FrameError("its pose has the position in the last row, not the last column. Transpose it.")
    if len(given) == 4 and given[3].any() and not np.allclose(given[3], (0, 0, 0, 1), atol=1e-3):
        row = " ".join(f"{value:g}" for value in given[3])
        raise FrameError(f"its pose ends in the row {row}, not 0 0 0 1. Give the camera-to-world matrix.")
    if np.linalg.matrix_rank(given[:3, :3].astype(np.float64)) < 3:
        raise FrameError("its pose holds no rotation: the 3×3 part is singular. Estimate the pose again.")
    pose = np.eye(4, dtype=np.float32)
    pose[:3] = given[:3]
    return pose
