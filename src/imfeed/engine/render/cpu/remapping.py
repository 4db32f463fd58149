"""Replays a geometry on masks and depth maps, with the kernel `remap`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array, Integers, address_of
from imfeed.data.pixels import Pixels
from imfeed.engine.plan.geometry import Geometry
from imfeed.engine.plan.moves import Flip, Move, Reframe, Scale, Warp
from imfeed.engine.render.output import Target, cut_up
from imfeed.runtime import native
from imfeed.runtime.kernels import codes


class MapRenderer:
    """`pixels` have one channel. `owners` gives the sample of each, where a sample has any number of them."""

    def __init__(
        self, geometry: Geometry, pixels: Pixels, fill: int, dtype: str, owners: Integers | None = None
    ) -> None:
        self._pixels, self._fill, self._dtype = pixels, fill, dtype
        self._owners = np.arange(len(pixels)) if owners is None else np.ascontiguousarray(owners, np.int64)
        self._moves = _packed(geometry.pixel_moves, len(geometry))
        self._sizes = geometry.sizes[self._owners]
        if (pixels.size_rows() != geometry.targets.sizes[self._owners]).any():
            raise RuntimeError("A map does not fit its image. This is a fault in imfeed.")

    def render(self, target: Target, at: int = 0, *, streams: bool = False) -> None:
        """Render maps that all come to one size into the target, from its sample `at` on."""
        start, size = at * int(self._sizes[0].prod()), int(self._sizes.prod(axis=1).sum())
        if start + size > target.array.size or target.array.dtype != self._dtype:
            raise RuntimeError(f"Maps do not fit a batch of shape {target.array.shape}. This is a fault in imfeed.")
        code = codes.MAP_STREAMED if streams and self._dtype == "int64" else codes.MAP_DTYPES.index(self._dtype)
        move_count = self._moves.shape[1]
        longest = 2 * int(max(self._moves[..., 1:3].max(initial=0), self._pixels.layouts[:, :2].max()) // 2 + 1)
        scratch = np.empty(move_count + longest * (move_count + 4), np.int64)
        result = native.kernel("remap")(
            len(self._pixels),
            target.address + start * target.array.itemsize,
            *self._pixels.kernel_arguments(),
            address_of(self._owners),
            address_of(self._moves),
            move_count,
            codes.MAP_DTYPES.index(self._pixels.dtype.name),
            code,
            self._fill,
            address_of(scratch),
            longest,
        )
        if result != codes.DONE:
            raise RuntimeError("A geometry does not fit its maps. This is a fault in imfeed.")

    def as_flat_array(self) -> Array:
        flat = np.empty(int(self._sizes.prod(axis=1).sum()), self._dtype)
        self.render(Target(flat, address_of(flat)))
        return flat

    def as_arrays(self) -> list[Array]:
        """An H×W array for each map. Their sizes may differ."""
        return cut_up(self.as_flat_array(), self._sizes.tolist())


def _packed(moves: Sequence[Move], count: int) -> Array:
    table = np.zeros((count, len(moves), codes.MOVE_VALUES))
    for number, move in enumerate(moves):
        row: tuple[Any, ...]
        if isinstance(move, Reframe):
            row = codes.REFRAME, *move.after, move.top, move.left, codes.BORDERS.index(move.border)
        elif isinstance(move, Flip):
            row = codes.FLIP, *move.after, move.where & (move.axis == "y"), move.where & (move.axis == "x")
        elif isinstance(move, Scale):
            row = codes.SCALE, *move.after, *[move.kind == codes.NEAREST] * 2
        else:
            assert isinstance(move, Warp)
            row = codes.WARP, *move.after, move.where, *move.step.parameters.T
        for column, value in enumerate(row):
            table[:, number, column] = value
    return table
