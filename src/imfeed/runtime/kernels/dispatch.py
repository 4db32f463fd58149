"""The kernel of `imfeed.runtime.work_queue`: threads claim parts of kernel calls without the GIL."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from imfeed.runtime.kernels.codes import CALL_ARGUMENTS, DONE, PENDING, QUEUE_JOBS, RECALL, SERVE, SUBMIT
from imfeed.runtime.kernels.memory import I64, helper, instructions, int64_at, load, offset

_HAS_PAUSE = platform.machine().lower() in ("x86_64", "amd64")
# About a tenth of a millisecond, which is what sleeping and being woken costs.
PATIENCE = 4000 if _HAS_PAUSE else 200_000
# The first cache line holds the number of jobs so far, and for each job a bit for each part that is still open.
SUBMITTED, OPEN = 0, 8
# Each job then has a line that is only read, and one that counts its finished parts and holds any error code.
CALL, FIRST, COUNT, TARGET, GRAIN, PARTS = range(6)
FINISHED, RESULT = 8, 9


@intrinsic  # type: ignore[untyped-decorator]
def _read(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(values[0], I64.as_pointer()), "acquire", 8, typ=I64)

    return types.int64(types.int64), generate


@instructions
def _publish(builder: Any, address: Any, value: Any) -> None:
    builder.store_atomic(value, builder.inttoptr(address, I64.as_pointer()), "release", 8)


@intrinsic  # type: ignore[untyped-decorator]
def _exchange(_: Any, address: Any, expected: Any, value: Any) -> Any:
    """Compare and swap: replace a word if it still has the expected value."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        outcome = builder.cmpxchg(builder.inttoptr(values[0], I64.as_pointer()), *values[1:], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(types.int64, types.int64, types.int64), generate


@instructions
def _pause(builder: Any, _: Any) -> None:
    if _HAS_PAUSE:
        builder.call(
            builder.module.declare_intrinsic("llvm.x86.sse2.pause", (), ir.FunctionType(ir.VoidType(), [])), []
        )


@instructions
def _carry_out(builder: Any, job: Any, call: Any, first: Any, count: Any, target: Any) -> None:
    """Call a kernel, and record the result in the job. C lets a function be given more arguments than it takes."""

    def word(index: int) -> Any:
        return load(builder, offset(builder, call, index, 8), I64)

    def place(index: int) -> Any:
        return builder.inttoptr(offset(builder, job, index, 8), I64.as_pointer())

    rest = [offset(builder, word(2 + 2 * i), first, word(3 + 2 * i)) for i in range(CALL_ARGUMENTS)]
    function = builder.inttoptr(word(0), ir.FunctionType(I64, [I64] * (2 + CALL_ARGUMENTS)).as_pointer())
    result = builder.call(function, [count, target, *rest])
    with builder.if_then(builder.icmp_signed("!=", result, I64(DONE))):
        builder.store_atomic(result, place(RESULT), "release", 8)
    builder.atomic_rmw("add", place(FINISHED), I64(1), "acq_rel")


@helper
def _work(memory: int, worker: int, workers: int) -> bool:
    """Try to carry out a part of the oldest job that has any left. Return whether there was one.

    Each job's samples are divided into ranges, one per pair of workers. The two start from opposite ends. So a thread
    mostly writes the part of a buffer that it wrote last time, which is still in its own core's cache.
    """
    submitted = _read(memory + SUBMITTED)
    for number in range(submitted, submitted + QUEUE_JOBS):
        slot = number & QUEUE_JOBS - 1
        open_parts, job = _read(memory + OPEN + 8 * slot), memory + 64 + 128 * slot
        if open_parts:
            words = int64_at(job)
            parts, backward = words[PARTS], worker & 1
            start = ((worker >> 1) + backward) * parts // (workers + 1 >> 1) - backward
            for distance in range(parts):
                part = (start + (1 - 2 * backward) * distance) % parts
                if open_parts >> part & 1:
                    # Should the slot hold a newer job by now, the exchange fails or claims a valid part of that job.
                    if _exchange(memory + OPEN + 8 * slot, open_parts, open_parts ^ 1 << part):
                        at, call = part * words[GRAIN], words[CALL]
                        count = min(words[GRAIN], words[COUNT] - at)
                        _carry_out(job, call, words[FIRST] + at, count, words[TARGET] + at * int64_at(call)[1])
                    break
            return True
    return False


def dispatch(operation: int, memory: int, first: int, count: int, call: int, target: int, grain: int) -> int:
    """SUBMIT: offer samples first..first+count-1 of a call in parts of `grain`, in the next slot.
    SERVE: as worker `first` of `count`, carry out parts until none has come for a while, or it is recalled.
    AWAIT: do the same until the job in slot `call` is finished. Return DONE, a kernel's error code, or PENDING if
    another thread is taking long over a part.
    """
    if operation == SUBMIT:
        number: int = int64_at(memory + SUBMITTED)[0]
        slot, parts = number & QUEUE_JOBS - 1, (count + grain - 1) // grain
        words = int64_at(memory + 64 + 128 * slot)
        words[CALL], words[FIRST], words[COUNT], words[TARGET] = call, first, count, target
        words[GRAIN], words[PARTS], words[FINISHED], words[RESULT] = grain, parts, 0, DONE
        _publish(memory + SUBMITTED, number + 1)
        _publish(memory + OPEN + 8 * slot, (1 << parts) - 1)
        return DONE
    idle, awaited = 0, memory + 64 + 128 * call
    while idle < PATIENCE:
        if operation != SERVE and _read(awaited + 8 * FINISHED) == int64_at(awaited)[PARTS]:
            result: int = _read(awaited + 8 * RESULT)
            return result
        if operation == SERVE and _read(memory + RECALL) == first:
            break
        if _work(memory, first, count):
            idle = 0
        else:
            idle += 1
            _pause(0)
    return PENDING
