"""From a camera to a network's input: rays, points along them, their encoding, and chunks of those.

Each function takes NumPy arrays or torch tensors and returns the same kind. Tensors keep their device and gradient.
"""

import functools
import numbers
import sys
from typing import Any

import numpy as np

from imfeed.core.arguments import flag, real_number, whole_number
from imfeed.core.ndarrays import Array, is_tensor
from imfeed.runtime.draws import key, keys_for


class _Backend:
    """The framework, float type and device in which to compute with some arguments."""

    def __init__(self, *values: Any) -> None:
        tensors = list(filter(is_tensor, values))
        self.module: Any = sys.modules["torch"] if tensors else np
        if tensors:
            floats = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
            self._dtype = functools.reduce(self.module.promote_types, floats or [self.module.float32])
            self._device = tensors[0].device
        else:
            dtype = np.result_type(*map(np.asarray, values))
            self._dtype = dtype if dtype.kind == "f" else np.float32

    def array(self, value: Any) -> Any:
        if self.module is np:
            return np.asarray(value, self._dtype)
        if is_tensor(value):
            return value.to(self._device, self._dtype)
        return self.module.tensor(np.asarray(value, order="C"), dtype=self._dtype, device=self._device)

    def broadcast(self, value: Any, shape: tuple[int, ...]) -> Any:
        """Broadcast into memory of its own, so that the result can be reshaped and written to."""
        return value + self.module.zeros_like(self.module.broadcast_to(value, shape))


def rays(
    height: int, width: int, focal: Any, pose: Any, *, pixel_centers: bool = False, normalize: bool = False
) -> tuple[Any, Any]:
    """The origins and directions of a pinhole camera's rays, each H×W×3, in the pose's float type.

    Args:
        height: The image's height in pixels.
        width: Its width.
        focal: The focal length in pixels, or a row of `scene.intrinsics`: fx, fy, cx and cy.
        pose: Camera-to-world in OpenGL's axes, 3×4 or 4×4. Axes before those of the matrix are kept in the result.
        pixel_centers: Go through the middle of each pixel, as nerfstudio does. The original NeRF takes its corner.
        normalize: Give directions unit length. Otherwise they reach depth 1 along the camera's axis.

    >>> origins, directions = rays(2, 2, 1.0, np.eye(4), pixel_centers=True)
    >>> directions[0].tolist()
    [[-0.5, 0.5, -1.0], [0.5, 0.5, -1.0]]
    """
    height, width = whole_number("height", height, 1), whole_number("width", width, 1)
    backend = _Backend(pose, focal) if is_tensor(focal) and not is_tensor(pose) else _Backend(pose)
    pose = backend.array(pose)
    if tuple(pose.shape[-2:]) not in ((3, 4), (4, 4)):
        raise ValueError(f"pose must be a 3×4 or 4×4 camera-to-world matrix, but has shape {tuple(pose.shape)}.")
    fx, fy, cx, cy = _intrinsics(backend, focal, height, width)
    shift = 0.5 * flag("pixel_centers", pixel_centers)
    x = (backend.array(np.arange(width) + shift) - cx) / fx
    y = (backend.array(np.arange(height) + shift) - cy) / fy
    right, up, back, position = (pose[..., None, None, :3, column] for column in range(4))
    directions = x[:, None] * right - y[:, None, None] * up - back
    if flag("normalize", normalize):
        directions = directions / backend.module.sqrt((directions * directions).sum(-1))[..., None]
    return backend.broadcast(position, directions.shape), directions


def _intrinsics(backend: _Backend, focal: Any, height: int, width: int) -> tuple[Any, ...]:
    if focal is None:
        raise TypeError("focal is None, as a scene's is where its views differ. Pass a row of scene.intrinsics.")
    values = backend.array(focal).reshape(-1)
    if len(values) not in (1, 4):
        raise ValueError(f"focal must be one number, or fx, fy, cx and cy, but has {len(values)} values.")
    # A tensor's values are left unread, since reading them would make the CPU wait for the GPU.
    if not is_tensor(focal) and not (np.isfinite(focal).all() and (np.ravel(focal)[:2] > 0).all()):
        raise ValueError(f"focal must be finite and above 0, but is {focal}.")
    return tuple(values) if len(values) == 4 else (values[0], values[0], width / 2, height / 2)


def sample_along(
    origins: Any, directions: Any, near: Any, far: Any, count: int, *, step: int | None = None, seed: int = 0
) -> tuple[Any, Any]:
    """Points along rays, …×count×3, and their depths, …×count. A point is `origin + depth * direction`.

    Args:
        origins: …×3.
        directions: …×3.
        near: The first depth: a number, or one for each ray.
        far: The last depth, likewise.
        count: Points on each ray.
        step: Without it, depths are evenly spaced, both ends included. With it, each is drawn uniformly between the
            midpoints to its neighbours, so depths stay in order and within near..far. Pass the training step.
        seed: With the step and a ray's place in the batch, it decides the draws, the same on every device.

    >>> points, depths = sample_along(np.zeros(3), np.array([0, 0, -1.0]), 2, 6, 3)
    >>> depths.tolist(), points[-1].tolist()
    ([2.0, 4.0, 6.0], [0.0, 0.0, -6.0])
    """
    count, seed = whole_number("count", count, 1), whole_number("seed", seed)
    backend = _Backend(origins, directions, *filter(is_tensor, (near, far)))
    origins, directions = backend.array(origins), backend.array(directions)
    shape = _ray_shape(tuple(origins.shape), tuple(directions.shape))
    first, last = _bound(backend, "near", near, shape), _bound(backend, "far", far, shape)
    are_numbers = isinstance(near, numbers.Real) and isinstance(far, numbers.Real)
    if (are_numbers and near > far) or (backend.module is np and (first > last).any()):
        raise ValueError(f"near must not be beyond far, but they are {near} and {far}.")
    if step is None:
        fractions = backend.broadcast(backend.array(np.linspace(0, 1, count)), (*shape, count))
    else:
        fractions = backend.array(_jittered_fractions(shape, count, whole_number("step", step), seed))
    depths = backend.module.minimum(first + fractions * (last - first), last)  # rounding may pass far
    return origins[..., None, :] + depths[..., None] * directions[..., None, :], depths


def _ray_shape(origins: tuple[int, ...], directions: tuple[int, ...]) -> tuple[int, ...]:
    fits = all(a == b or 1 in (a, b) for a, b in zip(origins[::-1], directions[::-1], strict=False))
    if not fits or origins[-1:] != (3,) or directions[-1:] != (3,):
        raise ValueError(f"origins and directions must be …×3 and alike, but have shapes {origins} and {directions}.")
    return np.broadcast_shapes(origins, directions)[:-1]


def _bound(backend: _Backend, name: str, value: Any, shape: tuple[int, ...]) -> Any:
    bound = backend.array(real_number(name, value) if value is None or isinstance(value, numbers.Real | str) else value)
    if tuple(bound.shape) not in ((), (1,), shape, (*shape, 1)):
        raise ValueError(
            f"{name} must be a number, or one for each of {shape} rays, but has shape {tuple(bound.shape)}."
        )
    return bound[..., None] if tuple(bound.shape) == shape else bound


def _jittered_fractions(shape: tuple[int, ...], count: int, step: int, seed: int) -> Array:
    """Stratified fractions of the way from near to far. Users' results depend on these draws, so tests pin them."""
    edges = np.concatenate([[0], (np.arange(1, count) - 0.5) / max(count - 1, 1), [1]]).astype(np.float32)
    bits = keys_for(np.arange(np.prod(shape, dtype=np.int64) * count, dtype=np.int64), key("depths", seed, step))
    bits >>= np.uint64(40)
    fractions: Array = bits.view(np.int64).astype(np.float32).reshape(*shape, count)
    fractions *= np.diff(edges) * np.float32(2**-24)
    fractions += edges[:-1]
    return fractions


def positional_encoding(x: Any, num_frequencies: int, *, include_input: bool = True, log_sampling: bool = True) -> Any:
    """Lay `x, sin(x), cos(x), sin(2x), cos(2x), sin(4x), ...` side by side on the last axis. There is no factor of π.

    Args:
        x: …×D. The result is …×D(1 + 2 × num_frequencies).
        num_frequencies: The highest frequency is 2 ** (num_frequencies - 1).
        include_input: Whether `x` itself comes first.
        log_sampling: Whether frequencies double. Otherwise they are evenly spaced over the same range.

    >>> positional_encoding(np.zeros((5, 3)), 10).shape
    (5, 63)
    """
    count = whole_number("num_frequencies", num_frequencies)
    backend = _Backend(x)
    x = backend.array(x)
    if not x.ndim:
        raise ValueError("x must have an axis of coordinates, but is a single number. Pass x[..., None].")
    doubling = flag("log_sampling", log_sampling)
    frequencies = 2.0 ** np.arange(count) if doubling else np.linspace(1, 2.0 ** (count - 1), count)
    parts = [x if flag("include_input", include_input) else x[..., :0]]
    # Frequency by frequency: broadcasting over a last axis of three values takes several times as long.
    for frequency in frequencies.tolist():
        angles = x * frequency
        parts += [backend.module.sin(angles), backend.module.cos(angles)]
    return backend.module.concatenate(parts, -1)


def chunks(x: Any, size: int = 8192) -> list[Any]:
    """Consecutive slices of up to `size` along the first axis. Nothing is copied.

    >>> [len(chunk) for chunk in chunks(np.arange(10), 4)]
    [4, 4, 2]
    """
    size = whole_number("size", size, 1)
    if isinstance(x, tuple):
        raise TypeError("chunks cuts one array, but got a tuple. Write zip(chunks(origins), chunks(directions)).")
    # Backward through torch's split fills the gradient once, and through slices once for each.
    return list(x.split(size)) if is_tensor(x) and len(x) else [x[at : at + size] for at in range(0, len(x), size)]
