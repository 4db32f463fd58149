"""The type that `gather`, `resample` and `in_place` work in, which is a parameter of their compilation.

The usual kernels work on 8-bit pixels with 1, 3 or 4 channels. For their twins `float_gather` and so on, the compiler
loads the same sources again with IS_FLOAT set. Those read any type of source with any number of channels, and work in
float32, where white is 1. So a program with 8-bit images compiles nothing for the other types.
"""

from imfeed.runtime.kernels.codes import FLOAT32, UINT8
from imfeed.runtime.kernels.memory import float32_at, uint8_at

IS_FLOAT: bool = globals().get("IS_FLOAT", False)
WORKING_DTYPE, VALUE_BYTES, value_at = (FLOAT32, 4, float32_at) if IS_FLOAT else (UINT8, 1, uint8_at)
