"""Reads frames into a scene, on all cores.

If all images are the same whole number of times smaller than their cameras say, they are read at their own size, with
the intrinsics scaled to them. A `downscale` above 1 still counts from the camera's size.
"""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Bytes, spread
from imfeed.core.progress import progress
from imfeed.nerf.camera import FrameError, check_rays_are_finite
from imfeed.nerf.capture import Frame
from imfeed.nerf.caster import Caster, ViewMetadata, has_every_ray
from imfeed.nerf.frame_images import downscaled
from imfeed.nerf.scene import Scene
from imfeed.runtime.cores import usable_cores
from imfeed.runtime.threads import Job, work_ahead

_MOST_FRAMES_NAMED = 10


@dataclass(frozen=True)
class FrameReader:
    downscale: int | None
    """None takes the images as they are stored."""
    background: tuple[float, ...]
    bounds: tuple[float, float]
    skip_errors: bool

    def scene(self, frames: Sequence[Frame]) -> Scene:
        views: list[ViewMetadata] = []
        skipped: list[str] = []
        pixels, used = np.empty(0, np.uint8), 0
        usual = cache(partial(_usual_reduction, frames))
        jobs = (Job([partial(self._read, frame, usual)], lambda results: results[0]) for frame in frames)
        with progress("Reading", len(frames)) as advance, closing(work_ahead(jobs, usable_cores() - 1)) as results:
            for done, result in enumerate(results):
                advance(1)
                if isinstance(result, str):
                    if not self.skip_errors:
                        raise DataError(f'{result} To drop such frames instead, pass on_error="skip".')
                    skipped.append(result)
                    continue
                view, image = result
                if used + image.size > len(pixels):
                    # Room for all that remain, so views of one size are never copied again. Unused pages cost nothing.
                    earlier, pixels = pixels, np.empty(used + image.size * (len(frames) - done), np.uint8)
                    pixels[:used] = earlier[:used]
                    del earlier
                pixels[used : used + image.size].reshape(image.shape)[...] = image
                used += image.size
                views.append(view)
        if not views:
            raise DataError(f"None of the split's {len(frames)} frames can be read:{_listed(skipped)}")
        if skipped:
            warn(f"Skipped {len(skipped)} of {len(frames)} frames:{_listed(skipped)}")
        return Scene(Caster(views, pixels[:used], self.background), self.bounds, skipped)

    def _read(self, frame: Frame, usual_reduction: Callable[[], int]) -> tuple[ViewMetadata, Bytes] | str:
        """The frame, or what is wrong with it."""
        try:
            pose, lens, image = frame.pose(), frame.lens(), frame.image()
            stored, reduction = frame.factor, lens.reduction(*image.shape[:2])
            if stored == 1 < reduction and reduction == usual_reduction():
                stored = reduction
            factor = self._shrinking(stored)
            camera = lens.camera(image.shape[0], image.shape[1], stored).downscaled(factor)
            check_rays_are_finite(camera, pose)
            if not has_every_ray(camera):
                raise FrameError(
                    f"its distortion (k1, k2, k3, k4, p1, p2) = {camera.distortion} folds the image over, so pixels "
                    "near the border have no ray. Calibrate the camera again, or undistort the images first."
                )
        except FrameError as error:
            return f"{frame}: {error}"
        return ViewMetadata(frame.name or str(frame.number), pose, camera, image.shape[2]), downscaled(image, factor)

    def _shrinking(self, stored: int) -> int:
        """What is left to do for an image that is stored so many times smaller than full resolution."""
        if self.downscale is None or self.downscale == 1:
            return 1
        if self.downscale % stored:
            raise FrameError(
                f"its image is stored {stored} times smaller than its camera's, and downscale={self.downscale} counts "
                f"from the camera's size. Leave it out, or pass a multiple of {stored}."
            )
        return self.downscale // stored


def _usual_reduction(frames: Sequence[Frame]) -> int:
    """A scene is shrunk as a whole. A single image that is smaller than its camera is more likely a mistake."""
    found = []
    for at in spread(len(frames), 3).tolist():
        with suppress(FrameError):
            found.append(frames[at].lens().reduction(*frames[at].image().shape[:2]))
    return min(found, key=lambda each: (-found.count(each), each), default=1)


def _listed(causes: list[str]) -> str:
    more = len(causes) - _MOST_FRAMES_NAMED
    return "".join(f"\n  {cause}" for cause in causes[:_MOST_FRAMES_NAMED]) + f"\n  and {more} more." * (more > 0)
