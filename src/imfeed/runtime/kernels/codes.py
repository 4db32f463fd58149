"""Numbers that kernels and their callers agree on. Importing this module does not import Numba."""

BORDERS = ("none", "constant", "edge", "reflect", "symmetric", "wrap")
NO_BORDER, CONSTANT, EDGE, REFLECT, SYMMETRIC, WRAP = range(len(BORDERS))

DTYPES = ("uint8", "float32", "float16", "bfloat16")
UINT8, FLOAT32, FLOAT16, BFLOAT16 = range(len(DTYPES))
# As a target: float32, written past the CPU's cache wherever it fills whole cache lines.
STREAMED = len(DTYPES)
CACHE_LINE = 64
# Only the kernels that work in floats read the last two. They have the codes of the two-byte targets.
SOURCE_DTYPES = ("uint8", "float32", "uint16", "int16")
UINT16, INT16 = 2, 3

# Per-channel values are repeated to this length, a whole number of vectors and of pixels with 1, 3 or 4 channels.
# Interleaved pixels that do not divide it have one such pattern for each of their channels, which take turns.
PATTERN_VALUES = 24
PATTERN_BYTES = 96

# Images are assembled in bands of rows about this large, which stay in the first-level cache.
BAND_BYTES = 16384
# The sizes that the kernel `crop` accepts.
NARROWEST_CROP, WIDEST_CROP, CROP_PLANE_BYTES = 8, 128, 16384

DONE = -1
PENDING = -2

SUBMIT, SERVE, AWAIT = range(3)
QUEUE_JOBS = 4
RECALL = 56  # where the queue holds the number of a worker that is to stop serving, or 0
QUEUE_BYTES = 64 + 128 * QUEUE_JOBS
MOST_PARTS = 62
CALL_ARGUMENTS = 18

# The lengths of a row in the two tables that describe a scene to the ray kernel.
VIEW_WORDS = 4
CAMERA_VALUES = 23

# The kinds of list in a tf.train.Feature. They are its field numbers.
ABSENT, BYTES_LIST, FLOAT_LIST, INT64_LIST = range(4)
# A row of a TFRecord index starts with these,
RECORD_OFFSET, RECORD_LENGTH, RECORD_IS_EXAMPLE, RECORD_WORDS = range(4)
# and goes on with these for each key, followed by the key's first numbers.
FEATURE_KIND, FEATURE_COUNT, FEATURE_START, FEATURE_SIZE, FEATURE_WORDS = range(5)

FILTERS = ("bilinear", "bicubic", "nearest", "bilinear without antialiasing", "lanczos")
BILINEAR, BICUBIC, NEAREST, BILINEAR_ALIASED, LANCZOS = range(len(FILTERS))
WEIGHT_BITS = 22

# Says that a warp has no fill. Otherwise a fill has one byte for each channel, or is the address of its floats.
NO_FILL = -1

# The operations of the kernel `system_io`, and the words of the table that leads it to the C library.
READ_FILES, READ_RECORDS, APPEND_RECORDS = range(3)
C_FUNCTIONS = ("open", "close", "read", "write", "pread", "pwrite", "lseek")
OPEN, CLOSE, READ, WRITE, PREAD, PWRITE, LSEEK, READING, WRITING, APPENDING = range(10)
LONGEST_PATH = 4096

# A move of the kernel `remap` is a row of float64: its code, the height and width after it, and its parameters.
REFRAME, FLIP, SCALE, WARP = range(4)
MOVE_VALUES = 14
MAP_DTYPES = ("uint8", "uint16", "int32", "float32", "int64")
MAP_UINT8, MAP_UINT16, MAP_INT32, MAP_FLOAT32, MAP_INT64 = range(len(MAP_DTYPES))
MAP_STREAMED = len(MAP_DTYPES)  # as a target: int64, written past the CPU's cache
