"""What a geometry means for a mask or a depth map, in plain NumPy and move by move. The kernel must agree."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.data.sources.shrinking import nearest_exact
from imfeed.engine.plan.moves import Flip, Move, Reframe, Scale, Warp
from imfeed.engine.render.reference.numpy_resize import resized
from imfeed.engine.render.reference.numpy_spatial import warped
from imfeed.runtime.kernels.codes import NEAREST


def remapped(moves: Sequence[Move], index: int, values: Array, fill: int) -> Array:
    """Sample `index`'s H×W map after the moves, as float64."""

    def own(numbers: Any) -> int:
        return int(numbers if not np.ndim(numbers) else numbers[index])

    values = values.astype(np.float64)
    for move in moves:
        height, width = map(own, move.after)
        if isinstance(move, Reframe):
            values = _reframed(values, own(move.top), own(move.left), height, width, move.border, fill)
        elif isinstance(move, Flip) and own(move.where):
            values = np.flip(values, "yx".index(move.axis))
        elif isinstance(move, Scale) and own(move.kind) == NEAREST:
            values = resized(values, "nearest", height, width)
        elif isinstance(move, Scale):
            values = nearest_exact(values, height, width)
        elif isinstance(move, Warp) and own(move.where):
            parameters = move.step.parameters[index % len(move.step.parameters)].astype(np.float32)
            places = np.indices(values.shape, np.float32).transpose(1, 2, 0)
            rows, columns = warped(places, parameters, (-1,), bilinear=False).astype(int).transpose(2, 0, 1)
            values = np.where(rows < 0, fill, values[rows, columns])
    return values


def _reframed(values: Array, top: int, left: int, height: int, width: int, border: str, fill: int) -> Array:
    margin = max(0, -top, -left, top + height - values.shape[0], left + width - values.shape[1])
    options: dict[str, Any] = {"constant_values": fill} if border in ("none", "constant") else {"mode": border}
    padded: Array = np.pad(values, margin, **options)
    return padded[margin + top :][:height, margin + left :][:, :width]
