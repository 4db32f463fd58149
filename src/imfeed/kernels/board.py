"""A queue of kernel calls that threads share without the GIL. `imfeed.board` explains it and is its only user."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from imfeed.kernels.codes import (
    BOARD_ENTRIES,
    BOARD_ENTRY_BYTES,
    CALL_ARGUMENTS,
    DONE,
    PENDING,
    POST,
    SERVE,
)
from imfeed.kernels.memory import I64, helper, instructions, int64_at, load, offset

_HAS_PAUSE = platform.machine().lower() in ("x86_64", "amd64")
# About a tenth of a millisecond, which is what sleeping and being woken costs.
PATIENCE = 4000 if _HAS_PAUSE else 200_000
# The two counters have a cache line each, before the entries.
POSTED, CLAIMED, ENTRIES = 0, 64, 128
RESULT, CALL, FIRST, COUNT, TARGET = range(5)


@intrinsic  # type: ignore[untyped-decorator]
def _read(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(values[0], I64.as_pointer()), "acquire", 8, typ=I64)

    return types.int64(types.int64), generate


@instructions
def _publish(builder: Any, address: Any, value: Any) -> None:
    builder.store_atomic(value, builder.inttoptr(address, I64.as_pointer()), "release", 8)


@intrinsic  # type: ignore[untyped-decorator]
def _advance_from(_: Any, address: Any, expected: Any) -> Any:
    """Add one to a counter if it still has the expected value."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = builder.inttoptr(values[0], I64.as_pointer())
        outcome = builder.cmpxchg(counter, values[1], builder.add(values[1], I64(1)), "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(types.int64, types.int64), generate


@instructions
def _pause(builder: Any, _: Any) -> None:
    if _HAS_PAUSE:
        builder.call(
            builder.module.declare_intrinsic("llvm.x86.sse2.pause", (), ir.FunctionType(ir.VoidType(), [])), []
        )


@instructions
def _carry_out(builder: Any, entry: Any) -> None:
    """Call the entry's kernel. C lets a function be given more arguments than it takes."""

    def word(address: Any, index: int) -> Any:
        return load(builder, offset(builder, address, index, 8), I64)

    call, first = word(entry, CALL), word(entry, FIRST)
    rest = [offset(builder, word(call, 2 + 2 * i), first, word(call, 3 + 2 * i)) for i in range(CALL_ARGUMENTS)]
    function = builder.inttoptr(word(call, 0), ir.FunctionType(I64, [I64] * (2 + CALL_ARGUMENTS)).as_pointer())
    result = builder.call(function, [word(entry, COUNT), word(entry, TARGET), *rest])
    builder.store_atomic(result, builder.inttoptr(entry, I64.as_pointer()), "release", 8)


@helper
def _entry(memory: int, number: int) -> int:
    return memory + ENTRIES + (number & (BOARD_ENTRIES - 1)) * BOARD_ENTRY_BYTES


def board(operation: int, memory: int, first: int, count: int, call: int, target: int, grain: int) -> int:
    """POST: queue samples first..first+count-1 of a call in entries of `grain`, and return the number after the last.
    SERVE: carry out entries until none has come for a while.
    AWAIT: carry out entries until the `count` from number `first` are finished. Return DONE, a kernel's complaint, or
    PENDING if another thread is taking long over one.
    """
    if operation == POST:
        number: int = int64_at(memory + POSTED)[0]
        for index in range((count + grain - 1) // grain):
            at = index * grain
            entry = int64_at(_entry(memory, number))
            entry[RESULT], entry[CALL], entry[FIRST], entry[COUNT] = PENDING, call, first + at, min(grain, count - at)
            entry[TARGET] = target + at * int64_at(call)[1]
            number += 1
        _publish(memory + POSTED, number)
        return number
    idle, end = 0, first + count
    while idle < PATIENCE:
        while operation != SERVE:
            result: int = _read(_entry(memory, first)) if first < end else DONE
            if result == PENDING:
                break
            if result != DONE or first == end:
                return result
            first += 1
        number = _read(memory + CLAIMED)
        if number >= _read(memory + POSTED):
            idle += 1
            _pause(0)
        elif _advance_from(memory + CLAIMED, number):
            _carry_out(_entry(memory, number))
            idle = 0
    return PENDING
