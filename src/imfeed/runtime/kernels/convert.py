"""The last step of a stage: scale, cast and store a run of values."""

import platform
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from imfeed.runtime.kernels.codes import BFLOAT16, CACHE_LINE, FLOAT16, FLOAT32, PATTERN_VALUES, STREAMED, UINT8
from imfeed.runtime.kernels.memory import (
    F32,
    I8,
    I16,
    I32,
    I64,
    branch_on,
    emit_prefetch,
    helper,
    instructions,
    large_helper,
    load,
    offset,
    smaller,
    store,
    stream,
)
from imfeed.runtime.kernels.working_type import IS_FLOAT, WORKING_DTYPE
from imfeed.runtime.native import processor

LANES = 8
_DTYPE_COUNT = STREAMED + 1
_BYTES = {UINT8: 1, FLOAT32: 4, FLOAT16: 2, BFLOAT16: 2, STREAMED: 4}
_CONVERSIONS = [(WORKING_DTYPE, STREAMED), *[(UINT8, UINT8)] * (not IS_FLOAT)]
_CONVERSIONS += [(a, b) for a in sorted({WORKING_DTYPE, FLOAT32}) for b in (FLOAT32, FLOAT16, BFLOAT16)]


def _like(value: Any, element: Any) -> Any:
    return ir.VectorType(element, value.type.count)


def _constant(value: Any, number: float) -> Any:
    return ir.Constant(value.type, [number] * value.type.count)


def _round_off(builder: Any, bits: Any, dropped: int) -> Any:
    """Drop low bits, rounding to the nearest and ties to even."""
    odd = builder.and_(builder.lshr(bits, _constant(bits, dropped)), _constant(bits, 1))
    raised = builder.add(builder.add(bits, _constant(bits, (1 << dropped - 1) - 1)), odd)
    return builder.lshr(raised, _constant(bits, dropped))


def _to_float16(builder: Any, values: Any) -> Any:
    if "+f16c" in processor()[1] or platform.machine().lower() in ("arm64", "aarch64"):
        return builder.fptrunc(values, _like(values, ir.HalfType()))
    # Without the instruction, LLVM would call a library function that the process may not have.
    bits = builder.bitcast(values, _like(values, I32))
    size = builder.and_(bits, _constant(bits, 0x7FFFFFFF))
    normal = _round_off(builder, builder.sub(size, _constant(bits, (127 - 15) << 23)), 13)
    beside_half = builder.fadd(builder.bitcast(size, values.type), _constant(values, 0.5))
    subnormal = builder.sub(builder.bitcast(beside_half, bits.type), _constant(bits, 126 << 23))
    half = builder.select(builder.icmp_signed("<", size, _constant(bits, (127 - 14) << 23)), subnormal, normal)
    half = smaller(builder, half, _constant(bits, 0x7C00))
    half = builder.select(builder.fcmp_unordered("uno", values, values), _constant(bits, 0x7E00), half)
    sign = builder.lshr(builder.xor(bits, size), _constant(bits, 16))
    return builder.trunc(builder.or_(half, sign), _like(values, I16))


def _to_bfloat16(builder: Any, values: Any) -> Any:
    return builder.trunc(_round_off(builder, builder.bitcast(values, _like(values, I32)), 16), _like(values, I16))


def _emit_run(
    builder: Any, kinds: tuple[int, int], source: Any, target: Any, count: Any, affine: Any, ahead: Any
) -> None:
    source_kind, target_kind = kinds

    def factors(index: Any, lanes: int) -> list[Any]:
        first = offset(builder, affine, index, 4)
        return [load(builder, offset(builder, first, i, 4), ir.VectorType(F32, lanes)) for i in (0, PATTERN_VALUES)]

    def move(index: Any, scale: Any, bias: Any) -> None:
        element = I8 if source_kind == UINT8 else F32
        values = load(builder, offset(builder, source, index, _BYTES[source_kind]), _like(scale, element))
        if target_kind != UINT8:
            values = builder.uitofp(values, scale.type) if source_kind == UINT8 else values
            # Not fused: two roundings give the same bits on every CPU, and take 255 to exactly 1.
            values = builder.fadd(builder.fmul(values, scale), bias)
        if target_kind in (FLOAT16, BFLOAT16):
            values = (_to_float16 if target_kind == FLOAT16 else _to_bfloat16)(builder, values)
        write = stream if target_kind == STREAMED else store
        write(builder, offset(builder, target, index, _BYTES[target_kind]), values)

    def move_patterns(end: Any) -> Callable[[Any], None]:
        """Move the patterns that start before `end`, and return a function that moves one more."""
        parts = {start: factors(start, LANES) for start in range(0, PATTERN_VALUES, LANES)}

        def move_pattern(index: Any) -> None:
            emit_prefetch(builder, offset(builder, ahead, index, _BYTES[source_kind]))
            for start, (scale, bias) in parts.items():
                move(builder.add(index, I64(start)), scale, bias)

        with cgutils.for_range_slice(builder, I64(0), end, I64(PATTERN_VALUES)) as (index, _):
            move_pattern(index)
        return move_pattern

    if target_kind == STREAMED:
        # Nothing is written twice: a line that reaches memory in parts costs more than streaming saves.
        whole = builder.sub(count, builder.urem(count, I64(PATTERN_VALUES)))
        move_patterns(whole)
        with cgutils.for_range_slice(builder, whole, count, I64(LANES)) as (index, _):
            move(index, *factors(builder.sub(index, whole), LANES))
        return
    with builder.if_else(builder.icmp_signed(">=", count, I64(PATTERN_VALUES))) as (long, short):
        with long:
            # A run holds whole pixels, so a last pattern that overlaps the one before it is still in step.
            last = builder.sub(count, I64(PATTERN_VALUES))
            move_patterns(last)(last)
        with short, cgutils.for_range(builder, count) as loop:
            move(loop.index, *factors(loop.index, 1))


@instructions
def _convert(builder: Any, conversion: Any, *arguments: Any) -> None:
    cases = {a * _DTYPE_COUNT + b: partial(_emit_run, builder, (a, b), *arguments) for a, b in _CONVERSIONS}
    branch_on(builder, conversion, dict(cases))


@helper
def bytes_in(dtype: int) -> int:
    return 1 if dtype == UINT8 else 4 if dtype == FLOAT32 or dtype == STREAMED else 2  # noqa: SIM109 (slow to compile)


@helper
def pattern_count(depth: int) -> int:
    """How many patterns take turns, for pixels of so many interleaved values."""
    return depth if IS_FLOAT and PATTERN_VALUES % depth else 1


@large_helper
def convert(
    source: int, source_dtype: int, target: int, target_dtype: int, count: int, affine: int, patterns: int, ahead: int
) -> None:
    """Store `value * scale + bias` for `count` values. `affine` holds patterns of scales and of biases, in turn.

    The same number of values is prefetched from `ahead`, gradually, so that the stores hide the wait for them.
    A kernel that streams must call `drain` before it returns.
    """
    if target_dtype == STREAMED and (
        source_dtype != WORKING_DTYPE or patterns > 1 or (target | 4 * count) & CACHE_LINE - 1
    ):
        target_dtype = FLOAT32
    conversion = source_dtype * _DTYPE_COUNT + target_dtype
    if not IS_FLOAT:
        _convert(conversion, source, target, count, affine, ahead)
        return
    step = count if patterns == 1 else PATTERN_VALUES
    at = turn = 0
    while at < count:  # a range with this step could raise
        goal, factors = target + at * bytes_in(target_dtype), affine + turn * 2 * PATTERN_VALUES * 4
        _convert(conversion, source + 4 * at, goal, min(step, count - at), factors, ahead + 2 * at)
        at, turn = at + step, turn + 1 if turn + 1 < patterns else 0
