"""Step 4: build a file's index, by walking all its codes without decoding them. This also finds any damage.

The index is a checksum and then the marks, row of MCUs after row. A mark is one word: a position in the unstuffed data,
in bits, above the three DC predictors there. The checksum covers the file's bytes and the marks.
"""

from imfeed.runtime.kernels.jpeg_decoder.huffman import LONG, long_entry
from imfeed.runtime.kernels.jpeg_decoder.markers import (
    AC_TABLE,
    COMPONENT,
    DC_TABLE,
    ScanHeader,
    mcu_columns,
    mcu_rows,
)
from imfeed.runtime.kernels.jpeg_decoder.words import bits_at, clear, extended, i64, set64, shifted_right, u8, u32
from imfeed.runtime.kernels.jpeg_layout import BLOCKS, JOINED_TABLES, LANE_STATES, PEEK, SKIP_TABLES
from imfeed.runtime.kernels.memory import helper, widened

DC_BITS = 12
MOST_BYTES = 1 << 64 - 3 * DC_BITS - 3
_BLOCKS_BETWEEN_MARKS = 72  # about 1 KB of index for an ImageNet photo; four times as much decodes 4% faster
_DAMAGED = 1 << 62
_PRIMES = 0x9E3779B185EBCA87 - (1 << 64), 0xC2B2AE3D27D4EB4F - (1 << 64)


@helper
def mcus_between_marks(header: ScanHeader) -> int:
    columns = mcu_columns(header)
    return -(-columns // -(-columns * header.blocks // _BLOCKS_BETWEEN_MARKS))


@helper
def marks_in_a_row(header: ScanHeader) -> int:
    return -(-mcu_columns(header) // mcus_between_marks(header))


@helper
def _mixed(state: int, word: int) -> int:
    state += word * _PRIMES[1]
    return (state << 31 | shifted_right(state, 33)) * _PRIMES[0]


@helper
def checksum(data: int, size: int, seed: int) -> int:
    """64 bits, in four independent chains so that it runs near the speed of memory on any processor."""
    a, b, c, d, whole = seed, seed + 1, seed + 2, seed + 3, size & -32
    for at in range(0, whole, 32):
        a, b = _mixed(a, i64(data, at)), _mixed(b, i64(data, at + 8))
        c, d = _mixed(c, i64(data, at + 16)), _mixed(d, i64(data, at + 24))
    result = _mixed(_mixed(_mixed(_mixed(size, a), b), c), d)
    for at in range(whole, size):
        result = _mixed(result, u8(data, at))
    return result


@helper
def _pass_block(work: int, block: int, bit: int) -> tuple[int, int]:
    """Returns where the block ends, and its DC difference."""
    dc, ac, word = i64(block, DC_TABLE), i64(block, AC_TABLE), bits_at(bit)
    entry = u32(work + SKIP_TABLES + (4 * dc << PEEK), 4 * shifted_right(word, -PEEK))
    if entry == LONG:
        entry = long_entry(work, dc, word)
    difference = extended(word << (entry >> 24), (entry & 255) - (entry >> 24))
    word, bit, passed = word << (entry & 63), bit + (entry & 63), widened(64 if entry == LONG else 1)
    joined = work + JOINED_TABLES + (4 * ac << PEEK)
    while passed < 64:
        # The look-up uses the bits left over, so it need not wait for the load that tops them up.
        entry, whole = u32(joined, 4 * shifted_right(word, -PEEK)), bits_at(bit)
        if passed + (entry >> 16 & 255) >= 64:  # a long code, or the block ends among the joined symbols
            entry = u32(work + SKIP_TABLES + (4 * ac << PEEK), 4 * shifted_right(word, -PEEK))
            if entry == LONG:
                entry = long_entry(work, ac, whole)
                passed += 64 * (entry == LONG)
        word, bit, passed = whole << (entry & 63), bit + (entry & 63), passed + (entry >> 8 & 255)
    return _DAMAGED if entry == LONG else bit, difference


@helper
def skim(work: int, header: ScanHeader, scan: int, size: int, restarts: int, marks: int) -> bool:
    """Returns whether every code is valid, and they end just where each restart interval and the data do."""
    columns, spacing, predictors = mcu_columns(header), mcus_between_marks(header), work + LANE_STATES
    bit, until_restart = 8 * scan, header.interval if header.interval else -1
    clear(predictors, 24)
    for _ in range(mcu_rows(header)):
        until_mark = widened(0)
        for _ in range(columns):
            if until_restart == 0:
                bit = bit + 7 & -8
                if bit != 8 * (scan + u32(restarts, 0)):
                    return False
                restarts, until_restart = restarts + 4, header.interval
                clear(predictors, 24)
            if until_mark == 0:
                mark = bit - 8 * scan
                for component in range(3):
                    biased = i64(predictors, 8 * component) + (1 << DC_BITS - 1)
                    if biased >> DC_BITS:
                        return False
                    mark = mark << DC_BITS | biased
                set64(marks, 0, mark)
                marks, until_mark = marks + 8, spacing
            for block in range(work + BLOCKS, work + BLOCKS + 64 * header.blocks, 64):
                bit, difference = _pass_block(work, block, bit)
                if bit > 8 * (scan + size):
                    return False
                own = 8 * i64(block, COMPONENT)
                set64(predictors, own, i64(predictors, own) + difference)
            until_restart, until_mark = until_restart - 1, until_mark - 1
    return bit > 8 * (scan + size - 1)
