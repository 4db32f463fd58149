"""Array types and small helpers that every part uses."""

import sys
from collections.abc import Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.uint8]
Integers: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Shape: TypeAlias = tuple[int, int, int]

CHANNEL_COUNTS = (1, 3, 4)
_HOST_DEVICES: tuple[str, ...] = ("cpu",)

_ArrayType = TypeVar("_ArrayType", bound=Array)


def address_of(array: Array) -> int:
    return array.ctypes.data


def allocate(size: int) -> Bytes:
    """Memory for a kernel to fill. Tests replace this function, to put it between unreadable pages."""
    return np.empty(size, np.uint8)


def keep_freed_pages() -> None:
    """Once glibc has seen a large block freed, it keeps the pages of smaller ones instead of returning them at once.

    Faulting them in again would cost as much as planning, or a tenth as much as decoding.
    """
    np.empty(24 << 20, np.uint8)


def read_only(array: _ArrayType) -> _ArrayType:
    view = array.view()
    view.flags.writeable = False
    return view


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_accelerator(torch_device: Any) -> bool:
    return torch_device.type not in _HOST_DEVICES


def to_numpy(value: Any) -> Array:
    return np.asarray(value.detach().cpu() if is_tensor(value) else value)


def as_text(values: Array) -> Array:
    """Bytes are taken for UTF-8."""
    is_encoded = values.dtype.kind == "S" and values.size
    return np.char.decode(values, "utf-8", "backslashreplace") if is_encoded else values.astype(str)


def with_valid_text(values: Array) -> Array:
    """NumPy takes any four bytes of a file for a character, and Python then fails within."""
    if values.dtype.kind == "U":
        codes = np.frombuffer(values.tobytes(), f"{values.dtype.byteorder}u4")
        if codes.max(initial=0) > sys.maxunicode:
            raise ValueError("its text is not Unicode")
    return values


def shape_text(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def spread(count: int, most: int) -> Integers:
    """Up to `most` numbers, evenly spaced over 0..count-1."""
    taken = min(count, most)
    return np.arange(taken, dtype=np.int64) * (count - 1) // max(taken - 1, 1)


def in_parts(ids: Integers, size: int) -> Iterator[Integers]:
    return (ids[start : start + size] for start in range(0, len(ids), size))


def within_budget(costs: Integers, budget: int) -> Iterator[slice]:
    """Runs of neighbours that each cost at most the budget, or hold a single item."""
    ends, start = np.cumsum(costs), 0
    while start < len(costs):
        end = max(int(ends.searchsorted(ends[start] - costs[start] + budget, "right")), start + 1)
        yield slice(start, end)
        start = end
