"""The in-place operations that only floats have. They work on `count` values in a row, of one plane or of several."""

from typing import Any

import numpy as np
from llvmlite import ir

from imfeed.runtime.kernels.memory import float32_at, float64_at, helper, instructions, load, store
from imfeed.runtime.kernels.scramble import scrambled

_SUMS = 32  # side by side, since LLVM may not reorder the additions of one sum to vectorise it


@instructions
def _take_root(builder: Any, address: Any) -> None:
    """Of the float64 there. Numba's own square root may be a call into the C library."""
    root = builder.module.declare_intrinsic("llvm.sqrt", [ir.DoubleType()])
    store(builder, address, builder.call(root, [load(builder, address, ir.DoubleType())]))


@helper
def standardize(address: int, count: int, scratch: int) -> None:
    """The sums are taken about the first value, so that a large offset costs no precision."""
    values, sums, squares = float32_at(address), float64_at(scratch), float64_at(scratch + 8 * _SUMS)
    first = np.float64(values[0])
    for at in range(2 * _SUMS):
        sums[at] = 0
    for start in range(0, count, _SUMS):
        part = float32_at(address + 4 * start)
        for at in range(min(_SUMS, count - start)):
            sums[at] += part[at] - first
            squares[at] += (part[at] - first) * (part[at] - first)
    mean, mean_square = 0.0, 0.0
    for at in range(_SUMS):
        mean, mean_square = mean + sums[at] / count, mean_square + squares[at] / count
    sums[0] = max(mean_square - mean * mean, 0.0)
    _take_root(scratch)
    scale = 1 / sums[0] if sums[0] else 0.0
    for at in range(count):
        values[at] = (values[at] - first - mean) * scale


@helper
def add_noise(address: int, count: int, parameters: Any, quantiles: int) -> None:
    """Each word of the SplitMix64 sequence from the seed picks the quantiles of four values, with 16 bits for each."""
    values, table, mean, sigma = float32_at(address), float32_at(quantiles), parameters[0], parameters[1]
    seed = np.uint64(int(parameters[2]) << 24 | int(parameters[3]))
    for start in range(0, count, 4):
        word = np.int64(scrambled(seed + np.uint64(start // 4) * np.uint64(0x9E3779B97F4A7C15)))
        for at in range(min(4, count - start)):
            values[start + at] += table[word >> 16 * at & 0xFFFF] * sigma + mean
