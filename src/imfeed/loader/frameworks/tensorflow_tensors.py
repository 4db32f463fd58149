"""Hands batches to TensorFlow."""

from collections.abc import Iterator
from typing import Any

from imfeed.core.errors import import_extra
from imfeed.core.ndarrays import Array, address_of

# TensorFlow's kernels abort the process on memory that is aligned to less.
_ALIGNMENT = 64


class TensorFlowTensors:
    """A tensor made through DLPack refers to its array until TensorFlow frees it, which keeps the pool from using the
    memory again.
    """

    def __init__(self, device: Any) -> None:
        self._tf = import_extra("tensorflow", 'to="tensorflow"')
        self.device = None if device is None else self._found(getattr(device, "name", device))

    def _found(self, name: Any) -> str:
        """TensorFlow itself would fall back to the CPU in silence."""
        present: list[str] = [device.name for device in self._tf.config.list_logical_devices()]
        if isinstance(name, str):
            ending = f":{name.upper().lstrip('/').split('DEVICE:')[-1]}"
            if any(candidate.upper().endswith(ending) for candidate in present):
                return name
        raise ValueError(
            f"device is {name!r}, but TensorFlow has only {', '.join(map(repr, present))}. Pass one of them."
        )

    def each(self, steps: Array, dtype: str | None) -> Iterator[Any]:
        return (self._tensor(step, dtype) for step in steps)

    def _tensor(self, step: Array, dtype: str | None) -> Any:
        tf = self._tf
        with tf.device("CPU:0"):
            if step.flags.c_contiguous and step.flags.writeable and not address_of(step) % _ALIGNMENT:
                tensor = tf.experimental.dlpack.from_dlpack(step.__dlpack__())
            else:
                tensor = tf.convert_to_tensor(step)
            if dtype == "bfloat16":
                tensor = tf.bitcast(tensor, tf.bfloat16)
        if self.device is None:
            return tensor
        with tf.device(self.device):
            return tf.identity(tensor)
