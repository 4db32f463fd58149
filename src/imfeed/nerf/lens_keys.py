"""The camera keys of Blender's, nerfstudio's and instant-ngp's JSON files."""

import math
from collections.abc import Mapping
from typing import Any

from imfeed.nerf.camera import Angle, FrameError, Lens, checked_number

_MODELS = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL")
_COEFFICIENTS = ("k1", "k2", "k3", "k4", "p1", "p2")
# Keys that imply a camera model without naming it.
_IMPLIED_MODELS = {
    "is_fisheye": "OPENCV_FISHEYE",
    "latlong": "LATLONG",
    "equirectangular": "EQUIRECTANGULAR",
    "orthographic": "ORTHOGRAPHIC",
    "ftheta_p1": "FTHETA",
    "k5": "FULL_OPENCV",
    "k6": "FULL_OPENCV",
}


def lens_of(frame: Mapping[str, Any], top: Mapping[str, Any]) -> Lens:
    """A frame's own keys override those at the top of the file."""
    frame, top = ({key: value for key, value in level.items() if value is not None} for level in (frame, top))
    keys = {**top, **frame}
    _check_model(keys)
    fx, fy = _focals(frame, top)
    if not (fx or fy):
        raise FrameError("it has no focal length. Give fl_x or camera_angle_x, in the frame or at the top of the file.")
    cx, cy = (checked_number(key, keys[key]) if key in keys else None for key in ("cx", "cy"))
    height, width = (int(checked_number(key, keys[key], 0)) if key in keys else None for key in "hw")
    return Lens(fx, fy, cx, cy, height, width, _distortion(frame, top))


def _check_model(keys: Mapping[str, Any]) -> None:
    implied = (f"{model} (by its key {key})" for key, model in _IMPLIED_MODELS.items() if keys.get(key))
    named = str(keys.get("camera_model", _MODELS[0])).strip()
    if model := named if named.upper() not in _MODELS else next(implied, None):
        raise FrameError(
            f"its camera model is {model:.80}, and imfeed supports only {', '.join(_MODELS)}. "
            "Undistort the images to a pinhole camera first."
        )


def _focals(frame: Mapping[str, Any], top: Mapping[str, Any]) -> tuple[float | Angle | None, float | Angle | None]:
    """A frame that overrides the file's horizontal focal length has another lens, so it inherits no vertical one."""
    fx, fy = _focal(frame, "x"), _focal(frame, "y")
    if fx and (fy or _focal(top, "x")):
        return fx, fy
    return fx or _focal(top, "x"), fy or _focal(top, "y")


def _focal(keys: Mapping[str, Any], axis: str) -> float | Angle | None:
    """In instant-ngp's order of precedence."""
    if (key := f"{axis}_fov") in keys:
        return Angle(math.radians(checked_number(f"{key} (in degrees)", keys[key], 0, 180)))
    if (key := f"fl_{axis}") in keys:
        return checked_number(f"focal length {key}", keys[key], 0)
    if (key := f"camera_angle_{axis}") in keys:
        return Angle(checked_number(f"{key} (in radians)", keys[key], 0, math.pi))
    return None


def _distortion(frame: Mapping[str, Any], top: Mapping[str, Any]) -> tuple[float, ...]:
    keys = frame if "distortion_params" in frame else {**top, **frame}
    listed = keys.get("distortion_params", [0] * len(_COEFFICIENTS))
    if not isinstance(listed, list) or len(listed) != len(_COEFFICIENTS):
        raise FrameError(f"its distortion_params are {listed!r:.80}. List {', '.join(_COEFFICIENTS)}.")
    return tuple(checked_number(key, keys.get(key, value)) for key, value in zip(_COEFFICIENTS, listed, strict=True))
