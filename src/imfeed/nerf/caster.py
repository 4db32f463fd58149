"""A scene's cameras as the tables that the ray kernel reads."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array, Bytes, Integers, address_of
from imfeed.nerf.camera import Camera
from imfeed.runtime import native

_BUCKETS_FOR_A_VIEW = 32
_PROBES = 1024


class ViewMetadata(NamedTuple):
    """Everything about a view but its pixels."""

    name: str
    pose: Array
    camera: Camera
    channels: int


class Caster:
    """Casts the rays of pixel ids, which count through the views, and row by row through each.

    `pixels` holds the views' images end to end. Without them there are rays, but no colours.
    """

    def __init__(self, views: Sequence[ViewMetadata], pixels: Bytes, background: Sequence[float]) -> None:
        self.metadata = tuple(views)
        cameras, channels = [view.camera for view in views], [view.channels for view in views]
        sizes = np.array([camera.height * camera.width for camera in cameras], np.int64)
        self.first_ids: Integers = np.append(0, sizes.cumsum())
        self.first_bytes: Integers = np.append(0, (sizes * channels).cumsum())
        self.pixels, self.background = pixels, np.array(background, np.float32)
        self._palette = np.append(np.arange(256, dtype=np.float32) / np.float32(255), self.background)
        self._is_distorted = any(any(camera.distortion) for camera in cameras)
        widths = [camera.width for camera in cameras]
        self._views = np.column_stack([self.first_ids, [*widths, 0], self.first_bytes, [*channels, 0]]).astype(np.int64)
        lenses = [(1 / c.fx, 1 / c.fy, c.cx, c.cy, 1 / c.width, *c.distortion) for c in cameras]
        self._cameras = np.hstack([[view.pose[:3].ravel() for view in views], lenses], dtype=np.float64)
        self._bucket_bits = (int(sizes.mean()) // _BUCKETS_FOR_A_VIEW).bit_length()
        bucket_starts = np.arange(0, len(self), 1 << self._bucket_bits)
        self._buckets = (self.first_ids.searchsorted(bucket_starts, "right") - 1).astype(np.int64)

    def __len__(self) -> int:
        return int(self.first_ids[-1])

    def call(self, pixel_centers: bool, normalize: bool) -> native.Kernel:
        """The kernel as a function of ids, count and outputs. It checks no bounds, and does not keep `self` alive."""
        tables = address_of(self._views), address_of(self._cameras), address_of(self._buckets)
        colors = address_of(self.pixels), address_of(self._palette)
        options = self._is_distorted, pixel_centers, normalize
        return functools.partial(native.kernel("rays"), *tables, self._bucket_bits, *colors, *options)

    def rays(self, ids: Integers, pixel_centers: bool, normalize: bool) -> tuple[Array, Array, int]:
        """Origins, directions, and the number of pixels that the lens has no ray for."""
        origins, directions = (np.empty((*ids.shape, 3), np.float32) for _ in range(2))
        outputs = address_of(origins), address_of(directions), 0, 0, 0
        return origins, directions, self.call(pixel_centers, normalize)(address_of(ids), ids.size, *outputs)


@functools.lru_cache(64)
@np.errstate(over="ignore", invalid="ignore")
def has_every_ray(camera: Camera) -> bool:
    """Whether the distortion can be undone over the whole image, judging by its border and a sample of the rest.

    A lens model may fold over and then rise again. Rays from beyond the fold solve its equation, but are wrong.
    """
    if not any(camera.distortion):
        return True
    caster = Caster([ViewMetadata("", np.eye(4), camera, 3)], np.empty(0, np.uint8), (0, 0, 0))
    top, left = np.arange(camera.width, dtype=np.int64), np.arange(camera.height, dtype=np.int64) * camera.width
    within = np.linspace(0, len(caster) - 1, _PROBES, dtype=np.int64)
    ids = np.concatenate([top, top + left[-1], left, left + top[-1], within])
    k1, k2, k3, k4 = camera.distortion[:4]
    for pixel_centers in (False, True):
        _, directions, failures = caster.rays(ids, pixel_centers, False)
        if failures:
            return False
        squared_radii = np.linspace(0, float(np.square(directions[:, :2]).sum(axis=1).max()), _PROBES)
        if not (np.polyval([9 * k4, 7 * k3, 5 * k2, 3 * k1, 1], squared_radii) > 0).all():
            return False
    return True
