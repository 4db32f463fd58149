"""The renderer for tensors on a device: the Triton kernel where it works, and plain torch operations elsewhere."""

import functools
import importlib.util
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from imfeed.core.ndarrays import Array, Integers
from imfeed.engine.plan.stages import Plan
from imfeed.engine.render.device import torch_gather
from imfeed.engine.render.device.device_plan import Gather, is_gather, packed
from imfeed.engine.render.output import Output

_TRIED_SAMPLES = 8
_MOST_KERNEL_PIXELS = 1 << 30  # the kernel counts a sample's pixels in 32 bits


class DeviceRenderer:
    """A plan of gather stages, packed for N×H×W×C images of this shape and dtype.

    It renders `samples` of the images, or else all in order. The caller takes `arrays` to the device.
    """

    def __init__(
        self, plan: Plan, shape: tuple[int, ...], dtype: str, output: Output, samples: Integers | None = None
    ) -> None:
        count = self._count = shape[0] if samples is None else len(samples)
        self._planar = output.planar
        self._stages: list[Gather] = []
        self.arrays: list[Array] = []
        for number, stage in enumerate(plan, 1):
            if not is_gather(stage):
                raise RuntimeError(f"A device cannot run {', '.join(stage.names)}. This is a fault in imfeed.")
            if number == len(plan):
                dtype = output.dtype
            elif dtype != "float64" and (stage.normalises or dtype != "uint8"):
                dtype = "float32"
            gather, table, parameters = packed(stage, shape, samples, count, dtype)
            self._stages.append(gather)
            self.arrays += [table, parameters]
            shape, samples = (count, gather.height, gather.width, gather.channels), None

    def render(self, images: Tensor, arrays: Sequence[Tensor], first: int, count: int) -> Tensor:
        """`count` samples from `first`, in new memory, as N×C×H×W for a planar output and else N×H×W×C."""
        if not 0 <= first < first + count <= self._count:
            raise RuntimeError("A plan does not fit its batch. This is a fault in imfeed.")
        for index, stage in enumerate(self._stages):
            table, parameters = arrays[2 * index], arrays[2 * index + 1]
            if index:  # it reads the result of the stage before, whose images are numbered from 0
                table = table[:, first : first + count].clone(memory_format=torch.contiguous_format)
                table[0] = torch.arange(count, device=table.device)
            if images.shape[3] != stage.channels:
                images = images[..., : stage.channels].expand(-1, -1, -1, stage.channels)
            shape = Output(stage.dtype, self._planar).memory_shape(stage[:3])
            result = torch.empty((count, *shape), dtype=getattr(torch, stage.dtype), device=images.device)
            target = result.permute(0, 2, 3, 1) if self._planar else result
            gatherer_for(images.device).gather(stage, images, table, parameters, 0 if index else first, target)
            images = target
        return result


class Gatherer:
    """Runs gather stages on one device."""

    def __init__(self, without_triton: str | None) -> None:
        self.without_triton = without_triton
        """Why the Triton kernel is not used."""
        self._tried: set[tuple[object, ...]] = set()

    def gather(
        self, stage: Gather, images: Tensor, table: Tensor, parameters: Tensor, first: int, target: Tensor
    ) -> None:
        if not self.without_triton and stage.dtype != "float64" and stage.height * stage.width < _MOST_KERNEL_PIXELS:
            try:
                return self._with_triton(stage, images, table, parameters, first, target)
            except torch.cuda.OutOfMemoryError:
                raise
            except Exception as error:  # Triton needs a C compiler and a recent GPU, and has no one error for either
                self.without_triton = f"the Triton kernel failed ({type(error).__name__})"
                warnings.warn(
                    f"imfeed's Triton kernel failed on {images.device}, so plain torch operations make the same "
                    f"batches, more slowly. Triton needs a C compiler and a GPU that it supports. The cause: {error}",
                    stacklevel=2,
                )
        return torch_gather.gather(stage, images, table, parameters, first, target)

    def _with_triton(
        self, stage: Gather, images: Tensor, table: Tensor, parameters: Tensor, first: int, target: Tensor
    ) -> None:
        from imfeed.engine.render.device import triton_gather

        triton_gather.gather(stage, images, table, parameters, first, target)
        # The kernel is compiled on the user's machine, so each form of it is checked there once.
        form = (stage, images.dtype, images.stride(), target.stride())
        if form not in self._tried:
            made = target[:_TRIED_SAMPLES]
            expected = torch.empty_like(made)
            torch_gather.gather(stage, images, table, parameters, first, expected)
            if not ((made == expected) | (made.isnan() & expected.isnan())).all():
                raise RuntimeError("its pixels differ from those of plain torch operations.")
            self._tried.add(form)


@functools.cache
def gatherer_for(device: torch.device) -> Gatherer:
    if device.type != "cuda":
        return Gatherer("the Triton kernel is for CUDA")
    return Gatherer(None if importlib.util.find_spec("triton") else "Triton is not installed")
