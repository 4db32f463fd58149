"""The tables and the workspace of the JPEG kernel, as it and its caller see them. This does not import Numba."""

import functools

import numpy as np
from numpy.typing import NDArray

MEASURE, DECODE = range(2)

# A file's row of int64. The caller gives its bytes and the upright box that it wants, where a bottom of 0 means all.
DATA, SIZE, TOP, LEFT, BOTTOM, RIGHT, REDUCTION = range(7)
# MEASURE gives the upright size, the status, and the place of the file's index among those of all rows.
HEIGHT, WIDTH, STATUS, INDEX_AT, INDEX_BYTES = range(7, 12)
# DECODE gives a row of Pixels.layouts, and sets TOP and LEFT to the corner of what it delivers.
ADDRESS, LAYOUT, ROW_WORDS = 12, 13, 18
FOR_THE_LIBRARY, DECODABLE, DECODED, DECODED_AND_INDEXED = range(4)
# The three buffers, each as an address and a size. MEASURE sets the sizes.
OUTPUT, SCRATCH, INDEXES = 0, 2, 4

PEEK = 11  # the bits that one look-up in a Huffman table sees
LANES = 4
CHUNK = 24  # the blocks that a lane decodes between inverse DCTs: whole MCUs of any sampling, within the first cache
# A lane's place is 64 * (block + 1) + the number of its last coefficient, so it runs from 63 to END.
END = 64 * CHUNK + 63
IDLE = END + 1
LANE_BYTES = 128 * (CHUNK + 1) + 64
SPEC_BYTES = 16 + 256
# Huffman tables 0 to 3 are for DC coefficients, and 4 to 7 for AC. These two stop a lane, and keep it idling.
STOP_TABLE, IDLE_TABLE = 8, 9


def _offsets(*sizes: int) -> list[int]:
    return [sum(-(-size // 64) * 64 for size in sizes[:count]) for count in range(len(sizes) + 1)]


# The workspace, by offset. All that the inner loop needs lies at fixed distances, so it takes one register.
(
    TABLE_AT,  # by place, where the Huffman table of the next symbol starts
    COEFFICIENT_AT,  # by place, where that coefficient goes
    COEFFICIENTS,
    QUANTISERS,  # by component, in the order of a block
    BETWEEN,  # the result of the inverse DCT's first pass
    OVERFLOW,
    LANE_STATES,
    BLOCKS,  # what is known of each block of an MCU
    SEGMENTS,  # the address in the file of each Huffman and each quantisation table
    SPECS,
    SYMBOL_TABLES,
    SKIP_TABLES,
    JOINED_TABLES,
    ZIGZAG,
    REDUCING_WEIGHTS,
    WORKSPACE_BYTES,
) = _offsets(
    *(2 * (IDLE + 1), 2 * (IDLE + 1), LANES * LANE_BYTES, 3 * 128, 128, 32, LANES * 64, 6 * 64, 12 * 8, 8 * 576),
    *(10 * 4 << PEEK, 8 * 4 << PEEK, 8 * 4 << PEEK, 64, 9 * 256),
)

# One pass of libjpeg's accurate integer inverse DCT is linear until it rounds, so it is this matrix.
_UPPER_HALF = (
    (8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260),
    (8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436),
    (8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633),
    (8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363),
)
MATRIX = np.vstack([_UPPER_HALF, np.multiply(_UPPER_HALF[::-1], [1, -1] * 4)])
ROW_PAIRS = ((0, 4), (2, 6), (1, 3), (5, 7))
"""A block is stored as these pairs of rows, each interleaved, which is how the first pass multiplies them."""


@functools.cache
def fresh_workspace() -> NDArray[np.uint8]:
    """A workspace with its constant tables filled in. Each thread works in a copy."""
    work = np.zeros(WORKSPACE_BYTES, np.uint8)
    row_at = {row: 16 * number + half for number, pair in enumerate(ROW_PAIRS) for half, row in enumerate(pair)}
    zigzag = sorted(np.ndindex(8, 8), key=lambda cell: (sum(cell), cell[1 - sum(cell) % 2]))
    order = np.array([row_at[row] + 2 * column for row, column in zigzag])
    work[ZIGZAG : ZIGZAG + 64] = order
    work[COEFFICIENT_AT:COEFFICIENTS].view(np.uint16)[64 : IDLE + 1] = (
        128 * np.arange(CHUNK + 1)[:, np.newaxis] + 2 * order
    ).ravel()[: IDLE - 63]
    work[TABLE_AT:COEFFICIENT_AT].view(np.uint16)[[END, IDLE]] = STOP_TABLE << PEEK, IDLE_TABLE << PEEK
    work[SYMBOL_TABLES + (4 * IDLE_TABLE << PEEK) : SKIP_TABLES].view(np.uint32)[:] = 255  # one bit, no coefficient
    for size in (1, 2, 4, 8):
        # Each reduced pixel is the mean of those that it stands for.
        matrix = np.zeros((8, 8), np.int16)
        matrix[:size] = np.rint(MATRIX.reshape(size, -1, 8).mean(axis=1))
        weights = np.hstack([matrix[:, np.ravel(ROW_PAIRS)].ravel(), matrix.reshape(8, 4, 2).swapaxes(0, 1).ravel()])
        work[REDUCING_WEIGHTS + 256 * size :][:256] = weights.view(np.uint8)
    return work
