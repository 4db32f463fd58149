"""Lays one 32×32 thumbnail over another by a shift and a scale along each axis, and correlates their fine detail.

All planes and matrices are float32. A window is four float64: top, bottom, left and right, in shares of the sides.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import float32, float64
from numba.core import cgutils
from numba.extending import intrinsic

from imfeed.runtime.kernels.memory import (
    F32,
    I32,
    I64,
    copy_bytes,
    float32_at,
    float64_at,
    helper,
    instructions,
    int64_at,
    load,
    offset,
    pick,
    stack_memory,
    store,
    uint8_at,
    widened,
)

_SIDE, _COARSE, _TAP_STEPS = 32, 16, 512
_PLANE, _COARSE_PLANE = 4 * _SIDE * _SIDE, 4 * _COARSE * _COARSE  # in bytes
_TABLE, _SMOOTHEST, _ZOOM_STEP = 4 * _SIDE * (_TAP_STEPS + 1), 3, 0.15
_MARGIN, _RIM = 0.06, 0.02
_SMOOTHEST_ZOOM = (1 + _SMOOTHEST * _ZOOM_STEP) / (1 - 2 * _MARGIN)
_LONGEST_STEP, _DAMPING, _SWEEPS = 0.06, 0.01, 6
_CORRELATION_PER_STEP, _PROMISING, _SETTLED = 0.12, 0.45, 0.004
_SLOPE = 0.55 * _COARSE  # central differences fall a little short of the derivative
_SHARE_OF_MEAN_ENERGY, _NOISE_ENERGY = 0.05, 0.05
_LEAST_DETAIL = 0.35 * _SIDE
_ROW = ir.VectorType(F32, 16)

_scratch, _planes = stack_memory(3 * _PLANE), stack_memory(4 * _PLANE)
_slopes, _numbers = stack_memory(4 * _COARSE_PLANE), stack_memory(128)


def _typed_root(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.call(builder.module.declare_intrinsic("llvm.sqrt", [values[0].type]), values)

    return value(value), generate


_root = cast(Callable[[float], float], intrinsic(_typed_root))  # `math.sqrt` would call the C library


def _accumulate(builder: Any, total: Any, first: Any, second: Any) -> None:
    product = builder.fmul(first, second, flags=["contract"])
    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)


@instructions
def _multiply(builder: Any, left: Any, right: Any, out: Any, rows: Any, inner: Any, columns: Any) -> None:
    """A matrix product, in tiles of 4 × 16."""
    tiles_down, tiles_across = builder.lshr(rows, I64(2)), builder.lshr(columns, I64(4))
    with cgutils.for_range(builder, tiles_down) as down, cgutils.for_range(builder, tiles_across) as across:
        own_rows = [offset(builder, I64(row), down.index, 4) for row in range(4)]
        first_column = builder.shl(across.index, I64(4))
        totals = [cgutils.alloca_once_value(builder, _ROW(None)) for _ in own_rows]
        with cgutils.for_range(builder, inner) as term:
            values = load(builder, offset(builder, right, offset(builder, first_column, term.index, columns), 4), _ROW)
            for row, total in zip(own_rows, totals, strict=True):
                weight = load(builder, offset(builder, left, offset(builder, term.index, row, inner), 4), F32)
                weights = pick(builder, [builder.insert_element(_ROW(None), weight, I32(0))], [0] * 16)
                _accumulate(builder, total, weights, values)
        for row, total in zip(own_rows, totals, strict=True):
            store(builder, offset(builder, out, offset(builder, first_column, row, columns), 4), builder.load(total))


@instructions
def _store_dot(builder: Any, first: Any, second: Any, size: Any, out: Any) -> None:
    total = cgutils.alloca_once_value(builder, _ROW(None))
    with cgutils.for_range(builder, builder.lshr(size, I64(6))) as row:
        _accumulate(
            builder, total, *(load(builder, offset(builder, at, row.index, 64), _ROW) for at in (first, second))
        )
    sums = builder.load(total)
    for half in (8, 4, 2, 1):
        sums = builder.fadd(*(pick(builder, [sums], list(range(start, start + half))) for start in (0, half)))
    store(builder, out, sums)


@helper
def _dot(first: int, second: int, size: int) -> float:
    out = _numbers()
    _store_dot(first, second, size, out)
    total: float = float64(float32_at(out)[0])
    return total


@helper
def _table(taps: int, zoom: float) -> int:
    """A view with `zoom` times the pixels of its counterpart is smoothed more, so that both show the same detail."""
    return taps + _TABLE * widened(min(max((zoom - 1) / _ZOOM_STEP + 0.5, 0.0), float(_SMOOTHEST)))


@helper
def _tap(taps: int, start: float, end: float, index: int, side: int) -> int:
    place = (start + (end - start) * (index + 0.5) / side) * _TAP_STEPS + 0.5
    return taps + 4 * _SIDE * widened(min(max(place, 0.0), float(_TAP_STEPS)))


@helper
def _band(plane: int, window: int, down: int, across: int, blur: int, side: int, scratch: int, out: int) -> None:
    """A view of the window through these two tables of taps, less its own blur."""
    edges, matrix, half = float64_at(window), scratch, scratch + _PLANE
    for row in range(side):
        copy_bytes(_tap(down, edges[0], edges[1], row, side), matrix + 4 * _SIDE * row, 4 * _SIDE)
    _multiply(matrix, plane, half, side, _SIDE, _SIDE)
    for column in range(side):
        weights = float32_at(_tap(across, edges[2], edges[3], column, side))
        for pixel in range(_SIDE):
            float32_at(matrix)[pixel * side + column] = weights[pixel]
    _multiply(half, matrix, out, side, _SIDE, side)
    _multiply(blur, out, half, side, side, side)
    _multiply(half, blur, matrix, side, side, side)
    for at in range(side * side):
        float32_at(out)[at] -= float32_at(matrix)[at]


@helper
def _even_out(band: int, blur: int, side: int, scratch: int) -> None:
    """Divide by the local contrast, so that faint texture counts as much as an outline or an overprinted word."""
    values, energies, size = float32_at(band), float32_at(scratch), side * side
    floor = float32(_SHARE_OF_MEAN_ENERGY * _dot(band, band, 4 * size) / size + _NOISE_ENERGY)
    for at in range(size):
        energies[at] = values[at] * values[at]
    _multiply(blur, scratch, scratch + _PLANE, side, side, side)
    _multiply(scratch + _PLANE, blur, scratch, side, side, side)
    for at in range(size):
        values[at] /= _root(energies[at] + floor)


@helper
def _fill_normal_equations(template: int, slopes: int, normal: int) -> None:
    """How the template changes as each edge of its window moves, and the products of those four planes."""
    values, out, size = float32_at(template), float32_at(slopes), _COARSE * _COARSE
    for row in range(_COARSE):
        for column in range(_COARSE):
            at = row * _COARSE + column
            down = (values[at + _COARSE] - values[at - _COARSE]) * _SLOPE if 0 < row < _COARSE - 1 else 0.0
            across = (values[at + 1] - values[at - 1]) * _SLOPE if 0 < column < _COARSE - 1 else 0.0
            lower, further = down * (row + 0.5) / _COARSE, across * (column + 0.5) / _COARSE
            out[at], out[size + at] = down - lower, lower
            out[2 * size + at], out[3 * size + at] = across - further, further
    products = float64_at(normal)
    for at in range(16):
        products[at] = _dot(slopes + at // 4 * _COARSE_PLANE, slopes + at % 4 * _COARSE_PLANE, _COARSE_PLANE)
    damping = 1e-6 + _DAMPING * (products[0] + products[5] + products[10] + products[15])
    for edge in range(4):
        products[5 * edge] += damping


@helper
def _refine(one: int, other: int, window: int, taps: int, blur: int, steps: int, scratch: int) -> None:
    """Lucas-Kanade steps in the inverse form, which needs only the template's gradients, and only once."""
    template, slopes, normal, numbers = scratch + 2 * _PLANE, _slopes(), _numbers(), _numbers()
    seen, edges = template + _COARSE_PLANE, float64_at(window)
    inner, errors, moves = float64_at(numbers), float64_at(numbers + 32), float64_at(numbers + 64)
    inner[0] = inner[2] = _MARGIN
    inner[1] = inner[3] = 1 - _MARGIN
    smoothest = taps + _SMOOTHEST * _TABLE
    _band(other, numbers, smoothest, smoothest, blur, widened(_COARSE), scratch, template)
    _even_out(template, blur, widened(_COARSE), scratch)
    _fill_normal_equations(template, slopes, normal)
    energy = _dot(template, template, _COARSE_PLANE) + 1e-6
    for step in range(steps):
        height, width = edges[1] - edges[0], edges[3] - edges[2]
        down, across = _table(taps, height * _SMOOTHEST_ZOOM), _table(taps, width * _SMOOTHEST_ZOOM)
        _band(one, window, down, across, blur, widened(_COARSE), scratch, seen)
        _even_out(seen, blur, widened(_COARSE), scratch)
        gain = _root(energy / (_dot(seen, seen, _COARSE_PLANE) + 1e-6))
        correlation = gain * _dot(seen, template, _COARSE_PLANE) / energy
        if correlation < min(_CORRELATION_PER_STEP * step, _PROMISING):
            break
        for edge in range(4):
            slope = slopes + edge * _COARSE_PLANE
            error = gain * _dot(slope, seen, _COARSE_PLANE) - correlation * _dot(slope, template, _COARSE_PLANE)
            errors[edge], moves[edge] = error / max(correlation, 0.5), 0.0
        for turn in range(4 * _SWEEPS):  # Gauss-Seidel
            row = float64_at(normal + 32 * (turn % 4))
            reached = row[0] * moves[0] + row[1] * moves[1] + row[2] * moves[2] + row[3] * moves[3]
            moves[turn % 4] += (errors[turn % 4] - reached) / row[turn % 4]
        for edge in range(4):
            edges[edge] -= min(max(moves[edge], -_LONGEST_STEP), _LONGEST_STEP) * (height if edge < 2 else width)
        if abs(moves[0]) + abs(moves[1]) + abs(moves[2]) + abs(moves[3]) < _SETTLED:
            break


@helper
def _fill_overlaps(window: int, out: int) -> None:
    """The window of each thumbnail that shows what both hold."""
    edges, overlaps = float64_at(window), float64_at(out)
    for edge in range(4):
        first = edge // 2 * 2
        length = (edges[first + 1] - edges[first]) / (1 - 2 * _MARGIN)
        start = edges[first] - _MARGIN * length
        overlaps[edge] = min(max(start + length * (1 - _RIM if edge % 2 else _RIM), _RIM), 1 - _RIM)
        overlaps[4 + edge] = (overlaps[edge] - start) / length


def align(
    thumbnails: int, pairs: int, mirrored: int, windows: int, count: int, steps: int, taps: int, blurs: int, out: int
) -> int:
    """Refine each window, where a pair's first thumbnail shows the inner part of its second, and store their score.

    `taps` holds four ever smoother tables of interpolation weights, with a row for each step along a side. `blurs`
    holds symmetric matrices: for the fine band, for local contrast, and for the coarse band.
    """
    planes, scratch, overlaps = _planes(), _scratch(), _numbers()
    details = planes + 2 * _PLANE
    for pair in range(count):
        for which in range(2):
            pixels = uint8_at(thumbnails + int64_at(pairs)[2 * pair + which] * _SIDE * _SIDE)
            flip = (_SIDE - 1) * which * uint8_at(mirrored)[pair]
            for at in range(_SIDE * _SIDE):
                float32_at(planes + which * _PLANE)[at] = pixels[at ^ flip]
        _refine(planes, planes + _PLANE, windows + 32 * pair, taps, blurs + 2 * _PLANE, steps, scratch)
        _fill_overlaps(windows + 32 * pair, overlaps)
        norms = 1.0
        for which in range(2):
            detail, own = details + which * _PLANE, overlaps + 32 * which
            ours, theirs = float64_at(own), float64_at(overlaps + 32 * (1 - which))
            down = _table(taps, (ours[1] - ours[0]) / max(theirs[1] - theirs[0], 1e-3))
            across = _table(taps, (ours[3] - ours[2]) / max(theirs[3] - theirs[2], 1e-3))
            _band(planes + which * _PLANE, own, down, across, blurs, widened(_SIDE), scratch, detail)
            _even_out(detail, blurs + _PLANE, widened(_SIDE), scratch)
            norms *= max(_root(_dot(detail, detail, _PLANE)), _LEAST_DETAIL)
        float32_at(out)[pair] = _dot(details, details + _PLANE, _PLANE) / norms
    return 0
