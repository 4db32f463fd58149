"""Step 2: copy the entropy-coded data without its stuffed zeros and restart markers, so that any bit has an address."""

from typing import Any

from llvmlite import ir

from imfeed.runtime.kernels.jpeg_decoder.vectors import BYTES
from imfeed.runtime.kernels.jpeg_decoder.words import clear, set8, set32, u8
from imfeed.runtime.kernels.memory import I32, I64, computed, helper, load, store, widened

PADDING = 8192
"""Positions are checked only between chunks of blocks, and no chunk reads this many bytes."""

_RESTART, _END_OF_IMAGE = 0xD0, 0xD9


@computed
def _copy_vector(builder: Any, source: Any, target: Any) -> Any:
    """Copy 32 bytes, and count those before the first 0xFF."""
    vector = load(builder, source, BYTES)
    store(builder, target, vector)
    found = builder.bitcast(builder.icmp_unsigned("==", vector, BYTES([255] * 32)), I32)
    return builder.zext(builder.cttz(found, ir.IntType(1)(0)), I64)


@helper
def unstuff(source: int, end: int, target: int, restarts: int, expected: int) -> int:
    """Returns the bytes written, or -1 unless the expected restart markers come in order and the image then ends.

    `restarts` gets the offset at which each marker stood, as uint32.
    """
    written, found = widened(0), widened(0)
    while source + 2 <= end:
        if source + 34 <= end:
            plain = _copy_vector(source, target + written)
            source, written = source + plain, written + plain
            if plain == 32:
                continue
        elif u8(source, 0) != 0xFF:
            set8(target, written, u8(source, 0))
            source, written = source + 1, written + 1
            continue
        marker, source = u8(source, 1), source + 2
        if marker == 0:
            set8(target, written, 0xFF)
            written += 1
        elif marker == _RESTART + (found & 7) and found < expected:
            set32(restarts, 4 * found, written)
            found += 1
        else:
            clear(target + written, 64)
            return written if marker == _END_OF_IMAGE and found == expected else -1
    return -1
