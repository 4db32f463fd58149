"""The four vector operations that need an instruction of their own: AVX2's, or the same in LLVM's portable terms."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from imfeed.runtime import native
from imfeed.runtime.kernels.memory import I8, I16, I32, load, pick

BYTES, HALF_BYTES = ir.VectorType(I8, 32), ir.VectorType(I8, 16)
SHORTS, INTS = ir.VectorType(I16, 16), ir.VectorType(I32, 8)
_WIDE_INTS = ir.VectorType(I32, 16)
_HAS_AVX2 = "+avx2" in native.processor()[1]


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _products(builder: Any, first: Any, second: Any) -> Any:
    return builder.mul(builder.sext(first, _WIDE_INTS), builder.sext(second, _WIDE_INTS))


def multiply_pairs(builder: Any, first: Any, second: Any) -> Any:
    """Multiply sixteen shorts, and add neighbouring products."""
    if _HAS_AVX2:
        return _call(builder, "llvm.x86.avx2.pmadd.wd", INTS, first, second)
    products = _products(builder, first, second)
    return builder.add(*(pick(builder, [products], list(range(start, 16, 2))) for start in (0, 1)))


def multiply_high(builder: Any, first: Any, second: Any) -> Any:
    """The upper halves of sixteen products."""
    if _HAS_AVX2:
        return _call(builder, "llvm.x86.avx2.pmulh.w", SHORTS, first, second)
    return builder.trunc(builder.lshr(_products(builder, first, second), _WIDE_INTS(16)), SHORTS)


def pack_shorts(builder: Any, first: Any, second: Any) -> Any:
    """Clamp ints to shorts: the lower half of each vector, and then the upper half of each."""
    if _HAS_AVX2:
        return _call(builder, "llvm.x86.avx2.packssdw", SHORTS, first, second)
    return _packed(builder, first, second, SHORTS, -(1 << 15), (1 << 15) - 1)


def pack_bytes(builder: Any, first: Any, second: Any) -> Any:
    """Clamp shorts to 0..255, in the order of `pack_shorts`."""
    if _HAS_AVX2:
        return _call(builder, "llvm.x86.avx2.packuswb", BYTES, first, second)
    return _packed(builder, first, second, BYTES, 0, 255)


def _packed(builder: Any, first: Any, second: Any, result: Any, low: int, high: int) -> Any:
    half = first.type.count // 2
    values = pick(builder, [first, second], [part * half + lane for part in (0, 2, 1, 3) for lane in range(half)])
    for comparison, limit in (("<", low), (">", high)):
        values = builder.select(builder.icmp_signed(comparison, values, values.type(limit)), values.type(limit), values)
    return builder.trunc(values, result)


def repeated_pair(builder: Any, address: Any) -> Any:
    """Eight copies of the two shorts at an address."""
    return builder.bitcast(pick(builder, [load(builder, address, ir.VectorType(I32, 1))], [0] * 8), SHORTS)


def widened_bytes(builder: Any, address: Any) -> Any:
    return builder.zext(load(builder, address, HALF_BYTES), SHORTS)
