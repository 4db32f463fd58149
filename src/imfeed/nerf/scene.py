"""A scene: posed images of one split."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from imfeed.core.arguments import flag, whole_number
from imfeed.core.ndarrays import Array, Bytes
from imfeed.core.printing import counted
from imfeed.loader.frameworks.adapter import FrameworkAdapter
from imfeed.nerf.caster import Caster

_Value = TypeVar("_Value")
_WHITE = np.float32(255)


class View(NamedTuple):
    """One whole view of a scene."""

    image: Any
    """H×W×3 float32 on 0..1."""
    pose: Any
    """4×4 float32, camera-to-world."""
    height: int
    width: int
    focal: float
    near: float
    far: float


class Scene:
    """The posed images of one split, as `imfeed.nerf.load` gives them. It is immutable and picklable.

    Pixels are kept as 8-bit. Every array that a scene gives out is a new one, and the caller's to change.
    """

    def __init__(self, caster: Caster, bounds: tuple[float, float], skipped: Sequence[str]) -> None:
        self._caster, self._views, self._bounds, self._skipped = caster, caster.metadata, bounds, tuple(skipped)
        self._cameras = [view.camera for view in self._views]

    def __len__(self) -> int:
        return len(self._views)

    def __repr__(self) -> str:
        size = f"{self.height}×{self.width}" if self.height and self.width else "varying size"
        return f"<imfeed.nerf.Scene: {counted(len(self), 'view')} of {size}>"

    @property
    def height(self) -> int | None:
        """None where views differ."""
        return _shared([camera.height for camera in self._cameras])

    @property
    def width(self) -> int | None:
        """None where views differ."""
        return _shared([camera.width for camera in self._cameras])

    @property
    def focal(self) -> float | None:
        """The horizontal focal length in pixels. None where views differ."""
        return _shared([camera.fx for camera in self._cameras])

    @property
    def near(self) -> float:
        return self._bounds[0]

    @property
    def far(self) -> float:
        return self._bounds[1]

    @property
    def poses(self) -> Array:
        """N×4×4 float32, camera-to-world in OpenGL's axes."""
        return np.stack([view.pose for view in self._views])

    @property
    def intrinsics(self) -> Array:
        """N×4 float64: fx, fy, cx and cy in pixels."""
        return np.array([(camera.fx, camera.fy, camera.cx, camera.cy) for camera in self._cameras])

    @property
    def distortion(self) -> Array:
        """N×6 float64: the radial k1, k2, k3 and k4, and the tangential p1 and p2."""
        return np.array([camera.distortion for camera in self._cameras])

    @property
    def names(self) -> tuple[str, ...]:
        """Each view's image as its scene names it, or its number within an `.npz`."""
        return tuple(view.name for view in self._views)

    @property
    def skipped(self) -> tuple[str, ...]:
        """Each frame that `on_error="skip"` dropped, with the cause."""
        return self._skipped

    @property
    def images(self) -> Array:
        """N×H×W×3 float32 on 0..1, composited on the background. It is computed at each use, so keep the result."""
        images = np.empty((*self._stacked_shape("images"), 3), np.float32)
        for number, image in enumerate(images):
            image[...] = self._image(number)
        return images

    @property
    def alpha(self) -> Array:
        """N×H×W float32 on 0..1, computed at each use. It is 1 throughout an image without an alpha channel."""
        alpha = np.ones(self._stacked_shape("alpha"), np.float32)
        for number, view in enumerate(self._views):
            if view.channels == 4:
                alpha[number] = self._stored(number)[..., 3] / _WHITE
        return alpha

    def view(self, index: int, *, to: str = "numpy", device: Any = None) -> View:
        """One whole view, with its image and pose as arrays of the framework `to`, on `device`."""
        number = self._number(index)
        camera = self._cameras[number]
        image, pose = _to_framework((self._image(number), self._views[number].pose.copy()), to, device)
        return View(image, pose, camera.height, camera.width, camera.fx, self.near, self.far)

    def rays(
        self, index: int, *, pixel_centers: bool = False, normalize: bool = False, to: str = "numpy", device: Any = None
    ) -> tuple[Any, Any]:
        """The origins and directions of a view's rays, each H×W×3 float32, with the lens's distortion undone.

        Args:
            index: The view.
            pixel_centers: Go through the middle of each pixel, as nerfstudio does. The original NeRF takes its corner.
            normalize: Give directions unit length. Otherwise they reach depth 1 along the camera's axis.
            to: The framework of the arrays.
            device: Where they go: a device of that framework.
        """
        number = self._number(index)
        first, end = self._caster.first_ids[number : number + 2]
        ids = np.arange(first, end, dtype=np.int64).reshape(-1, self._cameras[number].width)
        rays = self._caster.rays(ids, flag("pixel_centers", pixel_centers), flag("normalize", normalize))
        origins, directions = _to_framework(rays[:2], to, device)
        return origins, directions

    @property
    def _fingerprint(self) -> str:
        sizes = self._caster.first_ids.astype("<i8").tobytes()
        return hashlib.blake2b(sizes + self.poses.astype("<f4").tobytes(), digest_size=8).hexdigest()

    def _number(self, index: int) -> int:
        number = whole_number("A view's index", index, -(2**63))
        if not -len(self) <= number < len(self):
            raise IndexError(f"There is no view {number}: the scene has {len(self)}, from 0.")
        return number % len(self)

    def _stacked_shape(self, what: str) -> tuple[int, int, int]:
        height, width = self.height, self.width
        if height is None or width is None:
            raise ValueError(f"The views differ in size, so {what} cannot be one array. Use view(i) or a RayLoader.")
        return len(self), height, width

    def _stored(self, number: int) -> Bytes:
        start, end = self._caster.first_bytes[number : number + 2]
        return self._caster.pixels[start:end].reshape(self._cameras[number].height, self._cameras[number].width, -1)

    def _image(self, number: int) -> Array:
        """The same float32 steps as in the ray kernel, so the two agree to the bit."""
        values: Array = self._stored(number) / _WHITE
        if values.shape[2] == 4:
            values = values[..., :3] * values[..., 3:] + self._caster.background * (1 - values[..., 3:])
        return values


def _shared(values: list[_Value]) -> _Value | None:
    return values[0] if len(set(values)) == 1 else None


def _to_framework(arrays: Sequence[Array], to: str, device: Any) -> list[Any]:
    adapter = FrameworkAdapter(to, pin_memory=False, device=device)
    return [value for array in arrays for value in adapter.each(array[np.newaxis])]
