"""Memory for batches. Fresh pages cost more than rendering does, so memory is reused once the user has freed it."""

import math
import sys
from collections import deque

import numpy as np

from imfeed.core.ndarrays import Array, Bytes, address_of
from imfeed.engine.render.output import BUFFER_DTYPES, Target

_ALIGNMENT = 64
_VALUE_BYTES = {name: np.dtype(storage).itemsize for name, storage in BUFFER_DTYPES.items()}


class BufferPool:
    """Every view of a NumPy array, and every tensor made from one, holds a reference to the array that owns the memory.
    So a buffer that only the pool refers to is free. Only the consumer's thread may use a pool.
    """

    def __init__(self, most: int) -> None:
        # Memory, the offset of its aligned part and that part's address, the most recently taken first. A buffer that
        # the user keeps for long drops out of the deque, and is then not reused.
        self._buffers: deque[tuple[Bytes, int, int]] = deque(maxlen=most)
        probe = (np.empty(0, np.uint8),)
        self._free_references = sys.getrefcount(probe[0])

    def take(self, shape: tuple[int, ...], dtype: str) -> Target:
        size = math.prod(shape) * _VALUE_BYTES[dtype] + _ALIGNMENT
        for index, entry in enumerate(self._buffers):
            if sys.getrefcount(entry[0]) == self._free_references and len(entry[0]) >= size:
                del self._buffers[index]
                break
        else:
            memory = np.empty(size, np.uint8)
            offset = -address_of(memory) % _ALIGNMENT
            entry = memory, offset, address_of(memory) + offset
        self._buffers.appendleft(entry)
        return Target(np.ndarray(shape, BUFFER_DTYPES[dtype], entry[0], entry[1]), entry[2])

    def adopted(self, array: Array) -> Array:
        """An array that was made elsewhere, in this pool's kind of memory. Any thread may ask."""
        return array
