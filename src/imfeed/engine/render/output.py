"""The form of a rendered batch in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array, Shape, address_of

# NumPy has no bfloat16 of its own, so its bits travel as int16 until the framework gets them.
STORAGE = {"uint8": np.uint8, "float32": np.float32, "float16": np.float16, "bfloat16": np.int16}
BUFFER_DTYPES = STORAGE | {"int64": np.int64}
FLOAT16_OVERFLOW = 65520
"""The least value that rounds to infinity."""


@dataclass(frozen=True)
class Output:
    dtype: str
    planar: bool
    streams: bool = False
    """Nothing reads the result soon, so it may be written past the CPU's cache."""

    def memory_shape(self, shape: Shape) -> Shape:
        height, width, channels = shape
        return (channels, height, width) if self.planar else shape


class Target(NamedTuple):
    """A contiguous array to render into, with its address, which is slow to get from NumPy."""

    array: Array
    address: int

    @classmethod
    def empty(cls, shape: tuple[int, ...], dtype: str) -> "Target":
        array = np.empty(shape, STORAGE[dtype])
        return cls(array, address_of(array))


def cut_up(flat: Array, shapes: Sequence[Sequence[int]]) -> list[Array]:
    """The arrays that lie back to back in a flat one."""
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes[:-1]], dtype=np.int64))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def check_fits_float16(magnitude: float) -> None:
    if magnitude >= FLOAT16_OVERFLOW:
        raise ValueError(
            f"The transforms give values as far as {magnitude:,.6g} from 0, which float16 would turn into infinity, "
            "since it ends at 65,504. Check Normalize's std and any fill, or use bfloat16 or float32."
        )


def check_no_overflow(halves: Array) -> None:
    """For deep pixels, whose range is not known beforehand. NumPy is quicker with the bits than with float16."""
    if halves.view(np.int16).max() >= 0x7C00 or halves.view(np.uint16).max() >= 0xFC00:
        raise ValueError(
            "A batch has values beyond 65,504, which float16 turns into infinity. Normalize them, pass white= when you "
            "open the data, or use bfloat16 or float32."
        )


def stored_as(values: Array, dtype: str) -> Array:
    """Cast to a dtype's storage, rounding to the nearest and ties to even."""
    if dtype != "bfloat16":
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    bits = values.astype(np.float32).view(np.uint32)
    rounded: Array = (bits + np.uint32(0x7FFF) + (bits >> 16 & 1)) >> 16
    return rounded.astype(np.uint16).view(np.int16)
