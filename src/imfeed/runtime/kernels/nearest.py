"""The largest dot products of query vectors with the vectors of one list each, in exact integers.

A block holds 16 vectors of 64 int8, as 32 × 16 × 2: each pair of values of all its vectors lies together.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from imfeed.runtime.kernels.jpeg_decoder.vectors import INTS, SHORTS, multiply_pairs
from imfeed.runtime.kernels.memory import I8, I32, I64, instructions, int64_at, load, offset, pick, smaller, store

_LENGTH, _BLOCK, _LANES, _QUERIES = 64, 16, 8, 4


def _repeated(builder: Any, value: Any) -> Any:
    return pick(builder, [builder.insert_element(INTS(None), value, I32(0))], [0] * _LANES)


def _add_products(builder: Any, block: Any, queries: list[Any], sums: list[list[Any]]) -> None:
    with cgutils.for_range(builder, I64(_LENGTH // 2)) as pair:
        row = offset(builder, block, pair.index, 2 * _BLOCK)
        halves = [load(builder, offset(builder, row, half, _BLOCK), ir.VectorType(I8, _BLOCK)) for half in (0, 1)]
        for query, totals in zip(queries, sums, strict=True):
            values = _repeated(builder, load(builder, offset(builder, query, pair.index, 4), I32))
            for half, total in zip(halves, totals, strict=True):
                products = multiply_pairs(builder, builder.bitcast(values, SHORTS), builder.sext(half, SHORTS))
                builder.store(builder.add(builder.load(total), products), total)


@instructions
def _scan(
    builder: Any, vectors: Any, owners: Any, order: Any, count: Any, blocks: Any, names: Any, length: Any, out: Any
) -> None:
    """Four queries share each load of the list. If there are fewer, the last is repeated."""
    last = builder.sub(count, I64(1))
    rows = [load(builder, offset(builder, order, smaller(builder, I64(at), last), 8), I64) for at in range(_QUERIES)]
    bests = [cgutils.alloca_once_value(builder, INTS(None)) for _ in rows]
    with cgutils.for_range(builder, length) as block:
        sums = [[cgutils.alloca_once_value(builder, INTS(None)) for _ in (0, 1)] for _ in rows]
        queries = [offset(builder, vectors, row, 2 * _LENGTH) for row in rows]
        _add_products(builder, offset(builder, blocks, block.index, _BLOCK * _LENGTH), queries, sums)
        for half in (0, 1):
            first = offset(builder, I64(half * _LANES), block.index, _BLOCK)
            slots = builder.add(_repeated(builder, builder.trunc(first, I32)), INTS(list(range(_LANES))))
            theirs = load(builder, offset(builder, names, first, 4), INTS)
            for row, totals, best in zip(rows, sums, bests, strict=True):
                own = _repeated(builder, load(builder, offset(builder, owners, row, 4), I32))
                code = builder.or_(builder.shl(builder.load(totals[half]), INTS([16] * _LANES)), slots)
                code = builder.select(builder.icmp_signed("==", own, theirs), INTS(None), code)
                before = builder.load(best)
                builder.store(builder.select(builder.icmp_signed(">", code, before), code, before), best)
    for row, best in zip(rows, bests, strict=True):
        store(builder, offset(builder, out, row, 4 * _LANES), builder.load(best))


def nearest(
    vectors: int, owners: int, order: int, runs: int, count: int, blocks: int, names: int, starts: int, out: int
) -> int:
    """Search `count` lists. List i is the blocks from `starts[i]` on, and its queries are in `order` from `runs[i]` on.

    Queries are int16, and skip the slots whose int32 name equals their owner. Each gets 8 int32 in `out`: for every
    eighth slot, the largest `product << 16 | slot`, or else 0.
    """
    for index in range(count):
        start, end = int64_at(starts)[index], int64_at(runs)[index + 1]
        length = int64_at(starts)[index + 1] - start
        own_blocks, own_names = blocks + start * _BLOCK * _LENGTH, names + start * _BLOCK * 4
        at = int64_at(runs)[index]
        while at < end:
            _scan(vectors, owners, order + 8 * at, end - at, own_blocks, own_names, length, out)
            at += _QUERIES
    return 0
