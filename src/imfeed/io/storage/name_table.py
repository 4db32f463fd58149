"""Many short names in two arrays. A Python object for each would be copied by every forked worker that reads it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from imfeed.core.ndarrays import Bytes, Integers


@dataclass(frozen=True)
class Names:
    data: Bytes
    bounds: Integers
    """Name i lies between bounds i and i + 1."""

    @classmethod
    def of(cls, names: Iterable[bytes]) -> "Names":
        data, bounds = bytearray(), [0]
        for name in names:
            data += name
            bounds.append(len(data))
        return cls(np.frombuffer(data, np.uint8), np.array(bounds, np.int64))

    @classmethod
    def from_bytes(cls, content: Bytes) -> "Names":
        end = 8 + 8 * int(content[:8].view(np.int64)[0])
        return cls(content[end:], content[8:end].view(np.int64))

    def to_bytes(self) -> bytes:
        return np.int64(len(self.bounds)).tobytes() + self.bounds.tobytes() + self.data.tobytes()

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.bounds.item(index) : self.bounds.item(index + 1)].tobytes()
