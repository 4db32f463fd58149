"""Step 5: decode the coefficients of some rows of MCUs, four rows at once.

Huffman decoding is a chain of dependent loads and unpredictable branches. With the index each row is a chain of its
own, so a step without branches can advance four of them in turn and keep the processor busy.
"""

from typing import NamedTuple

from imfeed.runtime.kernels.jpeg_decoder.huffman import LONG, long_entry
from imfeed.runtime.kernels.jpeg_decoder.inverse_dct import transform_mcus
from imfeed.runtime.kernels.jpeg_decoder.markers import AC_TABLE, COMPONENT, DC_TABLE, ScanHeader, mcu_columns
from imfeed.runtime.kernels.jpeg_decoder.skimming import DC_BITS, marks_in_a_row, mcus_between_marks
from imfeed.runtime.kernels.jpeg_decoder.words import (
    bits_at,
    clear,
    extended,
    i64,
    s8,
    s16,
    set16,
    set64,
    shifted_right,
    u8,
    u16,
    unlikely,
)
from imfeed.runtime.kernels.jpeg_layout import (
    BLOCKS,
    CHUNK,
    COEFFICIENT_AT,
    COEFFICIENTS,
    END,
    IDLE,
    LANE_BYTES,
    LANE_STATES,
    LANES,
    PEEK,
    SYMBOL_TABLES,
    TABLE_AT,
)
from imfeed.runtime.kernels.memory import helper, int64_at, widened

# A lane's state, in words. MCUS counts those of its chunk, and three DC predictors follow.
_BIT, _PLACE, _ROW, _COLUMN, _MCUS, _PREDICTORS = range(6)


class Tiles(NamedTuple):
    """A rectangle of MCUs."""

    top: int
    left: int
    bottom: int
    right: int


@helper
def _step(work: int, lane: int, bit: int, place: int) -> tuple[bool, int, int]:
    """Decode one symbol, DC or AC. Returns True instead if its code is long, or the chunk is over."""
    word = bits_at(bit)
    entry = SYMBOL_TABLES + 4 * (u16(work, TABLE_AT + 2 * place) + shifted_right(word, -PEEK))
    minus_used = s8(work, entry)
    if unlikely(minus_used == 0):
        return True, bit, place
    # A run past the block's end lands on its last coefficient, as in libjpeg. An end of block writes 0 there.
    place = min(place + u8(work, entry + 1), place + 1 | 63)
    value = shifted_right(word, minus_used) + u16(work, entry + 2)
    set16(work, COEFFICIENTS + lane * LANE_BYTES + u16(work, COEFFICIENT_AT + 2 * place), value)
    return False, bit - minus_used, place


@helper
def _run(work: int) -> int:
    """Advance all lanes, in registers, until one needs attention. Returns which."""
    states = int64_at(work + LANE_STATES)
    bit0, bit1, bit2, bit3 = states[_BIT], states[8 + _BIT], states[16 + _BIT], states[24 + _BIT]
    place0, place1, place2, place3 = states[_PLACE], states[8 + _PLACE], states[16 + _PLACE], states[24 + _PLACE]
    while True:
        lane, (stops, bit0, place0) = widened(0), _step(work, widened(0), bit0, place0)
        if stops:
            break
        lane, (stops, bit1, place1) = widened(1), _step(work, widened(1), bit1, place1)
        if stops:
            break
        lane, (stops, bit2, place2) = widened(2), _step(work, widened(2), bit2, place2)
        if stops:
            break
        lane, (stops, bit3, place3) = widened(3), _step(work, widened(3), bit3, place3)
        if stops:
            break
    states[_BIT], states[8 + _BIT], states[16 + _BIT], states[24 + _BIT] = bit0, bit1, bit2, bit3
    states[_PLACE], states[8 + _PLACE], states[16 + _PLACE], states[24 + _PLACE] = place0, place1, place2, place3
    return lane


@helper
def _long_step(work: int, state: int, chunk: int) -> bool:
    """What `_step` does, for a code that is too long for its table. Returns False if there is no such code."""
    own = int64_at(state)
    word = bits_at(own[_BIT])
    entry = long_entry(work, u16(work, TABLE_AT + 2 * own[_PLACE]) >> PEEK, word)
    if entry == LONG:
        return False
    own[_BIT] += entry & 255
    own[_PLACE] = min(own[_PLACE] + (entry >> 8 & 255), own[_PLACE] + 1 | 63)
    value = extended(word << (entry >> 24), (entry & 255) - (entry >> 24))
    set16(chunk, u16(work, COEFFICIENT_AT + 2 * own[_PLACE]), value)
    return True


@helper
def _finish_chunk(work: int, state: int, chunk: int, blocks: int, tiles: Tiles, reduction: int) -> None:
    own = int64_at(state)
    at = first = chunk + 128 * (CHUNK - own[_MCUS] * blocks)
    for _ in range(own[_MCUS]):
        for block in range(blocks):
            predictor = _PREDICTORS + i64(work + BLOCKS + 64 * block, COMPONENT)
            own[predictor] += s16(at, 0)
            set16(at, 0, own[predictor])
            at += 128
    before = min(max(tiles.left - own[_COLUMN], 0), own[_MCUS])  # these lie between the mark and the crop
    if before:
        clear(first, 128 * blocks * before)
    row, column = own[_ROW] - tiles.top, own[_COLUMN] + before - tiles.left
    transform_mcus(work, first + 128 * blocks * before, own[_MCUS] - before, blocks, row, column, reduction)
    own[_COLUMN] += own[_MCUS]


@helper
def _choose_tables(work: int, blocks: int) -> None:
    for block in range(CHUNK):
        own, at = work + BLOCKS + 64 * (block % blocks), TABLE_AT + 2 * (64 * block + 63)
        set16(work, at, i64(own, DC_TABLE) << PEEK)
        ac = i64(own, AC_TABLE) << PEEK
        for coefficient in range(1, 64):
            set16(work, at + 2 * coefficient, ac)


@helper
def decode_tiles(work: int, header: ScanHeader, scan: int, size: int, marks: int, tiles: Tiles, reduction: int) -> bool:
    """Returns False if the codes are invalid or leave the data, as they can only with a forged index."""
    _choose_tables(work, header.blocks)
    clear(work + COEFFICIENTS, LANES * LANE_BYTES)
    spacing, per_row, columns = mcus_between_marks(header), marks_in_a_row(header), mcu_columns(header)
    row, busy, started, lane, most = tiles.top, widened(0), widened(1), widened(0), CHUNK // header.blocks
    for each in range(LANES):
        set64(work, LANE_STATES + 64 * each + 8 * _PLACE, IDLE)
    while True:
        state, chunk = work + LANE_STATES + 64 * lane, work + COEFFICIENTS + lane * LANE_BYTES
        own = int64_at(state)
        if own[_PLACE] < END:
            if not _long_step(work, state, chunk):
                return False
        else:
            if own[_PLACE] == END:
                _finish_chunk(work, state, chunk, header.blocks, tiles, reduction)
                if own[_COLUMN] == tiles.right:
                    own[_PLACE], busy = IDLE, busy - 1
            if own[_PLACE] == IDLE and row < tiles.bottom:
                mark = i64(marks, 8 * (row * per_row + tiles.left // spacing))
                for component in range(2, -1, -1):
                    own[_PREDICTORS + component] = (mark & (1 << DC_BITS) - 1) - (1 << DC_BITS - 1)
                    mark = shifted_right(mark, DC_BITS)
                own[_BIT], own[_PLACE] = 8 * scan + mark, END
                own[_ROW], own[_COLUMN], row, busy = row, tiles.left - tiles.left % spacing, row + 1, busy + 1
            if not busy:
                return True
            if own[_PLACE] == END:
                own[_MCUS] = min(most, tiles.right - own[_COLUMN])
                if header.interval:
                    into = (own[_ROW] * columns + own[_COLUMN]) % header.interval
                    own[_MCUS] = min(own[_MCUS], header.interval - into)
                    if into == 0:
                        own[_BIT] = own[_BIT] + 7 & -8
                        clear(state + 8 * _PREDICTORS, 24)
                if own[_BIT] > 8 * (scan + size):
                    return False
                own[_PLACE] = END - 64 * own[_MCUS] * header.blocks
        if started < LANES:
            lane, started = started, started + 1
            continue
        for each in range(LANES if busy < LANES else 0):  # an idle lane reads a bit in each step, and must not run off
            if i64(work, LANE_STATES + 64 * each + 8 * _PLACE) == IDLE:
                set64(work, LANE_STATES + 64 * each + 8 * _BIT, 8 * (scan + size))
        lane = _run(work)
