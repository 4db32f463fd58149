"""Numbers that kernels and their callers agree on. Importing this module does not import Numba."""

BORDERS = ("none", "constant", "edge", "reflect", "symmetric", "wrap")
NO_BORDER, CONSTANT, EDGE, REFLECT, SYMMETRIC, WRAP = range(len(BORDERS))

DTYPES = ("uint8", "float32", "float16", "bfloat16")
UINT8, FLOAT32, FLOAT16, BFLOAT16 = range(len(DTYPES))

# Per-channel values are repeated to this length, a whole number of pixels and of vectors for any channel count.
PATTERN_VALUES = 24
PATTERN_BYTES = 96

# Images are assembled in bands of rows about this large, which stay in the first-level cache.
BAND_BYTES = 16384

DONE = -1
PENDING = -2

POST, SERVE, AWAIT = range(3)
BOARD_ENTRIES = 512
BOARD_ENTRY_BYTES = 64
CALL_ARGUMENTS = 18
