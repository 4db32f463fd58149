"""Raw memory for kernels: typed pointers, copies and the means to write vector code."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def helper(function: _Function) -> _Function:
    """Make a function callable from kernels. It is inlined, which lets LLVM drop Numba's exception paths."""
    return cast(_Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def large_helper(function: _Function) -> _Function:
    """A helper that Numba inlines into its caller before compiling. Otherwise every level of calls would optimise its
    code again, and a first start would take twice as long."""
    return cast(_Function, numba.njit(inline="always", **_OPTIONS)(function))


def instructions(emit: Callable[..., None]) -> Callable[..., None]:
    """Make `emit(builder, *values)`, which writes LLVM instructions, callable from kernels with integer arguments."""

    def typed(_: Any, *arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            given = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], strict=True)
            emit(builder, *(context.cast(builder, value, kind, types.int64) for value, kind in given))

        return types.void(types.StarArgTuple.from_types([types.unliteral(kind) for kind in arguments])), generate

    typed.__name__ = emit.__name__
    return cast(Callable[..., None], intrinsic(typed))


def computed(emit: Callable[..., Any]) -> Callable[..., int]:
    """Like `instructions`, for an `emit` that returns a 64-bit integer."""

    def typed(_: Any, *arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], strict=True)
            return emit(builder, *(context.cast(builder, value, kind, types.int64) for value, kind in given))

        return types.int64(types.StarArgTuple.from_types([types.unliteral(kind) for kind in arguments])), generate

    typed.__name__ = emit.__name__
    return cast(Callable[..., int], intrinsic(typed))


def _pointer_to(element: Any) -> Callable[[int], Any]:
    def pointer(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), generate

    return cast(Callable[[int], Any], intrinsic(pointer))


# Casts to a plain int64. Given a literal, such as a loop's start, Numba would compile helpers again for that value.
widened = cast(Callable[[Any], int], numba.int64)

uint8_at = _pointer_to(types.uint8)
uint16_at = _pointer_to(types.uint16)
int32_at = _pointer_to(types.int32)
int64_at = _pointer_to(types.int64)
uint32_at = _pointer_to(types.uint32)
uint64_at = _pointer_to(types.uint64)
float32_at = _pointer_to(types.float32)
float64_at = _pointer_to(types.float64)


def stack_memory(size: int) -> Callable[[], int]:
    """Make a function that gives a kernel the address of `size` bytes on its thread's stack."""

    def reserve(_: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            with builder.goto_entry_block():
                memory = builder.alloca(ir.ArrayType(I8, size))
                memory.align = 64
            return builder.ptrtoint(memory, I64)

        return types.int64(), generate

    return cast(Callable[[], int], intrinsic(reserve))


def load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1, typ=kind)


def store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def stream(builder: Any, address: Any, vector: Any) -> None:
    """Store an aligned vector of 32 bytes past the cache, which saves reading the line that it overwrites."""
    written = builder.store(vector, builder.inttoptr(address, vector.type.as_pointer()), align=32)
    written.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


@instructions
def drain(builder: Any, _: Any) -> None:
    """Wait until other threads can see what was streamed."""
    builder.fence("seq_cst")


def offset(builder: Any, address: Any, index: Any, stride: Any = 1) -> Any:
    """`address + index * stride`, where index and stride are Python's integers or LLVM's."""
    index, stride = (I64(value) if isinstance(value, int) else value for value in (index, stride))
    return builder.add(address, builder.mul(index, stride))


def smaller(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed("<", first, second), first, second)


def pick(builder: Any, vectors: list[Any], lanes: list[int]) -> Any:
    """The given lanes of equal vectors laid end to end."""
    while len(vectors) > 2:
        both = ir.Constant(ir.VectorType(I32, 2 * vectors[0].type.count), list(range(2 * vectors[0].type.count)))
        padded = vectors + vectors[: len(vectors) % 2]
        vectors = [builder.shuffle_vector(a, b, both) for a, b in zip(padded[::2], padded[1::2], strict=True)]
    return builder.shuffle_vector(vectors[0], vectors[-1], ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def branch_on(builder: Any, code: Any, cases: dict[int, Callable[[], None]]) -> None:
    """Emit each case under its own code."""
    done = builder.append_basic_block("done")
    switch = builder.switch(code, done)
    for value, emit in cases.items():
        block = builder.append_basic_block("case")
        switch.add_case(I64(value), block)
        builder.position_at_end(block)
        emit()
        builder.branch(done)
    builder.position_at_end(done)


def emit_prefetch(builder: Any, address: Any) -> None:
    """Ask for a cache line. This never faults, whatever the address."""
    pointer = builder.inttoptr(address, I8.as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
    builder.call(
        builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind), [pointer, I32(0), I32(2), I32(1)]
    )


prefetch = instructions(emit_prefetch)


@instructions
def copy_bytes(builder: Any, source: Any, target: Any, count: Any) -> None:
    pointers = (builder.inttoptr(address, I8.as_pointer()) for address in (target, source))
    cgutils.raw_memcpy(builder, *pointers, count, 1)


@helper
def repeat_pattern(pattern: int, length: int, target: int, count: int) -> None:
    """Fill `count` bytes with copies of the `length` bytes at `pattern`."""
    while count >= length:
        copy_bytes(pattern, target, length)
        target, count = target + length, count - length
    copy_bytes(pattern, target, count)
