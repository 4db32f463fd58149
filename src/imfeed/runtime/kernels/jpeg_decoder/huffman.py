"""Step 3: look-up tables for the Huffman codes. They are kept from file to file, since most files have the same."""

from imfeed.runtime.kernels.jpeg_decoder.words import fill32, i64, set8, set32, set64, shifted_right, u8, u32
from imfeed.runtime.kernels.jpeg_layout import (
    JOINED_TABLES,
    PEEK,
    SEGMENTS,
    SKIP_TABLES,
    SPEC_BYTES,
    SPECS,
    SYMBOL_TABLES,
)
from imfeed.runtime.kernels.memory import helper, widened

# A row of SPECS is the table as the file has it, and then these. The last two have a word for each length of code.
_BUILT, _LIMITS, _FIRST_SYMBOLS = SPEC_BYTES, SPEC_BYTES + 8, SPEC_BYTES + 8 + 8 * 17
_SPEC_ROW = 576
FOR_DECODING, FOR_SKIMMING = 1, 2

# An entry of the skip tables has four bytes: the bits used, the coefficients passed, those passed before its last
# symbol, and the length of its code. This one stands for a code that is longer than PEEK, or for none.
LONG = 64 << 16


@helper
def _skip_entry(symbol: int, length: int, table: int) -> int:
    run, size = symbol >> 4, symbol & 15
    return length + size | (1 if table < 4 else run + 1 if size or run == 15 else 64) << 8 | length << 24


@helper
def long_entry(work: int, table: int, word: int) -> int:
    """The skip entry of the code of PEEK bits or more at the top of the word, or LONG if there is none."""
    spec, top = work + SPECS + _SPEC_ROW * table, shifted_right(word, 48)
    for length in range(PEEK, 17):
        if top < i64(spec, _LIMITS + 8 * length):
            symbol = u8(spec, i64(spec, _FIRST_SYMBOLS + 8 * length) + (top >> 16 - length))
            return _skip_entry(symbol, length, table)
    return LONG


@helper
def _take_spec(spec: int, source: int, end: int) -> bool:
    """Copy a table from the file, and forget what was built if it differs."""
    count, changed = widened(16), widened(0)
    for at in range(16):
        count += u8(source, at)
    if count > SPEC_BYTES or source + count > end:
        return False
    for at in range(count):
        changed |= u8(spec, at) ^ u8(source, at)
        set8(spec, at, u8(source, at))
    if changed:
        set64(spec, _BUILT, 0)
    return True


@helper
def _fill_tables(work: int, spec: int, table: int, purpose: int) -> bool:
    """Returns False for a table that libjpeg refuses.

    An entry of the symbol tables holds minus the bits used, the coefficients passed, and what turns the bits used into
    the coefficient. That depends on its sign, so the look-up must see one bit more than the code. Otherwise it is 0.
    """
    entries = work + (SYMBOL_TABLES if purpose == FOR_DECODING else SKIP_TABLES) + (4 * table << PEEK)
    at, code, filled = widened(16), widened(0), widened(0)
    for length in range(1, 17):
        count = u8(spec, length - 1)
        if code + count >= 1 << length or at + count > SPEC_BYTES:
            return False
        set64(spec, _FIRST_SYMBOLS + 8 * length, at - code)
        for _ in range(count):
            symbol = u8(spec, at)
            if table < 4 and symbol > 15:
                return False
            entry, size = _skip_entry(symbol, length, table), symbol & 15
            if purpose == FOR_SKIMMING and length <= PEEK:
                fill32(entries + 4 * filled, 1 << PEEK - length, entry)
                filled += 1 << PEEK - length
            for positive in range(2 if purpose == FOR_DECODING and length < PEEK else 0):
                addend = -(code << size) - (1 - positive) * ((1 << size) - 1)
                fill32(entries + 4 * filled, 1 << PEEK - length - 1, -entry & 255 | entry & 0xFF00 | addend << 16)
                filled += 1 << PEEK - length - 1
            at, code = at + 1, code + 1
        set64(spec, _LIMITS + 8 * length, code << 16 - length)
        code <<= 1
    for rest in range(filled, 1 << PEEK):
        set32(entries, 4 * rest, 0 if purpose == FOR_DECODING else LONG)
    return True


@helper
def _join_symbols(single: int, joined: int) -> None:
    """Entries that pass up to three symbols at once, as far as their codes lie within the look-up."""
    for bits in range(1 << PEEK):
        entry = u32(single, 4 * bits)
        for _ in range(2):
            used, passed = entry & 255, entry >> 8 & 255
            then = u32(single, 4 * (bits << used & (1 << PEEK) - 1))
            fits = (passed > 0) & (passed < 64) & (then != LONG) & (used + (then >> 24) <= PEEK)
            entry = (entry & 0xFFFF) + (then & 0xFFFF) | passed << 16 if fits else entry
        set32(joined, 4 * bits, entry)


@helper
def build_table(work: int, table: int, purposes: int, end: int) -> bool:
    spec = work + SPECS + _SPEC_ROW * table
    if not _take_spec(spec, i64(work, SEGMENTS + 8 * table) + 1, end):
        return False
    for purpose in range(FOR_DECODING, FOR_SKIMMING + 1):
        if purposes & purpose & ~i64(spec, _BUILT):
            if not _fill_tables(work, spec, table, purpose):
                set64(spec, _BUILT, 0)
                return False
            if purpose == FOR_SKIMMING and table >= 4:
                _join_symbols(work + SKIP_TABLES + (4 * table << PEEK), work + JOINED_TABLES + (4 * table << PEEK))
            set64(spec, _BUILT, i64(spec, _BUILT) | purpose)
    return True
