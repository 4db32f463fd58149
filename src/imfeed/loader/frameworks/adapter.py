"""Gives rendered arrays to the user in their framework's types, without a copy."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from imfeed.core.arguments import byte_count, flag, one_of
from imfeed.core.errors import import_extra
from imfeed.core.ndarrays import Array, as_text, is_accelerator
from imfeed.engine.render.buffers import BufferPool
from imfeed.engine.render.output import STORAGE
from imfeed.loader.frameworks.jax_arrays import JaxArrays
from imfeed.loader.frameworks.tensorflow_tensors import TensorFlowTensors
from imfeed.loader.order.schedule import Schedule

if TYPE_CHECKING:
    from imfeed.engine.render.device.transfer import Transfer

FRAMEWORKS = ("numpy", "torch", "jax", "tensorflow")


class FrameworkAdapter:
    def __init__(self, to: str, pin_memory: bool, device: Any = None, device_cache_size: Any = None) -> None:
        self.to = one_of("to", to, FRAMEWORKS)
        self._wants_pinning = flag("pin_memory", pin_memory)
        self.cache_size = None if device_cache_size is None else byte_count("device_cache_size", device_cache_size)
        """The most bytes of pixels that may stay on the device."""
        self._torch: Any = import_extra("torch", 'to="torch"') if self.to == "torch" else None
        self._other = JaxArrays(device) if to == "jax" else TensorFlowTensors(device) if to == "tensorflow" else None
        self.device: Any = None if device is None else self._checked_device(device)
        self.is_for_accelerator = self.to == "torch" and device is not None and is_accelerator(self.device)

    def _checked_device(self, device: Any) -> Any:
        if self._other:
            return self._other.device
        if self.to != "torch":
            raise ValueError(f'device is {device!r}, but NumPy arrays live on the host. Pass to="torch" or the like.')
        try:
            return self._torch.device(device)
        except (RuntimeError, TypeError) as error:
            raise ValueError(f"device is {device!r}, which torch does not take as a device: {error}") from None

    @functools.cached_property
    def transfer(self) -> "Transfer":
        """Found at first use, since a script may choose its GPU after it has made its loaders."""
        from imfeed.engine.render.device.transfer import transfer_to

        return transfer_to(self.device)

    @functools.cached_property
    def pins(self) -> bool:
        return self._wants_pinning and self.to == "torch" and self._torch.cuda.is_available()

    def pool(self, usual: BufferPool) -> BufferPool:
        """Batches are rendered straight into pinned memory where they need it, which saves the consumer a copy."""
        if self.is_for_accelerator:
            return self.transfer.pool(usual)
        if not self.pins:
            return usual
        from imfeed.engine.render.device.transfer import PinnedPool

        return PinnedPool(0)

    def check_device_exists(self) -> None:
        """Counts devices, which starts no CUDA context: a script may yet fork, or choose its GPU."""
        device = self.device
        backend = getattr(self._torch, device.type, None) if self.is_for_accelerator else None
        if backend and hasattr(backend, "device_count") and (device.index or 0) >= (count := backend.device_count()):
            raise ValueError(
                f'device is "{device}", but torch finds {count} {device.type} device(s) here. '
                f"{'Count from 0, or leave' if count else 'Leave'} out device to get batches on the host."
            )

    def check_dtype(self, dtype: str) -> None:
        if dtype == "bfloat16" and self.to == "numpy":
            import_extra("ml_dtypes", 'dtype="bfloat16" with NumPy')

    def prepare(self, schedule: Schedule) -> None:
        if isinstance(self._other, JaxArrays):
            self._other.prepare(schedule)

    def each(self, steps: Array, dtype: str | None = None) -> Iterable[Any]:
        """One value for each step, from an array whose first axis counts the steps."""
        if self._other:
            return self._other.each(steps, dtype)
        if self.to == "numpy":
            return steps.view(import_extra("ml_dtypes", "bfloat16").bfloat16) if dtype == "bfloat16" else steps
        if self.is_for_accelerator:
            return self.transfer.each(steps, dtype)
        # A tensor of its own for each step: views of one tensor would share autograd's version counter and storage.
        tensors: Iterable[Any] = map(self._as_tensor, steps)
        return (tensor.view(self._torch.bfloat16) for tensor in tensors) if dtype == "bfloat16" else tensors

    @functools.cached_property
    def _as_tensor(self) -> Any:
        if not self.pins:
            return self._torch.from_numpy
        from imfeed.engine.render.device.transfer import pinned_tensor

        return pinned_tensor

    def one_by_one(self, arrays: list[Array], dtype: str | None = None) -> list[Any]:
        """A value for each of some arrays that have no axis of samples, and may differ in shape."""
        if isinstance(self._other, JaxArrays):
            return self._other.one_by_one(arrays, dtype)
        if self.is_for_accelerator:
            tensors = self.transfer.send(arrays).claim()
            return [tensor.view(self._torch.bfloat16) for tensor in tensors] if dtype == "bfloat16" else tensors
        return [next(iter(self.each(array[np.newaxis], dtype))) for array in arrays]

    def each_text(self, steps: Array) -> Iterable[Any]:
        """Only NumPy has arrays of text. For the other frameworks it is a list, and stays on the host."""
        if self.to == "numpy":
            return steps
        return ((as_text(step) if step.dtype.kind == "S" else step).tolist() for step in steps)

    def __reduce__(self) -> tuple[Any, ...]:
        return FrameworkAdapter, (self.to, self._wants_pinning, self.device, self.cache_size)


def dtype_name(dtype: Any) -> str:
    """Takes NumPy's and torch's dtypes as well as their names."""
    name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else str(dtype).removeprefix("torch.")
    return one_of("dtype", name, STORAGE)
