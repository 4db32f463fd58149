"""`imfeed.augment`: transforms for a batch that the user already holds."""

from typing import Any, TypeVar, cast

import numpy as np

from imfeed.arguments import whole_number
from imfeed.arrays import Array, is_tensor
from imfeed.draws import sample_keys
from imfeed.loading.ranks import detect_ranks
from imfeed.pixels import Pixels
from imfeed.plan import PlanBuilder, normalises
from imfeed.render import reference
from imfeed.render.fused import FusedRenderer
from imfeed.render.output import Output, Target
from imfeed.sources.conversion import as_nhwc, batch_layout
from imfeed.transforms._base import Transforms, checked_transforms, plan_transforms

_Batch = TypeVar("_Batch")


def augment(
    images: _Batch,
    transforms: Transforms,
    *,
    step: int,
    seed: int = 0,
    rank: int | None = None,
    layout: str | None = None,
) -> _Batch:
    """Transform a batch, with a draw for each image, and return a new batch of the same kind, layout and dtype.

    Floats are not rescaled, and `fill` is in their units. uint8 with `Normalize` counts as 0..1 and gives float32.

    Args:
        images: A NumPy array or a torch tensor, uint8 or floating-point.
        transforms: Members of `imfeed.transforms`.
        step: The training step. The same step gives the same draws.
        seed: Together with the step and the rank, decides the draws.
        rank: By default this process's rank, so that ranks draw differently.
        layout: `NCHW`, `NHWC` or `NHW`. By default NHWC if the last axis is 1, 3 or 4 long, else NCHW; for a tensor
            that could be either, NCHW.

    >>> import imfeed, numpy as np
    >>> batch = np.arange(6, dtype=np.uint8).reshape(1, 2, 3)
    >>> imfeed.augment(batch, [imfeed.transforms.RandomHorizontalFlip(p=1)], step=0).tolist()
    [[[2, 1, 0], [5, 4, 3]]]
    """
    if not (is_tensor(images) or isinstance(images, np.ndarray)):
        raise TypeError(f"images must be a NumPy array or a torch tensor, but is a {type(images).__name__}.")
    held: Any = images
    layout = batch_layout(tuple(held.shape), layout, channels_first=is_tensor(held))
    array = _tensor_values(held) if is_tensor(held) else held
    if array.dtype != np.uint8 and "float" not in array.dtype.name:
        raise TypeError(f"images must be uint8 or floating-point, but are {array.dtype}.")
    rank = detect_ranks()[0] if rank is None else whole_number("rank", rank)
    ids = np.arange(len(array), dtype=np.int64)
    keys = sample_keys(whole_number("seed", seed), whole_number("step", step), ids, np.full_like(ids, rank))
    batch = as_nhwc(array, layout)
    builder = PlanBuilder(*batch.shape[1:], eight_bit=array.dtype == np.uint8)
    plan_transforms(checked_transforms(transforms), builder, keys)

    planar = layout == "NCHW" and not (batch.flags.c_contiguous and batch.shape[3] > 1)
    result = _render(batch, builder, planar)
    if layout == "NHW" and result.shape[3] == 1:
        result = result[..., 0]
    elif layout == "NCHW" and not planar:
        result = result.transpose(0, 3, 1, 2)
    if is_tensor(held):
        return cast(_Batch, _like_tensor(result, held))
    return cast(_Batch, result if array.dtype == np.uint8 else result.astype(array.dtype, copy=False))


def _render(batch: Array, builder: PlanBuilder, planar: bool) -> Array:
    if batch.dtype != np.uint8:
        batch = batch.astype(np.float64 if batch.dtype.itemsize > 4 else np.float32, copy=False)
    plan = builder.finish(to_float=False)
    output = Output("float32" if batch.dtype == np.uint8 and normalises(plan) else batch.dtype.name, planar)
    shape = output.memory_shape((cast(int, builder.height), cast(int, builder.width), builder.channels))
    if not len(batch):
        return np.empty((0, *shape), output.dtype)
    if batch.dtype == np.float64:  # the kernels would lose precision
        return reference.render(plan, list(batch), output)
    target = Target.empty((len(batch), *shape), output.dtype)
    FusedRenderer(plan, Pixels.of_batch(batch), output).render(0, len(batch), target)
    return target.array


def _tensor_values(tensor: Any) -> Array:
    import torch

    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError("images requires a gradient, which augment cannot carry. Pass images.detach().")
    values: Array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    return values


def _like_tensor(result: Array, original: Any) -> Any:
    import torch

    return torch.from_numpy(result).to(original.device, original.dtype if original.is_floating_point() else None)
