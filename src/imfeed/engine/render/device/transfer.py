"""Copies arrays to a torch device. All code for CUDA's streams and pinned memory is here."""

import functools
import math
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from imfeed.core.ndarrays import Array, address_of
from imfeed.engine.render.buffers import BufferPool
from imfeed.engine.render.output import BUFFER_DTYPES, Target

_MOST_PENDING_COPIES = 8


class Arrival:
    """Tensors on a device, or on their way there."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self._tensors = tensors

    def claim(self) -> list[Tensor]:
        """The tensors, safe for the work that the caller queues next."""
        return self._tensors


class Transfer:
    """Blocking copies, which work on any device."""

    manner = "by plain copies"

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def free_bytes(self) -> int | None:
        """None if the device does not report it."""
        if self.device.type == "mps":
            return max(torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory(), 0)
        return None

    def pool(self, usual: BufferPool) -> BufferPool:
        """The pool for batches that will be sent to the device."""
        return usual

    def send(self, arrays: Sequence[Array]) -> Arrival:
        return Arrival([torch.from_numpy(array).to(self.device, copy=True) for array in arrays])

    def settled(self, tensor: Tensor) -> Arrival:
        """Wrap a tensor that is already on the device."""
        return Arrival([tensor])

    def each(self, steps: Array, dtype: str | None = None) -> Iterator[Tensor]:
        """A tensor for each step, from one copy of an array whose first axis counts the steps."""
        arrival, count = self.send([steps]), len(steps)

        def own(step: int) -> Tensor:
            tensor = arrival.claim()[0][step]
            # Views of one tensor would share autograd's version counter, and each would keep the whole alive.
            tensor = tensor.clone() if count > 1 else tensor
            return tensor.view(torch.bfloat16) if dtype == "bfloat16" else tensor

        return map(own, range(count))


class CudaArrival(Arrival):
    def __init__(self, tensors: list[Tensor], device: torch.device, copied: Any) -> None:
        super().__init__(tensors)
        self._device, self._copied = device, copied
        self._claimed_by: list[Any] = []

    def claim(self) -> list[Tensor]:
        stream = torch.cuda.current_stream(self._device)
        if stream not in self._claimed_by:
            if self._copied is not None:
                stream.wait_event(self._copied)
            for tensor in self._tensors:
                # Or the allocator would hand out its memory again while this stream still reads it.
                tensor.record_stream(stream)
            self._claimed_by.append(stream)
        return self._tensors


class PinnedPool(BufferPool):
    """Page-locked memory, which torch's allocator keeps and hands out again once nothing refers to it."""

    def take(self, shape: tuple[int, ...], dtype: str) -> Target:
        size = math.prod(shape) * np.dtype(BUFFER_DTYPES[dtype]).itemsize
        memory = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()
        return Target(memory.view(BUFFER_DTYPES[dtype]).reshape(shape), address_of(memory))

    def adopted(self, array: Array) -> Array:
        return pinned_tensor(array).numpy()


def pinned_tensor(array: Array) -> Tensor:
    """A view of what a PinnedPool gave, and a copy of anything else.

    The view is made on torch's own storage, since that is how its allocator learns that a copy still reads the memory.
    """
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    tensor = torch.from_numpy(array)
    if isinstance(owner, Tensor) and array.size:
        storage = owner.untyped_storage()
        start = (tensor.data_ptr() - storage.data_ptr()) // array.itemsize
        tensor = tensor.new_empty(0).set_(storage, start, tensor.shape, tensor.stride())
    return tensor.pin_memory()


class CudaTransfer(Transfer):
    """Copies run on a stream of their own, beside the consumer's work."""

    manner = "through pinned buffers on a side stream"

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        # A copy's sources are held until it is done. This object is never dropped, so that outlasts any loader.
        self._pending: deque[tuple[Any, list[Tensor]]] = deque()
        self._lock = threading.Lock()

    def free_bytes(self) -> int:
        return torch.cuda.mem_get_info(self.device)[0]

    def pool(self, usual: BufferPool) -> BufferPool:
        return PinnedPool(0)

    def send(self, arrays: Sequence[Array]) -> Arrival:
        # Leaving a stream sets the current device again. If that is another GPU, this would start a context there.
        with self._lock, torch.cuda.device(self.device):
            sources = list(map(pinned_tensor, arrays))
            with torch.cuda.stream(self._stream):
                tensors = [source.to(self.device, non_blocking=True, copy=True) for source in sources]
            copied = self._stream.record_event()
            self._pending.append((copied, sources))
            if len(self._pending) > _MOST_PENDING_COPIES:
                self._pending[0][0].synchronize()
            while self._pending and self._pending[0][0].query():
                self._pending.popleft()
        return CudaArrival(tensors, self.device, copied)

    def settled(self, tensor: Tensor) -> Arrival:
        return CudaArrival([tensor], self.device, None)


def transfer_to(device: torch.device) -> Transfer:
    """A device without an index means the current one."""
    try:
        exact = torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(
            f'device is "{device}", which torch cannot use here. Leave out device to get batches on the host. '
            f"torch says: {error}"
        ) from None
    return _transfer_to(exact)


@functools.cache
def _transfer_to(device: torch.device) -> Transfer:
    return CudaTransfer(device) if device.type == "cuda" else Transfer(device)
